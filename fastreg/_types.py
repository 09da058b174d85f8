"""The types and array conventions that every layer shares."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Range: TypeAlias = tuple[int, int]  # start and stop
Levels: TypeAlias = dict[Any, tuple[Any, ...]]  # of each category column, by its name
Operator: TypeAlias = Callable[[Array], Array]  # the product of a matrix with a vector
Names: TypeAlias = tuple[Any, ...]


class HasShape(Protocol):
    """A sparse matrix, a data frame, an `AnnData`, or an array of Dask, h5py or zarr."""

    @property
    def shape(self) -> Any: ...


class Fitted(Protocol):
    """A `Fit`, as the layers below the results see it."""

    @property
    def coef(self) -> Array: ...
    @property
    def intercept(self) -> Any: ...
    @property
    def feature_names(self) -> Names | None: ...
    @property
    def target_names(self) -> Names | None: ...


class Splitter(Protocol):
    """A cross-validator of scikit-learn."""

    def split(self, X: Any, y: Any) -> Iterable[tuple[ArrayLike, ArrayLike]]: ...


# What the public functions take.
Data: TypeAlias = ArrayLike | HasShape
PerColumn: TypeAlias = ArrayLike | Mapping[Any, ArrayLike] | Fitted
Bounds: TypeAlias = (
    tuple[PerColumn | None, PerColumn | None] | Mapping[Any, tuple[float | None, float | None]]
)
PerTargetPenalty: TypeAlias = ArrayLike | Mapping[Any, float]
Penalties: TypeAlias = ArrayLike | Literal["auto"]
RowSet: TypeAlias = ArrayLike | slice
FoldsLike: TypeAlias = int | Literal["loo"] | ArrayLike | Splitter | Iterable[tuple[RowSet, RowSet]]
FeatureNames: TypeAlias = Iterable[Hashable]
HistoryOption: TypeAlias = bool | Literal["loss"]
FamilyName: TypeAlias = Literal["gaussian", "binomial", "poisson"]
Missing: TypeAlias = Literal["raise", "drop"]
StandardErrors: TypeAlias = bool | Literal["HC0", "HC1", "HC2", "HC3"]
Span: TypeAlias = float | str | timedelta | np.timedelta64
Backend: TypeAlias = Literal["pandas", "polars"]


def frozen(array: Array) -> Array:
    """A read-only view. Kernels get all of the caller's data so, and compile once for it."""
    view = array.view(np.ndarray)
    view.setflags(write=False)
    return view


NONE = frozen(np.empty(0))  # tells a kernel that there are no weights, or no shift


UNTHREADED_BLAS = 2000  # values, up to which BLAS stays on one thread and beats `einsum`
UNTHREADED_DOT = 10_000  # the same for the dot product of two vectors, in OpenBLAS


def filled(count: int, value: float, dtype: type = float) -> Array:
    """`np.full` for a vector, in a quarter of the time, which shows in a tiny fit."""
    vector: Array = np.empty(count, dtype)
    vector.fill(value)
    return vector


def dot(a: Array, b: Array) -> float:
    """A dot product that wakes no threads of BLAS, which would go on spinning beside our own."""
    return float(a.dot(b) if a.size <= UNTHREADED_DOT else np.einsum("j,j->", a, b))


def row_dots(matrix: Array, vector: Array) -> Array:
    """`matrix @ vector`, which avoids those threads as `dot` does."""
    if matrix.size <= UNTHREADED_BLAS:
        return np.asarray(matrix.dot(vector))
    return np.asarray(np.einsum("mj,j->m", matrix, vector))


def reciprocal(values: Array, where: Array) -> Array:
    """`1 / values` where that is wanted, and zero elsewhere."""
    return np.asarray(np.divide(1.0, values, out=np.zeros(len(values)), where=where))


def weight_sum(weights: Array, n: int) -> float:
    """The total weight of n rows. An empty array stands for weights of one."""
    return float(weights.sum() if len(weights) else n)
