"""Means and covariances, which merge across blocks of rows and can stand in for the rows."""

from dataclasses import dataclass

import numpy as np

from fastreg._data.evaluation import Evaluation, Point
from fastreg._kernels import gradient
from fastreg._planning.tolerances import FAR_SHIFT, LARGEST_SQUARE, SMALLEST_SQUARE
from fastreg._types import Array

SAFE_EXPONENT = 330  # values within 2**±330 have squares well inside the range of float64


class OutOfRangeError(ValueError):
    """The squares of some values overflow or underflow. Dividing X by any `unit` would cure it."""

    def __init__(self, message: str, unit: float | None = None) -> None:
        super().__init__(message)
        self.unit = unit


@dataclass(frozen=True)
class Statistics:
    """Weighted means and covariances. Vectors cover the p columns of X, then the k targets.

    Sums are taken about a *shift* near the mean, which keeps their digits when means are huge. The
    mean is `shift + offset`, and the two are kept apart so that merging keeps those digits too.
    Pickled `Moments` hold these fields by name.
    """

    weight: float
    shift: Array
    offset: Array
    variance: Array
    xy: Array  # (k, p)
    gram: Array | None  # (p, p), if it was asked for

    @property
    def p(self) -> int:
        return int(self.xy.shape[1])

    @property
    def mean(self) -> Array:
        return self.shift + self.offset

    def mean_less(self, centre: Array) -> Array:
        """The means of X less `centre`, with the digits that `mean - centre` would lose."""
        return np.asarray((self.shift[: len(centre)] - centre) + self.offset[: len(centre)])

    def far_from_shift(self) -> Array:
        """Which variances lost digits to cancellation."""
        return self.offset**2 > FAR_SHIFT * self.variance

    def swapped(self, gram: Array | None) -> "Statistics":
        """With the roles of X and y exchanged, given the Gram matrix of what was y."""
        k = len(self.xy)
        shift, offset, variance = (np.roll(v, k) for v in (self.shift, self.offset, self.variance))
        return Statistics(self.weight, shift, offset, variance, self.xy.T.copy(), gram)

    def on_columns(self, columns: Array) -> "Statistics":
        kept = np.concatenate([columns, self.p + np.arange(len(self.xy))])
        gram = None if self.gram is None else self.gram[np.ix_(columns, columns)]
        vectors = self.shift[kept], self.offset[kept], self.variance[kept]
        return Statistics(self.weight, *vectors, self.xy[:, columns], gram)

    def among(self, places: Array, p: int) -> "Statistics":
        """With its columns at these places among p. The others are columns of zeros."""
        k = len(self.xy)
        shift, offset, variance = np.zeros((3, p + k))
        own = np.concatenate([places, p + np.arange(k)])
        shift[own] = self.shift
        offset[own] = self.offset
        variance[own] = self.variance
        xy = np.zeros((k, p))
        xy[:, places] = self.xy
        gram = np.zeros((p, p))
        gram[np.ix_(places, places)] = self.gram
        return Statistics(self.weight, shift, offset, variance, xy, gram)

    def on_targets(self, targets: Array) -> "Statistics":
        kept = np.concatenate([np.arange(self.p), self.p + targets])
        vectors = self.shift[kept], self.offset[kept], self.variance[kept]
        return Statistics(self.weight, *vectors, self.xy[targets], self.gram)

    def __add__(self, other: "Statistics") -> "Statistics":
        """Pool two sets of rows. A covariance is the mean of theirs, plus that of their means."""
        if other.weight > self.weight:
            return other + self
        if other.weight == 0:
            return self
        p = self.p
        weight = self.weight + other.weight
        own_share = self.weight / weight
        other_share = other.weight / weight
        apart = (other.shift - self.shift) + (other.offset - self.offset)
        between = own_share * other_share * apart
        gram = None
        if self.gram is not None and other.gram is not None:
            gram = (
                own_share * self.gram + other_share * other.gram + np.outer(between[:p], apart[:p])
            )
        return Statistics(
            weight,
            self.shift,
            self.offset + other_share * apart,
            own_share * self.variance + other_share * other.variance + between * apart,
            own_share * self.xy + other_share * other.xy + np.outer(between[p:], apart[:p]),
            gram,
        )

    def fused_operand(self, target: int | None, centre: Array) -> gradient.ByMoments:
        """What the fused gradient reads in place of the rows. With no target, y is zero."""
        assert self.gram is not None
        x_mean = self.mean_less(centre)
        if target is None:
            return gradient.ByMoments(self.gram, np.zeros(self.p), 0.0, x_mean, 0.0)
        y_variance = float(self.variance[self.p + target])
        y_mean = float(self.mean[self.p + target])
        return gradient.ByMoments(self.gram, self.xy[target].copy(), y_variance, x_mean, y_mean)

    def evaluate(self, target: int | None, centre: Array, point: Point) -> Evaluation:
        """As `Source.evaluate`, from the Gram matrix."""
        operand = self.fused_operand(target, centre)
        return Evaluation.from_kernel(gradient.evaluation(operand, (0, 1), point.packed))


