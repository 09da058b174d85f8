"""Mini-batch descent: the textbook iteration, or a variance-reduced one that needs no tuning."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._types import Array
from ..checks import optional_count, optional_positive
from ..data.block import Block
from ..data.sparse import Sparse
from ..kernels import epoch as kernels
from ..kernels.penalty import Penalty, penalty_value
from ..problem import Problem
from .epoch import Epoch, visit_block
from .gradient_descent import inverse_curvature, raw_curvature
from .iterative import Iteration, IterativeSolver, top_eigenvalue

TEXTBOOK_BATCH = 32
HEAVY = 3  # a row with more than this many times the mean curvature is split over several visits
LAZY_FROM = 48  # columns for each non-zero of a batch, from which updating them all costs too much


@dataclass(frozen=True)
class MiniBatch(IterativeSolver):
    """Mini-batch descent, also named ``"sgd"``. An iteration is an epoch.

    Parameters
    ----------
    batch_size : int, optional
        Rows for each step. The default is 32 with a `step`, and otherwise suits the data.
    step : float, optional
        Run plain ``coef -= step * gradient`` on each batch. By default the columns are scaled,
        the step is found, and the variance is reduced, so that the optimum is reached.
    shuffle : bool, default True
        Visit the rows in a new random order each epoch.
    seed : int, default 0
        Seeds that order.
    """

    batch_size: int | None = None
    step: float | None = None
    shuffle: bool = True
    seed: int | None = 0

    name: ClassVar[str] = "sgd"
    default_tol: ClassVar[float] = 1e-8
    default_max_iter: ClassVar[int] = 10_000

    def __post_init__(self) -> None:
        optional_count(self.batch_size, "batch_size", least=1)
        optional_positive(self.step, "step")

    def wants_gram(self, problem: Problem, iterations: int) -> bool:
        return False

    def begin(self, problem: Problem, penalty: Penalty, target: int, init: Array) -> Iteration:
        return (_VarianceReduced if self.step is None else _Plain)(
            problem, penalty, target, init, self
        )


def _stored_per_row(problem: Problem) -> float:
    block = problem.data.block
    return problem.data.p if block is None else max(block.X.stored / block.X.n, 1.0)


def _is_lazy(problem: Problem, batch_size: int | None) -> bool:
    block = problem.data.block
    sparse = block is not None and isinstance(block.X, Sparse)
    return (
        sparse
        and batch_size is not None
        and problem.data.p > LAZY_FROM * batch_size * _stored_per_row(problem)
    )


class _Epochs(Iteration):
    epoch: Epoch

    def __init__(
        self,
        problem: Problem,
        penalty: Penalty,
        target: int,
        init: Array,
        solver: MiniBatch,
        centred: bool,
    ) -> None:
        super().__init__(problem, penalty, target, init, centred)
        self.rng = np.random.default_rng(solver.seed) if solver.shuffle else None
        self.seconds *= 4

    def run_epoch(self, point: Array) -> Array:
        self.epoch.keeps_plan = self.data.resident
        point, self.rng = self.data.fold(visit_block, (point, self.rng), self.rng, self.epoch)
        return point


class _Plain(_Epochs):
    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, init: Array, solver: MiniBatch
    ) -> None:
        super().__init__(problem, penalty, target, init, solver, centred=False)
        data, batch_size = self.data, solver.batch_size or TEXTBOOK_BATCH
        sizes = np.append(np.ones(data.p), problem.intercept) * solver.step
        zeros = np.zeros(data.p + 1)
        kernel = "lazy_epoch" if _is_lazy(problem, batch_size) else "epoch"
        if data.sparse and not (penalty.l1 or problem.bounds or np.ptp(problem.ridge(penalty.l2))):
            kernel = "shrinking_epoch"
        steps = kernels.Steps(sizes, zeros, zeros)
        self.epoch = Epoch(
            penalty, steps, self.centre, batch_size, kernel, data.weight / data.n, target
        )
        self.start = self.point

    def step(self, count: int) -> None:
        for _ in range(count):
            self.point, self._evaluation = self.run_epoch(self.point), None

    def check(self, last: bool) -> None:
        if not last and self._evaluation is None and np.isfinite(self.point).all():
            return
        targets = self.data.total(Block.target_statistics)
        if self.objective() <= (targets.variance + targets.mean**2)[self.target]:
            return  # better than predicting zero
        first = self.evaluate(self.start)[-1] + penalty_value(self.penalty, self.start)
        if self.objective() <= 100 * first:
            return
        largest = max(
            self.data.total(_largest_curvature, self.epoch.mean_weight, self.problem.intercept)
        )
        safe = 1 / (raw_curvature(self.problem, self.penalty) + 2 * largest / self.epoch.batch_size)
        if self.epoch.steps.size[0] > safe:  # a safe step only wanders, as from a good start
            self.diverged(safe / 2)


def _largest_curvature(block: Block, mean_weight: float, intercept: bool) -> list[float]:
    norms = block.X.row_norms(np.zeros(block.X.p), np.ones(block.X.p)) + intercept
    return [float((norms * block.weights / mean_weight if len(block.weights) else norms).max())]


class _VarianceReduced(_Epochs):
    """SVRG on scaled columns, with momentum between epochs. An epoch that fails is undone."""

    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, init: Array, solver: MiniBatch
    ) -> None:
        super().__init__(problem, penalty, target, init, solver, centred=True)
        data, centred, lazy = self.data, problem.centred(), _is_lazy(problem, solver.batch_size)
        scale, squares = inverse_curvature(problem, penalty, self.point), centred.sd**2
        if not self.point[:-1].any():
            self._evaluation = np.append(centred.xy[target], [0.0, centred.yy[target]])
        if lazy:  # centring would touch every column, so the intercept steps like one more
            self.point[-1] -= (self.centre * self.point[:-1]).sum()
            scale, squares = scale / (1 + scale * self.centre**2), squares + self.centre**2
            self.centre, self._evaluation = np.zeros(data.p), None
        scale = np.append(scale, lazy and problem.intercept)
        heavy = HEAVY * max(float((scale[:-1] * squares).sum()), 1.0)
        top = self._top_curvature(scale)
        # Up to heavy / top rows, a larger batch earns a step larger in proportion.
        free = min(max(heavy / top / 4, 16), heavy / top, data.n / 32)
        batch_size = solver.batch_size or int(
            max(free, min(data.n / 4096, 256), 4, data.p / _stored_per_row(problem))
        )
        sizes = scale / (2 * (top + heavy / batch_size))
        steps = kernels.Steps(sizes, self.point, self.point)
        self.epoch = Epoch(
            penalty,
            steps,
            self.centre,
            batch_size,
            "lazy_epoch" if lazy else "epoch",
            data.weight / data.n,
            None,
            scale[:-1],
            heavy,
        )
        self.previous, self.streak, self.gain = (self.point, self.evaluation()), 0, np.inf

    def _top_curvature(self, scale: Array) -> float:
        data, root = self.data, np.sqrt(scale)
        if data.resident and not data.sparse and len(data.weights) == 0 and data.n > 2048:
            data = data.subset(np.arange(0, data.n, data.n // 512), data.n)
        top = top_eigenvalue(
            lambda vector: root * data.gram_times(self.centre, root * vector), len(root), 4
        )
        return max(top, 1.0)

    def step(self, count: int) -> None:
        for _ in range(count):
            point, found, momentum = self.point, self.evaluation(), self.streak / (self.streak + 3)
            anchor = point + momentum * (point - self.previous[0])
            correlation = (found + momentum * (found - self.previous[1]))[:-1]
            self.epoch.steps = self.epoch.steps._replace(
                anchor=anchor, anchor_correlation=correlation
            )
            trial = self.run_epoch(anchor)
            self._judge(trial, self.evaluate(trial))

    def _judge(self, trial: Array, reached: Array) -> None:
        found, penalty = self.evaluation(), self.penalty
        costs = penalty_value(penalty, self.point), penalty_value(penalty, trial)
        # From the two gradients: a difference of losses would lose a small gain to rounding.
        gain = ((found + reached)[:-1] * (trial - self.point)).sum() + costs[0] - costs[1]
        if gain >= -1e-15 * costs[0]:
            self.streak = (
                self.streak + 1 if gain > self.gain / 10 else 0
            )  # fast progress needs none
            self.previous, self.gain = (self.point, found), gain
            self.point, self._evaluation = trial, reached
        elif self.streak:
            self.streak = 0
        else:
            self.epoch.steps.size[:] /= 2 if gain > -1e3 * found[-1] else 8
