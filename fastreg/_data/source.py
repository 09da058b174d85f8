"""What solvers see of the data: passes whose results do not grow with the number of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NoReturn, Self, TypeVar

import numpy as np

from fastreg._data.block import TSQR_HEIGHT, Block
from fastreg._data.column_cache import ColumnCache, ColumnsByPasses
from fastreg._data.convert import as_weights
from fastreg._data.design import ColumnView, Design
from fastreg._data.disjoint import NormalBlocks
from fastreg._data.evaluation import Evaluation, Models, Point
from fastreg._data.matrix import Matrix
from fastreg._data.sparse_gram import SparseGram
from fastreg._data.statistics import Statistics, checked, positive_weight
from fastreg._kernels.full_batch import WeightedRows
from fastreg._planning.costs import GRAM_COPIES
from fastreg._planning.profile import Profile
from fastreg._planning.tolerances import EPS, TINY, UNEVEN_WEIGHTS
from fastreg._runtime import memory
from fastreg._types import NONE, Array, Operator, filled

Result = TypeVar("Result")


class Source(ABC):
    """All the rows of a problem. Its methods return weighted means, where a `Block`'s return sums.

    A source remembers its statistics to save passes. That never changes which method runs.
    """

    n: int  # rows of positive weight, as far as is known without a pass
    p: int
    k: int
    rounding: float | Array = EPS  # the relative precision of the stored values, by column
    weight_unit = 1.0  # what the caller's weights were divided by
    gram_given = False  # whether it was made from statistics that include the Gram matrix
    # Newton's weights are uneven by nature, and hide no row that the caller's would have shown.
    judges_rank_as_weighted = False
    _weights: Any = None  # None, or an array with one for each row, which may be lazy
    _statistics: Statistics | None = None
    _weight: float | None = None

    def __init__(self) -> None:
        self._passes = [0]  # shared with the sources derived from this one

    @abstractmethod
    def profile(self) -> Profile:
        """What the planner needs to know."""

    # Running passes.

    @property
    def passes(self) -> int:
        return self._passes[0]

    def count_pass(self, count: int = 1) -> None:
        self._passes[0] += count

    def total(
        self, function: Callable[..., Result], *args: Any, by_row: Array | None = None
    ) -> Result:
        """One pass: the sum of `function(block, [its part of by_row,] *args)` over the blocks."""
        self.count_pass()
        return self._total(function, args, by_row)

    @abstractmethod
    def _total(
        self, function: Callable[..., Result], args: Any, by_row: Array | None
    ) -> Result: ...

    def scan(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        """One pass of `state = function(block, state, *args)`, the blocks shuffled by any `rng`."""
        self._lacks("scan its rows")

    # The passes that solvers share.

    @property
    def weight(self) -> float:
        """The sum of the weights."""
        if self._weight is None:
            self._weight = positive_weight(self._total_weight())
        return self._weight

    def _total_weight(self) -> float:
        return self._statistics.weight if self._statistics else self.total(Block.weight)

    def statistics(self, gram: bool = False) -> Statistics:
        """Means and covariances, with the Gram matrix if `gram`."""
        if self._statistics is None or (gram and self._statistics.gram is None):
            if gram:
                require_room_for_gram(self.p)
            self._remember(checked(self.total(Block.statistics, gram)))
        assert self._statistics is not None
        return self._statistics

    def _remember(self, statistics: Statistics) -> None:
        self._statistics = statistics

    def rough_statistics(self, dtype: type) -> Statistics:
        """With products in float32 or int16, at a part of the cost. Their range is not checked."""
        require_room_for_gram(self.p)
        return self.total(Block.statistics, True, dtype)

    def group_statistics(self, labels: Array, count: int) -> list[Statistics | None]:
        """Statistics with the Gram matrix for the rows of each label, from 0 to `count - 1`."""
        return self.total(Block.group_statistics, count, by_row=labels).statistics

    def require_finite(self) -> None:
        """Raise an error that says where a NaN or an infinity is, if there is one."""
        self.total(Block.require_finite)

    def evaluate(self, target: int | None, centre: Array, point: Point) -> Evaluation:
        """The fused gradient. With no target, y is taken as zero."""
        return self.total(Block.evaluate, target, centre, point) / self.weight

    def gram_operator(self, centre: Array) -> Operator:
        """The product with the Gram matrix about this centre, at a pass for each use."""
        return lambda coef: self.evaluate(None, centre, Point.of(-coef, 0.0)).correlation

    def evaluate_precisely(self, target: int, centre: Array, point: Point) -> Evaluation:
        """The same in double-double arithmetic. Here the point's offset is the plain intercept."""
        return self.total(Block.evaluate_precisely, target, centre, point).rounded() / self.weight

    def evaluate_many(
        self, models: Models, correlate: bool = True, chosen: Matrix | None = None
    ) -> Evaluation:
        return self.total(Block.evaluate_many, models, correlate, 1 / self.weight, chosen)

    def triangle(self, centre: Array, y_centre: Array, intercept: bool) -> Array:
        """The R of `[X - centre, Y - y_centre]`, with any intercept projected out."""
        width = self.p + self.k
        values = GRAM_COPIES * min(self.n, TSQR_HEIGHT * width) * width
        memory.require(values, "A QR factorisation", 'Use solver="auto" or "cg".')
        R = self.total(Block.triangle, centre, y_centre, intercept).R
        return np.asarray(R[intercept:, intercept:] / np.sqrt(self.weight))

    def column_cache(self, target: int, centre: Array, y_centre: float) -> ColumnCache:
        """An empty working set."""
        return ColumnsByPasses(self, target, centre, y_centre)

    # What is not a sum over rows. A source offers these if its profile has `random_access`.

    def design(self, centre: Array, y_centre: Array, intercept: bool) -> tuple[Design, Array]:
        """The rows of positive weight as one matrix, and a row for each target to go with it."""
        self._lacks("offer its rows as one matrix")

    def column_view(self, target: int, centre: Array, y_centre: float) -> ColumnView:
        self._lacks("offer whole columns")

    def covariance_cache(
        self, target: int, centre: Array, y_centre: float, xy: Array, yy: float
    ) -> ColumnCache:
        """An empty working set that will keep its covariances with all columns."""
        self._lacks("offer whole columns")

    def sample_statistics(self, stride: int) -> Statistics:
        """Those of every so many rows, with their Gram matrix. They are not checked."""
        self._lacks("offer single rows")

    def normal_blocks(self, intercept: bool) -> NormalBlocks:
        """The normal equations, split at the columns that its profile counts as disjoint."""
        self._lacks("find disjoint columns")

    def sparse_gram(self, intercept: bool) -> SparseGram:
        self._lacks("keep its Gram matrix sparse")

    def fused_operand(self, target: int, centre: Array) -> WeightedRows:
        """The data for a compiled loop over the fused gradient."""
        self._lacks("offer its rows as one matrix")

    def _lacks(self, what: str) -> NoReturn:
        raise NotImplementedError(f"A source of type {type(self).__name__} cannot {what}.")

    # Derived sources, which share X and the count of passes.

    def _derived(self) -> Self:
        other = copy(self)
        other._statistics = other._weight = None
        other.gram_given = False
        return other

    def with_response(self, y: Array | None, weights: Array) -> Self:
        """The same X with new weights, and a new y unless that is None: for reweighted solves."""
        other = self._derived()
        other._weights = weights
        other.n = int(np.count_nonzero(weights)) if isinstance(weights, np.ndarray) else self.n
        if y is not None:
            other.k = 1 if y.ndim == 1 else y.shape[1]
        other._set_response(y, weights)
        return other

    def with_targets(self, Y: Array) -> Self:
        """The same X and weights with another Y."""
        other = self._derived()
        other.k = Y.shape[1]
        other._set_response(Y, NONE if self._weights is None else self._weights)
        return other

    def _set_response(self, y: Array | None, weights: Array) -> None:
        self._lacks("take a new response")

    def with_statistics(self, statistics: Statistics) -> Self:
        """The same data, whose statistics and Gram matrix are known already."""
        other = self.with_means(statistics)
        other.gram_given = True
        return other

    def with_means(self, statistics: Statistics) -> Self:
        """The same for statistics that may lack the Gram matrix."""
        other = self._derived()
        other._remember(statistics)
        return other

    def on_targets(self, targets: Array, statistics: Statistics, gram_given: bool) -> Self:
        """The same X with only some targets, whose statistics are known already."""
        other = self._derived()
        other.k = len(targets)
        other._keep_targets(targets)
        other._statistics = statistics
        other.gram_given = gram_given
        return other

    def _keep_targets(self, targets: Array) -> None:
        self._lacks("drop targets")

    def on_columns(self, columns: Array, copy: Matrix | None = None) -> "Source":
        """Some of the columns. A `copy` of them spares each pass from taking them afresh."""
        from fastreg._data.some_columns import SomeColumns

        return SomeColumns(self, columns)

    def in_units_of(self, unit: float) -> Self:
        """The same data with X divided by `unit`."""
        other = self._derived()
        other._divide(unit)
        return other

    def _divide(self, unit: float) -> None:
        self._lacks("be rescaled")

    def reweighted(self, factors: Array) -> Self:
        """The same rows with their weights multiplied."""
        other = self.with_response(
            None, factors if self._weights is None else self._weights * factors
        )
        other.n = min(other.n, int(np.count_nonzero(factors)))
        return other

    def subset(self, rows: Array, count: int, statistics: Statistics | None = None) -> "Source":
        """Some of the `count` rows, with their statistics if those are known."""
        other = self.reweighted(np.bincount(rows, minlength=count).astype(float))
        other._statistics = statistics
        other.gram_given = statistics is not None
        return other

    def row_weights(self) -> Array:
        """The weight of every row, in memory."""
        return filled(self.n, 1.0) if self._weights is None else as_weights(self._weights)

    def evenly_weighted(self) -> "Source":
        """The same rows at equal weights, if the weights are uneven enough to hide some of them."""
        weights = self._weights
        if self.judges_rank_as_weighted or not isinstance(weights, np.ndarray):
            return self
        if weights.max() <= UNEVEN_WEIGHTS * weights.min(where=weights > 0, initial=np.inf):
            return self
        return self.with_response(None, (weights > TINY).astype(float))


def require_room_for_gram(p: int) -> None:
    way_out = 'Give the rows to fastreg.fit with solver="auto" or "cg", which needs none.'
    memory.require(GRAM_COPIES * p**2, f"A Gram matrix of {p:,} columns", way_out)


def shuffled(items: Sequence[Result], rng: Any) -> list[Result]:
    return list(items) if rng is None else [items[i] for i in rng.permutation(len(items))]
