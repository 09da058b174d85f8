"""Read data frames: those of pandas directly, and all others through narwhals."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import real_array, rounding_of
from fastreg._data.kinds import is_pandas, unwrapped
from fastreg._inputs.labels import as_names, positions
from fastreg._runtime import memory
from fastreg._types import Array, Names

SMALL_FRAME = 5000  # values


class Table(NamedTuple):
    """Values with a row for each observation, and what else is known of their columns."""

    values: Any  # an array, a sparse matrix, or an array that is read in chunks
    names: Names | None = None
    rounding: Array | None = None  # the precision of each column, where the dtype may not tell


def read_frame(frame: Any, name: str, columns: Sequence[Any] | None = None) -> Table:
    """All the columns of a frame, or else `columns` in their order. A missing value becomes NaN."""
    frame = unwrapped(frame)
    return (_read_pandas if is_pandas(frame) else _read_other)(frame, name, columns)


def chosen_columns(names: Names, columns: Sequence[Any] | None, name: str) -> list[int] | None:
    """The positions of `columns`, or None if there is nothing to choose or reorder."""
    if columns is None or tuple(columns) == names:
        return None
    return positions(columns, names, f"{name} lacks columns that the model was fitted on")


def _read_pandas(frame: Any, name: str, columns: Sequence[Any] | None) -> Table:
    import pandas as pd

    names = as_names(frame.columns, name)
    if (chosen := chosen_columns(names, columns, name)) is not None:
        frame = frame.iloc[:, chosen]
        names = tuple(names[at] for at in chosen)
    if (values := _own_array(frame)) is not None:
        return Table(values, names)
    dtypes = frame.dtypes.tolist()
    if any(isinstance(dtype, pd.SparseDtype) for dtype in dtypes):
        return _read_sparse(frame, name, names)
    if len(set(dtypes)) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "fiub":
        return Table(frame.to_numpy(), names)
    return _side_by_side(
        (_pandas_numbers(c, name) for _, c in frame.items()), frame.shape, name, names
    )


def _own_array(frame: Any) -> Array | None:
    """The values of a small frame that is one array of numbers. Its dtypes take longer to list."""
    n, p = frame.shape
    if not 0 < n * p <= SMALL_FRAME:
        return None
    values = frame.to_numpy()
    is_view = values.dtype.kind in "fiub" and np.may_share_memory(values, frame.to_numpy())
    return values if is_view else None


def _pandas_numbers(column: Any, name: str) -> Array:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubO":
        return real_array(column.to_numpy(), f"Column {column.name!r} of {name}")
    if not (pd.api.types.is_numeric_dtype(dtype) or dtype.kind == "b") or dtype.kind == "c":
        raise _not_numbers(column, name)
    stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", None))
    return np.asarray(column.to_numpy(stored if dtype.kind == "f" else float, na_value=np.nan))


def _read_sparse(frame: Any, name: str, names: Names) -> Table:
    """A frame with sparse columns, as CSC unless most of its values are stored anyway."""
    from scipy.sparse import csc_array

    rows, values = zip(*(_stored_part(column, name) for _, column in frame.items()), strict=True)
    pointers = np.cumsum([0, *map(len, rows)])
    pointers = pointers.astype(np.int32) if pointers[-1] < 2**31 else pointers
    data = np.concatenate(values, dtype=float)
    matrix = csc_array((data, np.concatenate(rows, dtype=pointers.dtype), pointers), frame.shape)
    mostly_stored = 2 * len(data) > frame.size
    rounding = np.array([rounding_of(part.dtype) for part in values])
    return Table(matrix.toarray() if mostly_stored else matrix, names, rounding)


def _stored_part(column: Any, name: str) -> tuple[Array, Array]:
    """The rows in which a column may not be zero, and its values there."""
    import pandas as pd

    array = column.array
    dtype = column.dtype
    sparse = isinstance(dtype, pd.SparseDtype) and dtype.subtype.kind in "fiub"
    if sparse and pd.notna(dtype.fill_value) and dtype.fill_value == 0:
        return array.sp_index.indices, array.sp_values
    numbers = _pandas_numbers(column, name)
    rows = np.flatnonzero(numbers)
    return rows, numbers[rows]


def _read_other(frame: Any, name: str, columns: Sequence[Any] | None) -> Table:
    import narwhals as nw

    table = through_narwhals(frame, name)
    names = tuple(table.columns)
    if (chosen := chosen_columns(names, columns, name)) is not None:
        names = tuple(names[at] for at in chosen)
        if not chosen:
            return Table(np.empty((len(table), 0)), names)
        table = table[:, chosen]
    kinds = set(table.schema.values())
    if len(kinds) == 1 and kinds <= {nw.Float64(), nw.Float32(), nw.Int64(), nw.Int32(), nw.Int8()}:
        return Table(table.to_numpy(), names)
    numbers = (_narwhals_numbers(column, name) for column in table.iter_columns())
    return _side_by_side(numbers, table.shape, name, names)


def through_narwhals(frame: Any, name: str) -> Any:
    import narwhals as nw

    kind = type(frame).__name__
    if hasattr(frame, "to_dask_array"):
        way_out = "Call .compute() on it, or .to_dask_array(lengths=True) to fit it in chunks."
        raise ValueError(f"{name} is a lazy frame of Dask. {way_out}")
    if kind == "RecordBatch":  # narwhals knows only the tables of Arrow
        frame = sys.modules["pyarrow"].table(frame)
    try:
        table = nw.from_native(frame)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"{name} has repeated names among its columns. Rename them.") from error
    except (TypeError, nw.exceptions.NarwhalsError) as error:
        raise ValueError(
            f"{name} is a {kind}, which fastreg cannot read. Pass an array or a pandas frame."
        ) from error
    if isinstance(table, nw.DataFrame):
        return table
    way_out = "Call .collect() on it, or its own library's way to load it."
    raise ValueError(f"{name} is a lazy frame, of type {kind}. {way_out}")


def _narwhals_numbers(column: Any, name: str) -> Array:
    import narwhals as nw

    dtype = column.dtype
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        column = column.cast(nw.Float64)
    elif not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
        raise _not_numbers(column, name)
    # A cast would refuse the integers of Arrow beyond 2**53, such as times in nanoseconds.
    return real_array(column.to_numpy(), f"Column {column.name!r} of {name}")


def _not_numbers(column: Any, name: str) -> ValueError:
    return ValueError(
        f"Column {column.name!r} of {name} holds {column.dtype}, not numbers. "
        "Encode it as numbers, or drop it."
    )


def _side_by_side(
    columns: Iterable[Array], shape: tuple[int, int], name: str, names: Names
) -> Table:
    way_out = "Pass a SciPy matrix if it is sparse, or else chunks to fastreg.Moments."
    memory.require(shape[0] * shape[1], f"A float64 copy of {name}", way_out)
    values = np.empty(shape, order="F")
    rounding = np.empty(shape[1])
    for at, numbers in enumerate(columns):
        values[:, at] = numbers
        rounding[at] = rounding_of(numbers.dtype)
    return Table(values, names, rounding)
