"""Mini-batch descent: the textbook iteration, or a variance-reduced one that needs no tuning.

The updates are in `_kernels/minibatch.py`. An iteration is an epoch: one visit to every row. It
runs only when asked for, as `"sgd"`.
"""

import numpy as np

from fastreg._data.block import Block
from fastreg._data.evaluation import Evaluation, Point
from fastreg._kernels import svrg
from fastreg._kernels.full_batch import CURRENT, TRIAL
from fastreg._kernels.minibatch import Steps
from fastreg._kernels.penalty import penalty_value
from fastreg._planning.costs import EPOCH_PASSES
from fastreg._planning.planner import curvature_stride
from fastreg._planning.routes import Route
from fastreg._planning.solver_settings import TEXTBOOK_BATCH, MiniBatch
from fastreg._planning.tolerances import MINIBATCH_TOL
from fastreg._solvers.iterative.driver import Iteration, Start
from fastreg._solvers.iterative.epoch import Epoch, EpochState, visit_block
from fastreg._solvers.iterative.full_batch import raw_curvature
from fastreg._solvers.power_method import top_eigenvalue
from fastreg._types import Array, dot

HEAVY = 3  # a row with more than this many times the mean curvature is split over several visits
DIVERGED = 100  # times the first objective; a stable step never wanders so far
POWER_STEPS = 4


class _Epochs(Iteration):
    default_tol = MINIBATCH_TOL
    default_max_iter = 10_000
    epoch: Epoch

    def __init__(self, start: Start, centred: bool) -> None:
        super().__init__(start, centred)
        solver = start.options.solver
        self.settings = solver if isinstance(solver, MiniBatch) else MiniBatch()
        self.mean_weight = self.problem.data.weight / self.problem.data.n
        self.seconds *= EPOCH_PASSES
        self._rng = np.random.default_rng(self.settings.seed) if self.settings.shuffle else None

    def run_epoch(self, point: Point) -> Point:
        state = EpochState(point, self._rng)
        point, self._rng = self.problem.data.scan(visit_block, state, self._rng, self.epoch)
        return point


class PlainMiniBatch(_Epochs):
    """`coef -= step * gradient` on each batch, with X as given."""

    def __init__(self, start: Start) -> None:
        super().__init__(start, centred=False)
        problem = self.problem
        assert self.settings.step is not None
        sizes = Point.of(np.ones(problem.data.p), problem.intercept).packed * self.settings.step
        no_anchor = np.zeros(len(sizes))
        self.epoch = Epoch(
            start.route,
            self.penalty,
            Steps(sizes, no_anchor, no_anchor),
            self.centre,
            self.settings.batch_size or TEXTBOOK_BATCH,
            self.mean_weight,
            self.target,
            keeps_schedule=problem.profile.in_memory,
        )
        self._first_point = self.point

    def step(self, count: int) -> None:
        for _ in range(count):
            self.point = self.run_epoch(self.point)
            self._evaluation = None

    def check_divergence(self, last: bool) -> None:
        """Each test costs a pass or more, so the cheapest come first."""
        if not last and self._evaluation is None and np.isfinite(self.point.packed).all():
            return
        problem = self.problem
        of_y = problem.data.total(Block.target_statistics)
        if self.objective() <= (of_y.variance + of_y.mean**2)[self.target]:
            return  # better than predicting zero
        first = self.evaluate(self._first_point).loss + penalty_value(
            self.penalty, self._first_point.coef
        )
        if self.objective() <= DIVERGED * first:
            return
        of_a_row = max(problem.data.total(_largest_curvature, self.mean_weight, problem.intercept))
        safe_step = 1 / (
            raw_curvature(problem, self.penalty.l2) + 2 * of_a_row / self.epoch.batch_size
        )
        if self.epoch.steps.size[0] > safe_step:  # a safe step only wanders, as from a good start
            self.diverged(safe_step / 2)


