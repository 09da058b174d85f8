"""The operations that every kind of X offers. `tests/data/test_matrix_contract.py` checks them all.

Throughout, X has n rows and p columns, `centre` has an item for each column, and an empty array of
weights means none. No operation changes X, and none makes a centred copy of it.
"""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from fastreg._data.evaluation import Evaluation, Point, PreciseEvaluation
from fastreg._data.likelihood import to_residuals
from fastreg._data.statistics import Statistics
from fastreg._kernels.gradient import Rows
from fastreg._kernels.linalg.storage import Storage
from fastreg._kernels.response import Response, Target
from fastreg._types import Array, Operator, Range, dot, frozen

if TYPE_CHECKING:
    from fastreg._data.sparse import Sparse


def is_non_finite(values: Array) -> Array:
    return ~np.isfinite(values)


class Stored(NamedTuple):
    """A matrix as a kernel reads it, one row or column at a time."""

    storage: Storage
    leftover: Array  # the part of the centre that the storage does not subtract; empty for none


class Matrix(ABC):
    sparse: ClassVar[bool]  # whether its costs follow the non-zeros. Only the planner should ask.
    coded: ClassVar[bool] = False  # whether it holds dummies as codes. The same goes for this.
    slices_are_views: ClassVar[bool] = False  # whether a slice of its rows costs nothing
    n: int
    p: int
    stored: int  # values
    by_rows: bool  # whether it keeps each row together
    pass_seconds: float  # to read it once on one core, roughly

    @property
    @abstractmethod
    def gram_seconds(self) -> float:
        """The cost of `statistics` with the Gram matrix."""

    @property
    @abstractmethod
    def row_gram_seconds(self) -> float:
        """The cost of `row_gram`."""

    @property
    def row_pairs(self) -> float:
        """The sum of the squared lengths of the rows, which bounds the values of `X.T @ X`."""
        return self.stored * self.p

    @property
    def disjoint_run(self) -> slice:
        """The most neighbouring columns that are known to share no row."""
        return slice(0, 0)

    # Sums and products.

    @abstractmethod
    def statistics(
        self, Y: "Matrix", weights: Array, gram: bool, dtype: type = float
    ) -> Statistics:
        """Means and covariances with Y. The Gram matrix may be as coarse as `dtype`."""

    @abstractmethod
    def matmul(self, coef: Array, centre: Array) -> Array:
        """`coef @ (X - centre).T`, for m rows of coefficients: shape (m, n)."""

    @abstractmethod
    def rmatmul(self, vectors: Array, centre: Array) -> Array:
        """`vectors @ (X - centre)`, for m rows of length n: shape (m, p)."""

    @abstractmethod
    def group_sums(self, codes: Array, groups: Range, factors: Array, centre: Array) -> Array:
        """The sum of `factors * [X - centre, 1]` over the rows of each of a range of groups.

        A row is in one group for each row of `codes`, which are int32. Empty `factors` are ones.
        """

    def evaluate(self, y: Target, weights: Array, centre: Array, point: Point) -> Evaluation:
        """The sums of the fused gradient. This default is not fused, and reads X twice."""
        fitted = self.matmul(point.coef[None], centre)
        if isinstance(y, Response):
            (total,), (loss,) = to_residuals(y, weights, point.packed[-1:], fitted)
            return Evaluation(self.rmatmul(fitted, centre)[0], total, loss)
        residual = y - point.offset - fitted[0]
        weighted = residual * weights if len(weights) else residual
        correlation = self.rmatmul(weighted[None], centre)[0]
        return Evaluation(correlation, weighted.sum(), dot(weighted, residual))

    @abstractmethod
    def evaluate_precisely(
        self, y: Array, weights: Array, centre: Array, point: Point
    ) -> PreciseEvaluation:
        """The same in double-double arithmetic. Here the point's offset is the plain intercept."""

    @abstractmethod
    def row_norms(self, centre: Array, scale: Array) -> Array:
        """`(X - centre)**2 @ scale`"""

    def quadratic_forms(self, A: Array, centre: Array) -> Array:
        """`(x - centre) @ A @ (x - centre)` for each row x, where A is symmetric."""
        centred = self.to_array() - centre
        return np.asarray(np.einsum("ij,ij->i", centred @ A, centred))

    @abstractmethod
    def row_gram(self, centre: Array, scale: Array, dtype: type = float) -> Array:
        """The lower triangle of `(X - centre) @ diag(scale) @ (X - centre).T`."""

    def gram_operator(self, centre: Array, weights: Array) -> Operator:
        """The product with `(X - centre).T @ W @ (X - centre)`, made ready for dozens of uses."""
        zeros = frozen(np.zeros(self.n))
        return lambda coef: self.evaluate(zeros, weights, centre, Point.of(-coef, 0.0)).correlation

    def row_gram_operator(self, centre: Array, scale: Array) -> Operator:
        """The same for the matrix of `row_gram`.

        A centre that is not zero belongs to a fit with an intercept. The vector must then sum to
        zero, and the product is right up to a constant that is added to every item.
        """
        return lambda vector: self.matmul(scale * self.rmatmul(vector[None], centre), centre)[0]

    def gram_rows(self, columns: Array, weights: Array, centre: Array, mean: Array) -> Array:
        """Some rows of `(X - centre).T @ W @ (X - centre)`. `mean` is that of `X - centre`."""
        chosen = self.take_columns(columns).to_array().T - centre[columns, None]
        return self.rmatmul(chosen * weights if len(weights) else chosen, centre)

    # Parts and copies.

    @abstractmethod
    def take_rows(self, rows: Array | slice) -> "Matrix": ...

    @abstractmethod
    def take_columns(self, columns: Array) -> "Matrix": ...

    @abstractmethod
    def column_store(self) -> "ColumnStore":
        """An empty store for a growing set of its columns."""

    @abstractmethod
    def to_array(self) -> Array:
        """As a dense array. Ask only a few rows or columns for this."""

    @abstractmethod
    def divided_by(self, unit: float) -> "Matrix": ...

    @abstractmethod
    def first_non_finite(self, is_bad: Operator = is_non_finite) -> tuple[int, int] | None:
        """The row and column of a NaN or an infinity, or of the kind that `is_bad` picks."""

    def as_sparse(self) -> "Sparse":
        """For a kind that is `sparse`: its form as SciPy's CSR or CSC."""
        raise NotImplementedError("A dense matrix is never made sparse.")

    def for_taking_rows(self) -> "Matrix":
        """The same matrix, in a form from which many slices of rows are cheap to take."""
        return self

    def near_means(self, statistics: Statistics) -> "Matrix":
        """The same matrix, in a form that loses no digits when it is centred on these means."""
        return self

    # What the kernels of the descent solvers read.

    @abstractmethod
    def fused_operand(self, y: Target, weights: Array, centre: Array) -> Rows:
        """For a compiled loop over the fused gradient."""

    @abstractmethod
    def by_row(self, centre: Array) -> Stored:
        """For mini-batches. If that takes a copy in the other layout, the copy is kept."""

    @abstractmethod
    def by_column(self, centre: Array, root_weights: Array) -> Stored:
        """For sweeps, with each row multiplied by its root weight."""


class ColumnStore(ABC):
    """Copies of some columns of a matrix, to which more can be added."""

    WAY_OUT = "Use a larger l1, or end a path sooner with max_features or min_ratio."

    matrix: Matrix  # of the columns so far
    strip: ClassVar[int]  # how many columns `products` should be asked for at a time

    @abstractmethod
    def extend(self, columns: Array, new: int) -> None:
        """Hold these columns, of which only the last `new` are not held yet."""

    @abstractmethod
    def products(self, strip: slice, centre: Array, weights: Array) -> Array:
        """Weighted sums of products of these centred columns with all up to the last of them."""

    def products_seconds(self, new: int) -> float:
        """Their cost for this many new columns, if it can exceed that of the whole Gram matrix."""
        return 0.0
