"""Mini-batch descent: the textbook iteration, or a variance-reduced one that needs no tuning."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from .._types import NONE, Array, frozen
from ..checks import optional_count, optional_positive
from ..data import threads
from ..data.block import Block, Matrix
from ..data.sparse import Sparse
from ..kernels import epoch as kernels
from ..kernels.penalty import Penalty, penalty_value
from ..problem import Problem
from .gradient_descent import inverse_curvature, raw_curvature
from .iterative import Iteration, IterativeSolver, top_eigenvalue

TEXTBOOK_BATCH = 32
HEAVY = 3  # a row with more than this many times the mean curvature is split over several visits
LAZY_FROM = 32  # columns for each non-zero of a batch, from which updating them all costs too much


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


@dataclass
class _Epoch:
    """All that a block needs to take its part in an epoch."""

    penalty: Penalty
    steps: kernels.Steps
    centre: Array
    batch_size: int
    lazy: bool
    mean_weight: float
    target: int | None  # None with an anchor
    scale: Array = field(default_factory=lambda: np.empty(0))  # of columns, to find heavy rows
    heavy: float = np.inf
    plan: tuple[Array, Array] | None = None  # kept between epochs if the data are resident
    keeps_plan: bool = False


State = tuple[Array, np.random.Generator | None]


def _plan(block: Block, X: Matrix, epoch: _Epoch) -> tuple[Array, Array]:
    """The rows to visit, and each row's weight at a visit."""
    weights = block.weights / epoch.mean_weight
    if epoch.heavy == np.inf:
        return np.flatnonzero(weights) if len(weights) else np.arange(X.n), frozen(weights)
    weights = weights if len(weights) else np.ones(X.n)
    curvature = weights * X.row_norms(epoch.centre, epoch.scale)
    if len(block.weights) == 0 and curvature.max() <= epoch.heavy:
        return np.arange(X.n), NONE
    visits = np.maximum(np.ceil(curvature / epoch.heavy), weights > 0).astype(np.intp)
    stretch = visits.sum() / max(np.count_nonzero(visits), 1)
    return np.repeat(np.arange(X.n), visits), frozen(weights * stretch / np.maximum(visits, 1))


def _run_epoch(block: Block, state: State, epoch: _Epoch) -> State:
    point, rng = state[0].copy(), state[1]
    X = (
        block.X.raw if isinstance(block.X, Sparse) and not epoch.centre.any() else block.X
    ).row_major
    order, weights = plan = epoch.plan or _plan(block, X, epoch)
    if epoch.keeps_plan:
        epoch.plan = plan
    if rng is not None:
        order = rng.permutation(order)
    y = NONE if epoch.target is None else block.y(epoch.target)
    leftover = X.leftover(epoch.centre) if epoch.centre.any() else np.empty(0)
    kernel = kernels.lazy_epoch if epoch.lazy and isinstance(X, Sparse) else kernels.epoch
    batch_seconds = 8 * epoch.batch_size * X.pass_seconds / X.n + 2e-9 * X.p * (not epoch.lazy)
    rows = epoch.batch_size * max(int(2 * threads.SLICE / batch_seconds), 1)
    for start in range(0, len(order), rows):
        visits = kernels.Visits(
            X.storage(epoch.centre),
            leftover,
            y,
            weights,
            order[start : start + rows],
            epoch.batch_size,
        )  # type: ignore[arg-type]
        kernel(visits, epoch.steps, epoch.penalty, point)
    return point, rng


def _stored_per_row(problem: Problem) -> float:
    block = problem.data.block
    return problem.data.p if block is None else max(block.X.stored / block.X.n, 1.0)


def _is_lazy(problem: Problem, batch_size: int | None) -> bool:
    return batch_size is not None and problem.data.p > LAZY_FROM * batch_size * _stored_per_row(
        problem
    )


class _Epochs(Iteration):
    epoch: _Epoch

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
        point, self.rng = self.data.fold(_run_epoch, (point, self.rng), self.rng, self.epoch)
        return point


class _Plain(_Epochs):
    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, init: Array, solver: MiniBatch
    ) -> None:
        super().__init__(problem, penalty, target, init, solver, centred=False)
        data, batch_size = self.data, solver.batch_size or TEXTBOOK_BATCH
        sizes, zeros = (
            np.append(np.ones(data.p), problem.intercept) * solver.step,
            np.zeros(data.p + 1),
        )
        steps, lazy = kernels.Steps(sizes, zeros, zeros, False), _is_lazy(problem, batch_size)
        self.epoch = _Epoch(
            penalty, steps, self.centre, batch_size, lazy, data.weight / data.n, target
        )
        self.first = self.objective()
        if not np.isfinite(self.first):
            data.total(Block.require_finite)

    def step(self, count: int) -> None:
        for _ in range(count):
            self.point, self._evaluation = self.run_epoch(self.point), None

    def check(self, last: bool) -> None:
        if not last and self._evaluation is None and np.isfinite(self.point).all():
            return
        if self.objective() <= 100 * self.first:
            return
        largest = max(
            self.data.total(_largest_curvature, self.epoch.mean_weight, self.problem.intercept)
        )
        safe = 1 / (raw_curvature(self.problem, self.penalty) + 2 * largest / self.epoch.batch_size)
        if self.epoch.steps.size[0] > safe:
            self.diverged(safe / 2)
        self.first = self.objective()  # a safe step only wanders, as it does from a good start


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
        batch_size = solver.batch_size or int(
            max(min(data.n // 4096, 256), 4, data.p / _stored_per_row(problem))
        )
        heavy = HEAVY * max(float((scale[:-1] * squares).sum()), 1.0)
        sizes = scale / (2 * (self._top_curvature(scale) + heavy / batch_size))
        steps = kernels.Steps(sizes, self.point, self.point, False)
        self.epoch = _Epoch(
            penalty,
            steps,
            self.centre,
            batch_size,
            lazy,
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
