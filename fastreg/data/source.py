"""What solvers see of the data: passes whose results do not grow with the number of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from .. import memory
from .._types import Array
from ..kernels import gradient
from ..kernels.penalty import EPS
from ..kernels.small import LARGEST_SQUARE, SMALLEST_SQUARE
from .block import Block, Models
from .convert import as_weights
from .dense import Dense
from .sums import Groups, Statistics

Result = TypeVar("Result")


class OutOfRangeError(ValueError):
    """The squares of some values overflow or underflow. Dividing X by any `unit` would cure it."""

    def __init__(self, message: str, unit: float | None = None) -> None:
        super().__init__(message)
        self.unit = unit


class Source(ABC):
    """Passes return weighted means, where those of a `Block` return sums."""

    n: int  # rows of positive weight, as far as known
    p: int
    k: int
    pass_seconds: float
    gram_seconds: float
    rounding: float | Array = EPS  # the relative precision of the stored values, by column
    block: Block | None = None  # all the rows, if they can be addressed at once
    weights: Any = None
    weight_unit = 1.0  # what the caller's weights were divided by
    resident = False  # whether they are in memory, so that a copy is affordable
    sparse = False
    has_rows = True
    known: Statistics | None = None

    def __init__(self) -> None:
        self._passes = [0]  # shared with the sources derived from this one

    @property
    def passes(self) -> int:
        return self._passes[0]

    def count_pass(self) -> None:
        self._passes[0] += 1

    def total(
        self, function: Callable[..., Result], *args: Any, by_row: Array | None = None
    ) -> Result:
        """One pass: the sum of `function(block, [its part of by_row,] *args)`."""
        self.count_pass()
        return self._total(function, args, by_row)

    @abstractmethod
    def _total(
        self, function: Callable[..., Result], args: Any, by_row: Array | None
    ) -> Result: ...

    def fold(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        """One pass of `state = function(block, state, *args)`, the blocks shuffled by any `rng`."""
        raise NotImplementedError

    def _reweight(self, factors: Array) -> None:
        raise NotImplementedError

    def _divide(self, unit: float) -> None:
        raise NotImplementedError

    def in_units_of(self, unit: float) -> Self:
        """The same data with X divided by `unit`."""
        other = copy(self)
        other._divide(unit)
        return other

    def reweighted(self, factors: Array, known: Statistics | None = None) -> Self:
        """The same rows with their weights multiplied, and their statistics if `known`."""
        other = copy(self)
        vars(other).pop("weight", None)
        other.known, other.n = known, min(self.n, int(np.count_nonzero(factors)))
        other._reweight(factors)
        return other

    def subset(self, rows: Array, count: int, known: Statistics | None = None) -> "Source":
        """Some of the `count` rows."""
        return self.reweighted(np.bincount(rows, minlength=count).astype(float), known)

    def row_weights(self) -> Array:
        """The weight of every row, in memory."""
        unweighted = self.weights is None or len(self.weights) == 0
        return np.ones(self.n) if unweighted else np.asarray(as_weights(self.weights))

    def evenly_weighted(self) -> "Source":
        """The same rows at equal weights, if the weights are uneven enough to hide some of them."""
        weights = self.weights
        if not isinstance(weights, np.ndarray) or len(weights) == 0:
            return self
        if weights.max() <= 1e6 * weights.min(where=weights > 0, initial=np.inf):
            return self
        return self.reweighted(
            np.divide(1.0, weights, out=np.zeros(len(weights)), where=weights > 1e-300)
        )

    @cached_property
    def weight(self) -> float:
        return positive_weight(self.known.weight if self.known else self.total(Block.weight))

    @property
    def has_gram(self) -> bool:
        return self.known is not None and self.known.gram is not None

    def statistics(self, gram: bool = False) -> Statistics:
        if self.known is None or (gram and not self.has_gram):
            if gram:
                self.require_room_for_gram()
            self.known = checked(self.total(Block.statistics, gram))
        return self.known

    def rough_statistics(self) -> Statistics:
        """With a Gram matrix to eight digits, at half the cost, unless float32 lacks range."""
        self.require_room_for_gram()
        rough = self.total(Block.statistics, True, True)
        constant = (rough.variance == 0) & (rough.offset == 0)
        if rough.weight > 1e-6 and np.all(
            constant | ((rough.variance > 1e-20) & (rough.variance < 1e20))
        ):
            vars(self)["weight"] = rough.weight
            return rough
        return self.statistics(gram=True)

    def group_statistics(self, labels: Array, count: int) -> list[Statistics | None]:
        groups: Groups = self.total(Block.group_statistics, count, by_row=labels)
        first, *others = (group for group in groups.statistics if group)
        self.known = checked(sum(others, first))
        return groups.statistics

    def require_room_for_gram(self) -> None:
        way_out = 'Give the rows to fastreg.fit with solver="auto" or "cg", which needs none.'
        memory.require(4 * self.p**2, f"A Gram matrix of {self.p:,} columns", way_out)

    def evaluate(self, target: int, centre: Array, point: Array) -> Array:
        """Correlations, mean residual and loss at `point`: coefficients, then an offset."""
        return self.total(Block.evaluate, target, centre, point) / self.weight

    def evaluate_on_moments(self, target: int, centre: Array, point: Array) -> Array:
        return gradient.evaluation(self.moments_operand(target, centre), (0, 1), point)

    def gram_times(self, centre: Array, point: Array) -> Array:
        """The product with the Gram matrix of `[X - centre, 1]`, by a pass if need be."""
        if not self.has_gram:
            return self.total(Block.evaluate_homogeneous, centre, -point)[:-1] / self.weight
        data = self.moments_operand(0, centre)._replace(xy=np.zeros(self.p), y_mean=0.0)
        return gradient.evaluation(data, (0, 1), -point)[:-1]

    def evaluate_precisely(self, target: int, centre: Array, point: Array) -> Array:
        """As `evaluate`, in double-double arithmetic; the point ends with the plain intercept."""
        high, low = self.total(Block.evaluate_precisely, target, centre, point).parts
        return (high + low) / self.weight

    def evaluate_many(self, models: Models, correlate: bool = True, selected: Any = None) -> Array:
        found = self.total(Block.evaluate_many, models, correlate, selected)
        found *= 1 / self.weight
        return found

    def losses(self, models: Models) -> Array:
        """The loss of each model: from the Gram matrix if it is at hand and does not cancel."""
        if self.has_gram:
            loss, size = self._losses_from_moments(models)
            if not self.has_rows or np.all(loss > 1e-6 * size):
                return np.maximum(loss, 0.0)
        return self.evaluate_many(models, correlate=False)[:, -1]

    def _losses_from_moments(self, models: Models) -> tuple[Array, Array]:
        known, coef, targets = self.statistics(gram=True), models.coef, models.targets
        assert known.gram is not None and targets is not None and models.columns is None
        p, y_variance = self.p, known.variance[self.p + targets]
        x_mean = known.mean_less(models.centre)
        bias = (known.shift[p + targets] - models.offset) + known.offset[p + targets]
        bias -= np.einsum("mj,j->m", coef, x_mean)
        explained = np.einsum(
            "mj,mj->m", coef, 2 * known.xy[targets] - Dense(known.gram).times(coef, np.zeros(p))
        )
        size = y_variance + np.einsum("mj,mj,j->m", coef, coef, known.variance[:p])
        return y_variance - explained + bias**2, size

    def moments_operand(self, target: int, centre: Array) -> gradient.ByMoments:
        """The data as the Gram matrix stands for them in `evaluate`."""
        known, p = self.statistics(gram=True), self.p
        assert known.gram is not None
        return gradient.ByMoments(
            known.gram,
            known.xy[target].copy(),
            float(known.variance[p + target]),
            known.mean_less(centre),
            float(known.mean[p + target]),
        )

    def triangle(self, centre: Array, y_centre: Array, intercept: bool) -> Array:
        """The R of `[X - centre, Y - y_centre]`, with any intercept projected out."""
        width, way_out = self.p + self.k, 'Use solver="auto" or "cg".'
        memory.require(4 * min(self.n, 16 * width) * width, "A QR factorisation", way_out)
        R = self.total(Block.triangle, centre, y_centre, intercept).R
        return R[intercept:, intercept:] / np.sqrt(self.weight)


def positive_weight(weight: float) -> float:
    if not weight > 0:
        raise ValueError("weights are all zero, so no rows are left to fit.")
    return weight


def checked(found: Statistics) -> Statistics:
    positive_weight(found.weight)
    square, p = found.variance + found.mean**2, found.xy.shape[1]
    if square.min() > SMALLEST_SQUARE and square.max() < LARGEST_SQUARE:
        return found
    # Where the squares have failed, sums of the values themselves still tell their size.
    size = np.fmax(np.abs(found.shift), np.abs(found.offset))
    size[:p] = np.where(size[:p] > 0, size[:p], np.abs(found.xy).max(axis=0))
    outside = ~(square < LARGEST_SQUARE) | ((size > 0) & (square <= SMALLEST_SQUARE))
    if not outside.any():
        return found
    exponents = np.frexp(size[:p][size[:p] > 0])[1]
    exponent = max(exponents.max(initial=0) - 330, 0) + min(exponents.min(initial=0) + 330, 0)
    name = "y" if outside[p:].any() else f"Column {outside.argmax()} of X"
    raise OutOfRangeError(
        f"{name} is of a size whose squares float64 cannot hold. Rescale it to within 1e±140.",
        2.0 ** int(exponent) if name != "y" and 0 < abs(exponent) < 500 else None,
    )


def shuffled(items: Sequence[Result], rng: Any) -> list[Result]:
    return list(items) if rng is None else [items[i] for i in rng.permutation(len(items))]
