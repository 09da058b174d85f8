"""From whatever the caller passed to a `Source`."""

from typing import Any

import numpy as np

from fastreg._data.chunked import Chunked
from fastreg._data.convert import (
    as_block,
    as_weights,
    compressed,
    has_many_targets,
    real_array,
    require_matrix,
    require_rows,
    rounding_of,
)
from fastreg._data.dask_rows import DaskRows, row_chunked
from fastreg._data.dense import is_readable
from fastreg._data.in_memory import InMemory
from fastreg._data.kinds import (
    is_anndata,
    is_dask,
    is_dask_series,
    is_frame,
    is_mapped,
    is_model_matrix,
    is_on_disk,
    is_series,
    is_sparse,
    unwrapped,
)
from fastreg._data.on_disk import OnDisk, opened
from fastreg._data.source import Source
from fastreg._inputs.frames import Table, chosen_columns, read_frame
from fastreg._inputs.labels import Layout, as_names, require_name_per_column, require_same_rows
from fastreg._types import Names


def as_source(
    X: Any, y: Any, weights: Any, feature_names: Any = None, like: Layout | None = None
) -> tuple[Source, Layout]:
    """The data and their layout. With `like`, named columns of X and y are put in its order."""
    if y is None:
        raise ValueError("y is None, but a fit needs a target.")
    features = read_features(X, like.feature_names if like else None, feature_names)
    lazy = is_dask(features.values)
    y, weights = (_loaded(value, lazy) for value in (y, weights))
    require_same_rows(X=X, y=y, weights=weights)
    if is_sparse(y) and has_many_targets(y) and not lazy:
        targets = Table(compressed(y, "y"))
    else:
        targets = _per_row(y, "y", lazy, like.target_names if like else None)
    weights, unit = _near_one(
        None if weights is None else _per_row(weights, "weights", lazy).values
    )
    (n, p) = features.values.shape
    y = targets.values
    require_rows((n, p), y.shape, None if weights is None else weights.shape)
    layout = Layout(p, y.ndim == 1, features.names, targets.names)
    data = _source(features if p else Table(np.zeros((n, 1))), y, weights)
    data.weight_unit = unit
    return data, layout


def read_features(X: Any, columns: Names | None = None, feature_names: Any = None) -> Table:
    """X with two axes. If it names its columns, `columns` picks them."""
    table = Table(_as_matrix(X)) if type(X) is np.ndarray else _read_features(X, columns)
    if feature_names is None:
        return table
    names = as_names(feature_names, "feature_names")
    p = table.values.shape[1]
    if table.names is not None and table.names != names:
        raise ValueError("X has column names that differ from feature_names. Leave that out.")
    require_name_per_column(names, p)
    return _picked(table.values, names, columns)._replace(rounding=table.rounding)


def _read_features(X: Any, columns: Names | None) -> Table:
    if isinstance(X, Table):
        return X
    # A model matrix of formulaic knows the names of its columns, even if it wraps no frame.
    modelled = X.model_spec.column_names if is_model_matrix(X) else None
    X = unwrapped(X)
    if is_frame(X):
        return read_frame(X, "X", columns)
    if modelled is not None:
        return _picked(_as_matrix(X), tuple(modelled), columns)
    if is_series(X) or is_dask_series(X):
        values = read_frame(X.to_frame(), "X").values if is_series(X) else _as_matrix(X)
        return Table(values) if X.name in (None, "") else _picked(values, (X.name,), columns)
    if is_anndata(X):
        if X.X is None:
            raise ValueError("X is an AnnData whose .X is None. Pass one of its layers.")
        names = as_names(X.var_names, "The var_names of X", "Call .var_names_make_unique().")
        return _picked(_as_matrix(X.X), names, columns)
    return Table(_as_matrix(X))


def _as_matrix(X: Any) -> Any:
    if type(X) is np.ndarray and X.ndim == 2:  # the usual case, where microseconds count
        return real_array(X, "X")
    if getattr(getattr(X, "dtype", None), "name", None) == "category":
        raise ValueError("X holds categories, not numbers. Encode it as numbers.")
    X = _loaded(X, lazy=True)
    if is_on_disk(X) and len(X.shape) == 2:
        return opened(X)
    if not (is_dask(X) or is_sparse(X)):
        X = real_array(X, "X")
    if len(X.shape) == 1:
        X = X.reshape(-1, 1) if is_sparse(X) else X[:, None]
    require_matrix(X.shape)
    return row_chunked(X) if is_dask(X) else X


def _picked(values: Any, names: Names, columns: Names | None) -> Table:
    chosen = chosen_columns(names, columns, "X")
    if chosen is None:
        return Table(values, names)
    if isinstance(values, OnDisk):
        return Table(OnDisk(values.array, chosen), columns)
    return Table((values.tocsr() if is_sparse(values) else values)[:, chosen], columns)


def _loaded(value: Any, lazy: bool) -> Any:
    """A Dask Series as a Dask array if it may stay `lazy`, and otherwise as a pandas Series."""
    if value is not None and type(value) is not np.ndarray and is_dask_series(value):
        return value.to_dask_array(lengths=True) if lazy else value.compute()
    return value


def _per_row(value: Any, name: str, lazy: bool, columns: Names | None = None) -> Table:
    if type(value) is np.ndarray:
        return Table(real_array(value, name))
    value = unwrapped(value)
    if lazy and is_dask(value):
        return Table(row_chunked(value))
    if is_frame(value):
        table = read_frame(value, name, columns)
        return table._replace(values=real_array(table.values, name))
    return Table(real_array(value, name))


def _near_one(weights: Any) -> tuple[Any, float]:
    """Divide weights by a power of two, which is exact, to keep their products in range."""
    if weights is None or is_dask(weights) or weights.ndim != 1:
        return weights, 1.0
    weights = as_weights(weights)
    exponent = int(np.frexp(weights.max(initial=0.0))[1]) - 1
    return (weights, 1.0) if abs(exponent) < 10 else (np.ldexp(weights, -exponent), 2.0**exponent)


def _source(features: Table, y: Any, weights: Any) -> Source:
    X, names, rounding = features
    if is_dask(X):
        return DaskRows(X, y, weights, names)
    mapped = is_mapped(X)
    if isinstance(X, OnDisk) or (mapped and not is_readable(X)):
        return Chunked(X, y, weights, names)
    precision = rounding_of(X.dtype) if rounding is None else rounding
    return InMemory(as_block(X, y, weights, names), precision, mapped)
