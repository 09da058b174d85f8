"""A checked problem, and the options for solving it.

The objective is `mean((X @ coef + intercept - y)**2) + l1 * sum(abs(coef)) + l2 * sum(coef**2)`.
For any coefficients the best intercept is `mean(y) - mean(X) @ coef`, so solvers work on X and y
about their means, and find the intercept last.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._data.convert import as_matrix
from fastreg._data.evaluation import Evaluation, Models, Point
from fastreg._data.source import Source
from fastreg._data.sparse_gram import SparseGram
from fastreg._data.statistics import Statistics
from fastreg._kernels.linalg.covariance import explained
from fastreg._kernels.penalty import Penalty
from fastreg._lazy import lazy
from fastreg._planning.planner import has_sparse_gram
from fastreg._planning.profile import Profile, Task
from fastreg._planning.routes import Plan
from fastreg._planning.solver_settings import Solver
from fastreg._planning.tolerances import CANCELLED_LOSS, EPS, GRAM_ERROR
from fastreg._types import Array, HistoryOption, Operator, filled, row_dots


class Centred(NamedTuple):
    """Second moments about the centre: the means with an intercept, and zero without."""

    centre: Array
    y_centre: Array
    sd: Array  # zero for a column that is constant up to rounding
    xy: Array  # (k, p)
    yy: Array
    gram: Array | None  # only if the problem `uses_gram`
    gram_error: float = GRAM_ERROR  # from the rounding of its sums
    data_error: float = 0.0  # the norm of any rounding of the scaled columns before their sums


@dataclass(frozen=True)
class SolverOptions:
    solver: Solver | Plan = "auto"
    tol: float | None = None
    max_iter: int | None = None
    init: tuple[Point, ...] | None = None  # for each target, with the plain intercept
    history: HistoryOption = False

    @property
    def needs_iterations(self) -> bool:
        return bool(self.history) or self.tol == 0


@dataclass
class Problem:
    data: Source
    intercept: bool = True
    standardize: bool = False
    penalty_weights: Array | None = None
    bounds: tuple[Array, Array] | None = None
    unit: float = 1.0  # what the caller's X was divided by, to keep its squares in range
    uses_gram: bool = False  # if so, the first pass forms the Gram matrix, and it replaces passes
    fixed_variances: Array | None = None  # to standardise by, where the weights are Newton's
    # The problem that this one differs from only in `uses_gram`, and so shares a penalty with.
    _origin: "Problem | None" = field(default=None, init=False)

    # Row Gram matrices that a route has formed, kept for its fallbacks.
    row_grams: dict[Hashable, Array] = field(default_factory=dict, init=False)

    # Variants. They share the source, and so its passes.

    def on(self, data: Source) -> "Problem":
        return replace(self, data=data, uses_gram=data.gram_given)

    def with_gram(self, wanted: bool = True) -> "Problem":
        if wanted == self.uses_gram:
            return self
        other = Problem(
            self.data,
            self.intercept,
            self.standardize,
            self.penalty_weights,
            self.bounds,
            self.unit,
            wanted,
            self.fixed_variances,
        )
        other._origin = self._origin or self
        return other

    def in_units_of(self, unit: float) -> "Problem":
        bounds = self.bounds and (self.bounds[0] * unit, self.bounds[1] * unit)
        return replace(self, data=self.data.in_units_of(unit), bounds=bounds, unit=unit)

    # What the planner sees.

    @lazy
    def profile(self) -> Profile:
        profile = self.data.profile()
        return profile._replace(gram_given=True) if self.uses_gram else profile

    def task(self, options: SolverOptions, l1: bool, l2: bool, n_penalties: int = 1) -> Task:
        weights = self.penalty_weights
        return Task(
            options.solver,
            l1,
            l2,
            self.bounds is not None,
            self.standardize,
            unpenalised=0 if weights is None else len(weights) - int(np.count_nonzero(weights)),
            equally_penalised=weights is None or not np.ptp(weights),
            n_penalties=n_penalties,
            tol=options.tol,
            max_iter=options.max_iter,
            needs_iterations=options.needs_iterations,
        )

    # Moments.

    @property
    def statistics(self) -> Statistics:
        return self.data.statistics(self.uses_gram)

    @lazy
    def centred(self) -> Centred:
        return self.centre(self.statistics, self.uses_gram)

    def centre(self, statistics: Statistics, with_gram: bool) -> Centred:
        p = self.data.p
        mean = statistics.mean
        variance = np.maximum(statistics.variance, 0)
        gram = statistics.gram if with_gram else None
        if self.intercept:
            sd = np.sqrt(variance[:p])
            sd[self._is_constant(statistics)] = 0.0
            return Centred(mean[:p], mean[p:], sd, statistics.xy, variance[p:], gram)
        squares = variance + mean**2
        xy = statistics.xy + np.outer(mean[p:], mean[:p])
        gram = None if gram is None else gram + np.outer(mean[:p], mean[:p])
        return Centred(
            np.zeros(p), np.zeros(self.data.k), np.sqrt(squares[:p]), xy, squares[p:], gram
        )

    @lazy
    def sparse_gram(self) -> SparseGram:
        return self.data.sparse_gram(self.intercept)

    @lazy
    def evenly_weighted(self) -> Source:
        """The data on which to judge dependence, which is a property of the stored values."""
        return self.data.evenly_weighted()

    def _is_constant(self, statistics: Statistics) -> Array:
        if self.evenly_weighted is not self.data:
            statistics = self.evenly_weighted.statistics()
        rounding = EPS * statistics.mean
        return np.asarray(statistics.variance <= rounding * rounding)[: self.data.p]

    # The penalty.

    @lazy
    def variances(self) -> Array:
        """Those by which `standardize` scales the penalty."""
        if self.fixed_variances is not None:
            return self.fixed_variances
        statistics = self.statistics
        return np.where(self._is_constant(statistics), 1.0, statistics.variance[: self.data.p])

    @lazy
    def penalty_shape(self) -> Penalty:
        """The weights and bounds of the penalty, with l1 and l2 both one."""
        if self._origin is not None:
            if self.standardize:
                self.data.statistics(self.uses_gram)  # the one pass that the variances come from
            return self._origin.penalty_shape
        p = self.data.p
        l1_weights = l2_weights = (
            filled(p, 1.0) if self.penalty_weights is None else self.penalty_weights
        )
        if self.standardize:
            l1_weights = l1_weights * np.sqrt(self.variances)
            l2_weights = l2_weights * self.variances
        elif self.unit != 1:
            l1_weights = l1_weights / self.unit
            l2_weights = l2_weights / self.unit**2
        low, high = self.bounds or (filled(p, -np.inf), filled(p, np.inf))
        return Penalty(1.0, 1.0, l1_weights, l2_weights, low, high)

    def penalty(self, l1: float, l2: float) -> Penalty:
        return self.penalty_shape.at(l1, l2)

    def ridge(self, l2: float) -> Array:
        """What the L2 penalty adds to the diagonal of the Gram matrix."""
        return l2 * self.penalty_shape.l2_weights if l2 else np.zeros(self.data.p)

    # Models on the data. Each takes a pass, unless the problem uses its Gram matrix.

    def evaluate(self, target: int | None, centre: Array, point: Point) -> Evaluation:
        if self.uses_gram:
            return self.statistics.evaluate(target, centre, point)
        return self.data.evaluate(target, centre, point)

    def gram_matmul(self, centre: Array, point: Point) -> Point:
        """The product with the Gram matrix of `[X - centre, 1]`: the fused gradient at y = 0."""
        negative = self.evaluate(None, centre, point)
        return Point.of(-negative.correlation, -negative.mean_residual)

    def normal_matmul(self, ridge: Array, vector: Array) -> Array:
        """`(G + ridge) @ vector`, with G the Gram matrix: the left side of the normal equations."""
        product = ridge * vector
        product -= self.evaluate(None, self.centred.centre, Point.of(vector, 0.0)).correlation
        return np.asarray(product)

    def repeated_matmul(self, ridge: Array | None, vector: Array) -> Array:
        """The same, for a method whose dozens of steps repay a better form of X."""
        product = self._gram_operator(vector)
        if ridge is not None:
            product += ridge * vector
        return product

    @lazy
    def _gram_operator(self) -> Operator:
        if self.uses_gram:
            return partial(self.normal_matmul, self.ridge(0))
        if has_sparse_gram(self.profile):
            return self.sparse_gram.matmul
        return self.data.gram_operator(self.centred.centre)

    def losses(self, models: Models) -> Array:
        """The loss of each model. Where moments would lose its digits, it comes from the rows."""
        if self.uses_gram:
            loss, size = self._losses_from_moments(models)
            if not self.profile.has_rows or not np.count_nonzero(has_cancelled(loss, size)):
                return np.maximum(loss, 0.0)
        return np.asarray(self.data.evaluate_many(models, correlate=False).loss)

    def _losses_from_moments(self, models: Models) -> tuple[Array, Array]:
        """The losses, and the size of the terms that they are a difference of."""
        moments = self.statistics
        coef = models.coef
        targets = models.targets
        assert moments.gram is not None and targets is not None and models.columns is None
        p = self.data.p
        yy = moments.variance[p + targets]
        xy = moments.xy[targets]
        mean_residual = (moments.shift[p + targets] - models.offset) + moments.offset[p + targets]
        mean_residual -= row_dots(coef, moments.mean_less(models.centre))
        correlation = xy - as_matrix(moments.gram).matmul(coef, np.zeros(p))
        loss = yy - explained(coef, xy, correlation).sum(axis=1) + mean_residual**2
        return loss, yy + np.einsum("mj,mj,j->m", coef, coef, moments.variance[:p])

    def best_losses(self, coef: Array, targets: Array) -> Array:
        """The loss of each row of `coef`, with its best intercept."""
        centred = self.centred
        return self.losses(Models(coef, centred.y_centre[targets], centred.centre, targets))

    def intercepts(
        self, coef: Array, targets: Array | int, centred: Centred | None = None
    ) -> Array:
        """The best intercept for each row of `coef`."""
        centred = centred or self.centred
        return np.asarray(centred.y_centre[targets] - row_dots(coef, centred.centre))


def has_cancelled(loss: Array, size: Array) -> Array:
    """Whether a loss from moments, a difference of terms of this size, has lost too many digits."""
    return np.asarray(~(loss > CANCELLED_LOSS * size))