def _largest_curvature(block: Block, mean_weight: float, intercept: bool) -> list[float]:
    """The largest curvature of a single row, in a list so that adding blocks collects them."""
    norms = block.X.row_norms(np.zeros(block.X.p), np.ones(block.X.p)) + intercept
    return [float((norms * block.row_weights() / mean_weight).max())]


class SVRG(_Epochs):
    """Stochastic variance-reduced gradient on scaled columns, with momentum between epochs.

    With L the top curvature of all rows and Lᵢ that of one, the step is `1 / (2 (L + Lᵢ / batch))`.
    Each epoch is followed by a full pass, which anchors the next. An epoch that fails is undone.
    """

    def __init__(self, start: Start) -> None:
        super().__init__(start, centred=True)
        problem = self.problem
        scale = self.inverse_curvature()
        squares = problem.centred.sd**2
        lazy = start.route is Route.LAZY_SVRG
        if lazy:  # centring would touch every column, so the intercept steps like one more
            self.point = Point.of(
                self.point.coef, self.point.offset - dot(self.centre, self.point.coef)
            )
            scale = scale / (1 + scale * self.centre**2)
            squares = squares + self.centre**2
            self.centre = np.zeros(problem.data.p)
        else:
            self._note_evaluation_at_zero()
        scales = Point.of(scale, lazy and problem.intercept).packed
        heavy = HEAVY * max(dot(scale, squares), 1.0)
        top = self._top_curvature(scales)
        profile = problem.profile
        columns_per_value = profile.p / max(profile.stored / profile.n, 1.0)
        batch_size = self.settings.batch_size or svrg_batch_size(
            profile.n, columns_per_value, heavy / top
        )
        self._state = svrg.State(
            points=np.array([self.point.packed] * 3),
            evaluations=np.array([super().evaluation().for_kernel()] * 3),
            steps=np.array([scales * svrg_step(top, heavy, batch_size)] * 3),
            pace=np.array([0.0, np.inf]),
        )
        self.point = Point(self._state.points[CURRENT])
        self.epoch = Epoch(
            start.route,
            self.penalty,
            svrg.steps_of(self._state),
            self.centre,
            batch_size,
            self.mean_weight,
            None,
            profile.in_memory,
            scale,
            heavy,
        )

    def evaluation(self) -> Evaluation:
        return Evaluation.from_kernel(self._state.evaluations[CURRENT])

    def _top_curvature(self, scales: Array) -> float:
        problem = self.problem
        n = problem.data.n
        if (stride := curvature_stride(problem.profile)) > 1:
            problem = problem.on(problem.data.subset(np.arange(0, n, stride), n))
        root = np.sqrt(scales)

        def matmul(vector: Array) -> Array:
            return root * problem.gram_matmul(self.centre, Point(root * vector)).packed

        return max(top_eigenvalue(matmul, len(root), POWER_STEPS), 1.0)

    def step(self, count: int) -> None:
        state = self._state
        for _ in range(count):
            svrg.set_anchor(state)
            trial = self.run_epoch(Point(state.points[TRIAL]))
            state.points[TRIAL] = trial.packed
            state.evaluations[TRIAL] = self.evaluate(trial).for_kernel()
            svrg.accept_or_undo(state, self.penalty)


def svrg_step(top: float, heavy: float, batch_size: int) -> float:
    """`top` is the largest curvature of all rows together, and `heavy` that of one visit."""
    return 1 / (2 * (top + heavy / batch_size))


def svrg_batch_size(n: int, columns_per_value: float, free_rows: float) -> int:
    """Up to `free_rows`, a larger batch earns a step that is larger in proportion.

    A batch of `columns_per_value` sparse rows repays updating every column.
    """
    by_step = min(max(free_rows / 4, 16), free_rows, n / 32)  # leaves an epoch 32 steps
    by_rows = min(n / 4096, 256)  # a long epoch has steps to spare
    return int(max(by_step, by_rows, columns_per_value, 4))
