"""Data at hand as one matrix, for the methods that are not sums over blocks of rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastreg._data.evaluation import Evaluation, Point
from fastreg._data.matrix import Matrix, Stored
from fastreg._kernels.coordinate import Columns
from fastreg._planning.profile import WorkingSetProfile
from fastreg._types import NONE, Array, Operator, dot, frozen, row_dots


@dataclass(frozen=True)
class Design:
    """The matrix `A = root_weights * (X - centre)`, where the squared root weights sum to one.

    The loss is then `norm(y - A @ coef)**2`, for a y that is centred and weighted alike.
    """

    _X: Matrix
    centre: Array
    root_weights: Array
    intercept: bool
    _count_pass: Callable[[], None] = lambda: None

    @property
    def n(self) -> int:
        return self._X.n

    @property
    def values_per_row(self) -> int:
        return self._X.stored // self._X.n

    def without_intercept(self, vectors: Array) -> Array:
        """Each row less its part along the intercept's column, which is `root_weights`.

        The centre is the mean only up to rounding, so products with A keep a trace of that part.
        """
        if not self.intercept:
            return vectors
        return vectors - row_dots(vectors, self.root_weights)[:, None] * self.root_weights

    def magnification(self, vectors: Array) -> Array:
        """How far `vectors @ A` magnifies the noise in a column, whatever the rows' weights."""
        return np.asarray(np.linalg.norm(vectors * self.root_weights, axis=1) * np.sqrt(self.n))

    def matmul(self, coef: Array) -> Array:
        """`coef @ A.T`"""
        self._count_pass()
        return self.without_intercept(self._X.matmul(coef, self.centre) * self.root_weights)

    def rmatmul(self, vectors: Array) -> Array:
        """`vectors @ A`"""
        self._count_pass()
        return self._X.rmatmul(vectors * self.root_weights, self.centre)

    def rmatmul_precisely(self, vector: Array) -> Array:
        """`vector @ A`, summed in double-double arithmetic."""
        self._count_pass()
        zero = Point.of(np.zeros(self._X.p), 0.0)
        sums = self._X.evaluate_precisely(
            frozen(vector * self.root_weights), NONE, self.centre, zero
        )
        return sums.rounded().correlation

    def row_gram(self, scale: Array, dtype: type = float) -> Array:
        """The lower triangle of `A @ diag(scale) @ A.T`."""
        self._count_pass()
        K = self._X.row_gram(self.centre, scale, dtype) * self.root_weights
        K *= self.root_weights[:, None]
        return K

    def row_gram_operator(self, scale: Array) -> Operator:
        """The product of that matrix with a vector."""
        root = self.root_weights
        unweighted = self._X.row_gram_operator(self.centre, scale)

        def project(vector: Array) -> Array:
            return vector - dot(vector, root) * root if self.intercept else vector

        def product(vector: Array) -> Array:
            self._count_pass()
            return project(root * unweighted(root * project(vector)))

        return product

    def row_norms(self, scale: Array) -> Array:
        """Its diagonal."""
        return self.root_weights**2 * np.maximum(self._X.row_norms(self.centre, scale), 0.0)

    def dense_columns(self, columns: Array) -> Array:
        """Some columns of A, as a new dense array."""
        A = self._X.take_columns(columns).to_array() - self.centre[columns]
        A *= self.root_weights[:, None]
        return np.asarray(A)


@dataclass(frozen=True)
class ColumnView:
    """Some or all of the columns, at hand for coordinate descent on one target."""

    _X: Matrix
    centre: Array
    y: Array  # centred
    weights: Array  # empty for none
    weight: float  # their sum

    @property
    def pass_seconds(self) -> float:
        return self._X.pass_seconds

    def profile(self, support: int) -> WorkingSetProfile:
        X = self._X
        seconds = X.pass_seconds, X.gram_seconds, X.row_gram_seconds
        return WorkingSetProfile(X.n, X.p, support, X.stored, *seconds)

    def for_sweeps(self, variance: Array) -> Columns:
        storage, leftover = self._X.by_column(self.centre, np.sqrt(self.weights))
        mean = leftover if len(leftover) else np.zeros(self._X.p)
        return Columns(storage, mean, variance, 1 / self.weight)

    def unweighted(self) -> Stored:
        return self._X.by_column(self.centre, NONE)

    def residual(self, coef: Array) -> Array:
        """As sweeps take it: times the root of each row's weight."""
        residual = self.y - (self._X.matmul(coef[None], self.centre)[0] if coef.any() else 0.0)
        return np.asarray(residual * np.sqrt(self.weights) if len(self.weights) else residual)

    def evaluate(self, coef: Array) -> Evaluation:
        sums = self._X.evaluate(frozen(self.y), self.weights, self.centre, Point.of(coef, 0.0))
        return sums / self.weight

    def design(self) -> tuple[Design, Array]:
        """The columns as a `Design`, and the y that goes with it."""
        weights = self.weights if len(self.weights) else np.ones(self._X.n)
        root = np.sqrt(weights / self.weight)
        return Design(self._X, self.centre, root, intercept=False), root * self.y