@dataclass(frozen=True)
class Groups:
    """Statistics for each group of rows; None for a group with no rows here."""

    statistics: list[Statistics | None]

    def __add__(self, other: "Groups") -> "Groups":
        pairs = zip(self.statistics, other.statistics, strict=True)
        return Groups([pooled([ours, theirs]) for ours, theirs in pairs])


def pooled(parts: list[Statistics | None]) -> Statistics | None:
    """The sum of the parts that are there."""
    present = [part for part in parts if part]
    return sum(present[1:], present[0]) if present else None


def positive_weight(weight: float) -> float:
    if not weight > 0:
        raise ValueError("weights are all zero, so no rows are left to fit.")
    return weight


def checked(statistics: Statistics) -> Statistics:
    """The statistics, unless they have no weight, or squares beyond the range of float64."""
    positive_weight(statistics.weight)
    square = statistics.variance + statistics.mean**2
    if square.min() > SMALLEST_SQUARE and square.max() < LARGEST_SQUARE:
        return statistics
    p = statistics.p
    small = np.flatnonzero(~(square > SMALLEST_SQUARE))
    if square.max() < LARGEST_SQUARE and small[-1] < p and _are_empty(statistics, small):
        return statistics
    # Where the squares have failed, sums of the values themselves still tell their size.
    size = np.fmax(np.abs(statistics.shift), np.abs(statistics.offset))
    size[:p] = np.where(size[:p] > 0, size[:p], np.abs(statistics.xy).max(axis=0))
    outside = ~(square < LARGEST_SQUARE) | ((size > 0) & (square <= SMALLEST_SQUARE))
    if not outside.any():
        return statistics
    advice = "is of a size whose squares float64 cannot hold. Rescale it to within 1e±140."
    if outside[p:].any():
        raise OutOfRangeError(f"y {advice}")
    raise OutOfRangeError(f"Column {outside.argmax()} of X {advice}", _curing_unit(size[:p]))


def _are_empty(statistics: Statistics, columns: Array) -> bool:
    """Whether these columns of X show only zeros, as a few of most wide sparse matrices do."""
    sums = statistics.shift[columns], statistics.offset[columns], statistics.xy[:, columns]
    return not any(map(np.count_nonzero, sums))


def _curing_unit(sizes: Array) -> float | None:
    """A power of two that brings columns of these sizes into range, if its own square is."""
    exponents = np.frexp(sizes[sizes > 0])[1]
    above = max(exponents.max(initial=0) - SAFE_EXPONENT, 0)
    below = min(exponents.min(initial=0) + SAFE_EXPONENT, 0)
    exponent = int(above + below)
    return 2.0**exponent if 0 < abs(exponent) < 500 else None
