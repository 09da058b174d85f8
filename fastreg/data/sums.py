"""Results of a pass that merge with `+`, where plain addition would not do."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._types import Array
from ..kernels.covariance import FAR_SHIFT
from ..kernels.precise import two_sum


@dataclass(frozen=True)
class Statistics:
    """Weighted means and covariances. Vectors cover the p columns of X, then the k targets.

    A mean is `shift + offset`, kept apart so that merging stays accurate when means are huge.
    """

    weight: float
    shift: Array
    offset: Array
    variance: Array
    xy: Array  # (k, p)
    gram: Array | None  # (p, p)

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
        vectors = (np.roll(v, len(self.xy)) for v in (self.shift, self.offset, self.variance))
        shift, offset, variance = vectors
        return Statistics(self.weight, shift, offset, variance, self.xy.T.copy(), gram)

    def __add__(self, other: "Statistics") -> "Statistics":
        if other.weight > self.weight:
            return other + self
        if other.weight == 0:
            return self
        p, weight = self.xy.shape[1], self.weight + other.weight
        own, share = self.weight / weight, other.weight / weight
        gap = (other.shift - self.shift) + (other.offset - self.offset)
        between, gram = own * share * gap, None
        if self.gram is not None and other.gram is not None:
            gram = own * self.gram + share * other.gram + np.outer(between[:p], gap[:p])
        return Statistics(
            weight,
            self.shift,
            self.offset + share * gap,
            own * self.variance + share * other.variance + between * gap,
            own * self.xy + share * other.xy + np.outer(between[p:], gap[:p]),
            gram,
        )


@dataclass(frozen=True)
class DoubleDouble:
    parts: Array  # high, low

    def __add__(self, other: "DoubleDouble") -> "DoubleDouble":
        high, error = two_sum(self.parts[0], other.parts[0])
        return DoubleDouble(np.array([high, error + self.parts[1] + other.parts[1]]))


@dataclass(frozen=True)
class Triangle:
    """The R of a QR factorisation of some rows."""

    R: Array

    @staticmethod
    def of(rows: Array) -> "Triangle":
        """Factor `rows`, which may be overwritten."""
        size = min(rows.shape)
        factored, _, _ = lapack.dgeqrt(min(size, 32), rows, overwrite_a=True)
        return Triangle(np.triu(factored[:size]))

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle.of(np.vstack([self.R, other.R]))


@dataclass(frozen=True)
class Groups:
    """Statistics for each group of rows; None for a group with no rows here."""

    statistics: list[Statistics | None]

    def __add__(self, other: "Groups") -> "Groups":
        pairs = zip(self.statistics, other.statistics, strict=True)
        return Groups([a + b if a and b else a or b for a, b in pairs])
