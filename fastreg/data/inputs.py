"""From whatever the caller passed to a `Source`."""

from typing import Any

import numpy as np

from .chunked import Chunked, DaskRows, is_dask
from .convert import (
    as_block,
    as_weights,
    is_mapped,
    is_sparse,
    real_array,
    require_rows,
    rounding_of,
)
from .dense import is_readable
from .frames import is_frame, read_frame
from .in_memory import InMemory
from .source import Source


def _values(value: Any, name: str, lazy: bool) -> Any:
    if value is None or (lazy and is_dask(value)):
        return value
    return read_frame(value, name)[0] if is_frame(value) else real_array(value, name)


def as_source(X: Any, y: Any, weights: Any, columns: Any = None) -> tuple[Source, bool]:
    """The data, and whether y is a single vector. `columns` picks a frame's columns by name."""
    if y is None:
        raise ValueError("y is None, but a fit needs a target.")
    names, rounding = None, None
    if is_frame(X):
        X, names, rounding = read_frame(X, "X", columns)
    elif not (is_dask(X) or is_sparse(X)):
        X = real_array(X, "X")
    y, weights = _values(y, "y", is_dask(X)), _values(weights, "weights", is_dask(X))
    weights, unit = _near_one(weights)
    data = _choose(X, y, weights, names, rounding)
    data.weight_unit = unit
    return data, y.ndim == 1


def _near_one(weights: Any) -> tuple[Any, float]:
    """Divide weights by a power of two, which is exact, to keep their products in range."""
    if weights is None or is_dask(weights) or weights.ndim != 1:
        return weights, 1.0
    weights = as_weights(weights)
    exponent = int(np.frexp(weights.max(initial=0.0))[1]) - 1
    return (weights, 1.0) if abs(exponent) < 10 else (np.ldexp(weights, -exponent), 2.0**exponent)


def _choose(X: Any, y: Any, weights: Any, names: Any, rounding: Any) -> Source:
    if is_dask(X):
        return DaskRows(X, y, weights)
    require_rows(X.shape, y.shape, None if weights is None else weights.shape)
    mapped = is_mapped(X)
    if mapped and not is_readable(X):
        return Chunked(X, y, weights)
    rounding = rounding_of(X.dtype) if rounding is None else rounding
    return InMemory(as_block(X, y, weights, names), rounding, resident=not mapped)
