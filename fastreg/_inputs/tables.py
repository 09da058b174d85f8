"""Read one argument that has a value for each row, whatever kind of object it is."""

from typing import Any

import numpy as np

from fastreg._data.convert import compressed, has_many_targets, real_array, require_matrix
from fastreg._data.dask_rows import row_chunked
from fastreg._data.kinds import (
    is_anndata,
    is_dask,
    is_dask_series,
    is_frame,
    is_model_matrix,
    is_on_disk,
    is_series,
    is_sparse,
    library_of,
    unwrapped,
)
from fastreg._data.on_disk import LazyRows, opened
from fastreg._inputs.categories import as_category, frame_columns, is_declared
from fastreg._inputs.frames import DECLARED, Labelled, Table, chosen_columns, read_frame
from fastreg._inputs.labels import Layout, as_names, require_name_per_column
from fastreg._inputs.missing import unmasked
from fastreg._types import Array, Names

UNNAMED = "x0"  # a Series of categories that has no name, whose dummies need one


def read_for_model(X: Any, like: Layout | None, feature_names: Any = None) -> Table:
    """X with its category columns: those that are declared, or those of the model `like`."""
    if like is None or (like.p == 0 and not like.levels):
        columns = like.feature_names if like else None
        return read_features(X, columns, feature_names, DECLARED)
    if like.levels and _has_column(X, like.levels):
        columns = frame_columns(like.feature_names, like.levels)
        return read_features(X, columns, feature_names, like.levels)
    return read_features(X, like.feature_names, feature_names)


def _has_column(X: Any, names: Labelled) -> bool:
    """Whether X may hold the categories themselves, and not their dummies."""
    X = unwrapped(X)
    if not is_frame(X):
        return is_series(X) and (UNNAMED if X.name in (None, "") else X.name) in names
    columns = set(getattr(X, "column_names", X.columns))
    return any(name in columns for name in names) or not any("[" in str(c) for c in columns)


def read_features(
    X: Any, columns: Names | None = None, feature_names: Any = None, labelled: Labelled = ()
) -> Table:
    """X with two axes. If it names its columns, `columns` picks them."""
    table = Table(_as_matrix(X)) if type(X) is np.ndarray else _read_features(X, columns, labelled)
    if feature_names is None:
        return table
    names = as_names(feature_names, "feature_names")
    if table.names is not None and table.names != names:
        raise ValueError("X has column names that differ from feature_names. Leave that out.")
    if table.categories:
        return table
    require_name_per_column(names, table.values.shape[1])
    return _picked(table.values, names, columns)._replace(rounding=table.rounding)


def _read_features(X: Any, columns: Names | None, labelled: Labelled) -> Table:
    # A model matrix of formulaic knows the names of its columns, even if it wraps no frame.
    modelled = X.model_spec.column_names if is_model_matrix(X) else None
    X = unwrapped(X)
    if is_frame(X):
        return read_frame(X, "X", columns, labelled)
    if modelled is not None:
        return _picked(_as_matrix(X), tuple(modelled), columns)
    if labelled and not is_series(X) and is_declared(X):  # as Arrow's column, which has no name
        return lone_category(X, UNNAMED if columns is None else columns[0])
    if is_series(X) and labelled and (labelled is not DECLARED or is_declared(X)):
        return read_frame(
            X.to_frame(UNNAMED if X.name in (None, "") else X.name), "X", columns, labelled
        )
    if is_series(X) or is_dask_series(X):
        values = read_frame(X.to_frame(), "X").values if is_series(X) else _as_matrix(X)
        return Table(values) if X.name in (None, "") else _picked(values, (X.name,), columns)
    if is_anndata(X):
        if X.X is None:
            raise ValueError("X is an AnnData whose .X is None. Pass one of its layers.")
        names = as_names(X.var_names, "The var_names of X", "Call .var_names_make_unique().")
        return _picked(_as_matrix(X.X), names, columns)
    return Table(_as_matrix(X))


def lone_category(labels: Any, name: Any) -> Table:
    return Table(np.empty((len(labels), 0)), (name,), categories={name: as_category(labels)})


def _as_matrix(X: Any) -> Any:
    if type(X) is np.ndarray and X.ndim == 2:  # the usual case, where microseconds count
        return real_array(X, "X")
    if getattr(getattr(X, "dtype", None), "name", None) == "category":
        raise ValueError("X holds categories, not numbers. Pass them as a column of a frame.")
    X = loaded(X, lazy=True)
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
    if isinstance(values, LazyRows):
        return Table(values.take_columns(chosen), columns)
    return Table((values.tocsr() if is_sparse(values) else values)[:, chosen], columns)


def loaded(value: Any, lazy: bool) -> Any:
    """A Dask Series as a Dask array if it may stay `lazy`, and otherwise as a pandas Series."""
    if value is not None and type(value) is not np.ndarray and is_dask_series(value):
        return value.to_dask_array(lengths=True) if lazy else value.compute()
    return value


def read_per_row(value: Any, name: str, lazy: bool, columns: Names | None = None) -> Table:
    if type(value) is np.ndarray:
        return Table(real_array(value, name))
    value = unwrapped(value)
    if lazy and is_dask(value):
        return Table(row_chunked(value))
    if library_of(value) == "polars" and is_series(value) and value.has_nulls():
        return Table(read_frame(value.to_frame(), name).values[:, 0])
    if is_frame(value):
        table = read_frame(value, name, columns)
        return table._replace(values=real_array(table.values, name))
    return Table(real_array(value, name))


def as_offset(given: Any, n: int, drops: bool) -> Array:
    """One number, or one for each row, as float64. It may still have gaps."""
    given = loaded(given, lazy=False)
    given = given.compute() if is_dask(given) else given
    values = read_per_row(unmasked(given) if drops else given, "offset", lazy=False).values
    if values.shape not in ((), (n,), (n, 1)):
        raise ValueError(
            f"offset must have one value for each of the {n} rows, but its shape is {values.shape}."
        )
    return np.asarray(np.broadcast_to(values.ravel(), n), float, order="C")


def read_targets(y: Any, lazy: bool, columns: Names | None) -> Table:
    if is_sparse(y) and has_many_targets(y) and not lazy:
        return Table(compressed(y, "y"))
    return read_per_row(y, "y", lazy, columns)
