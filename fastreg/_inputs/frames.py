"""Read data frames: those of pandas directly, and all others through narwhals."""

import math
import sys
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import real_array, rounding_of
from fastreg._data.kinds import is_pandas, library_of, unwrapped
from fastreg._inputs.categories import Category, as_category, is_declared
from fastreg._inputs.labels import as_names, positions
from fastreg._runtime import memory
from fastreg._types import Array, Names

# Which columns to read as categories: those with these names, or else all of a category type.
Labelled = Collection[Any]
DECLARED: Labelled = (object(),)

SMALL_FRAME = (
    50_000  # values, up to which a frame's own library is the quickest to join its columns
)


class Table(NamedTuple):
    """Values with a row for each observation, and what else is known of their columns."""

    values: Any  # an array, a sparse matrix, or an array that is read in chunks
    names: Names | None = None
    rounding: Array | None = None  # the precision of each column, where the dtype may not tell
    categories: dict[Any, Category] | None = None  # these columns have names, but no values

    @property
    def precision(self) -> float | Array:
        return rounding_of(self.values.dtype) if self.rounding is None else self.rounding

    @property
    def numeric_names(self) -> Names | None:
        if not (self.categories and self.names):
            return self.names
        return tuple(name for name in self.names if name not in self.categories)


def read_frame(
    frame: Any, name: str, columns: Sequence[Any] | None = None, labelled: Labelled = ()
) -> Table:
    """All the columns of a frame, or else `columns` in their order. A missing value becomes NaN."""
    frame = unwrapped(frame)
    return (_read_pandas if is_pandas(frame) else _read_other)(frame, name, columns, labelled)


def plain_numbers(frame: Any) -> Array | None:
    """The values of a frame of pandas or Polars, if one array of its own making loses nothing.

    That is so for one type of number, or for integers beside float64. This takes microseconds.
    """
    if library_of(frame) == "polars":
        kinds = {type(dtype).__name__ for dtype in frame.dtypes}
    else:  # `dtypes` takes as long as a small fit, so pandas' blocks are asked while it has them
        blocks = getattr(getattr(frame, "_mgr", None), "blocks", ())
        kinds = {type(block.dtype).__name__ for block in blocks}
    is_plain = kinds <= _PLAIN_TYPES or (len(kinds) == 1 and kinds <= _PLAIN_ALONE)
    is_cheap = len(kinds) == 1 or math.prod(frame.shape) <= SMALL_FRAME
    return frame.to_numpy() if kinds and is_plain and is_cheap else None


def _type_names(names: str) -> set[str]:
    """As Polars and NumPy name their classes. pandas' nullable types end in "Dtype" instead."""
    return {name + ending for name in names.split() for ending in ("", "DType")}


_PLAIN_TYPES = _type_names("Float64 Int64 Int32 Int16 Int8 UInt32 UInt16 UInt8")
_PLAIN_ALONE = _type_names("Float32 UInt64") | {"BoolDType"}


def chosen_columns(names: Names, columns: Sequence[Any] | None, name: str) -> list[int] | None:
    """The positions of `columns`, or None if there is nothing to choose or reorder."""
    if columns is None or tuple(columns) == names:
        return None
    return positions(columns, names, f"{name} lacks columns that the model was fitted on")


def _is_labelled(name: Any, column: Any, labelled: Labelled) -> bool:
    return is_declared(column) if labelled is DECLARED else name in labelled


def _read_pandas(frame: Any, name: str, columns: Sequence[Any] | None, labelled: Labelled) -> Table:
    import pandas as pd

    names = as_names(frame.columns, name)
    if (chosen := chosen_columns(names, columns, name)) is not None:
        frame = frame.iloc[:, chosen]
        names = tuple(names[at] for at in chosen)
    if (labelled is DECLARED or not labelled) and (values := plain_numbers(frame)) is not None:
        return Table(values, names)
    items = dict(zip(names, (column for _, column in frame.items()), strict=True))
    categories = {n: as_category(c) for n, c in items.items() if _is_labelled(n, c, labelled)}
    numeric = [column for own, column in items.items() if own not in categories]
    if any(isinstance(column.dtype, pd.SparseDtype) for column in numeric):
        values, rounding = _read_sparse(numeric, name)
    else:
        numbers = (_pandas_numbers(column, name) for column in numeric)
        values, rounding = _side_by_side(numbers, (len(frame), len(numeric)), name)
    return Table(values, names, rounding, categories)


def _pandas_numbers(column: Any, name: str) -> Array:
    import pandas as pd

    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubO":
        return _as_numbers(column, name)
    if not (pd.api.types.is_numeric_dtype(dtype) or dtype.kind == "b") or dtype.kind == "c":
        raise _not_numbers(column, name)
    stored = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", None))
    return np.asarray(column.to_numpy(stored if dtype.kind == "f" else float, na_value=np.nan))


def _read_sparse(columns: list[Any], name: str) -> tuple[Any, Array]:
    """Some of them sparse, as CSC unless most values are stored anyway; and their precision."""
    from scipy.sparse import csc_array

    rows, values = zip(*(_stored_part(column, name) for column in columns), strict=True)
    shape = len(columns[0]), len(columns)
    pointers = np.cumsum([0, *map(len, rows)])
    pointers = pointers.astype(np.int32) if pointers[-1] < 2**31 else pointers
    data = np.concatenate(values, dtype=float)
    matrix = csc_array((data, np.concatenate(rows, dtype=pointers.dtype), pointers), shape)
    mostly_stored = 2 * len(data) > math.prod(shape)
    rounding = np.array([rounding_of(part.dtype) for part in values])
    return matrix.toarray() if mostly_stored else matrix, rounding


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


def _read_other(frame: Any, name: str, columns: Sequence[Any] | None, labelled: Labelled) -> Table:
    import narwhals as nw

    table = through_narwhals(frame, name)
    names = tuple(table.columns)
    if (chosen := chosen_columns(names, columns, name)) is not None:
        names = tuple(names[at] for at in chosen)
        if not chosen:
            return Table(np.empty((len(table), 0)), names)
        table = table[:, chosen]
    kinds = set(table.schema.values())
    plain = {nw.Float64(), nw.Float32(), nw.Int64(), nw.Int32(), nw.Int8()}
    if len(kinds) == 1 and kinds <= plain and (labelled is DECLARED or not labelled):
        return Table(table.to_numpy(), names)
    natives = {column.name: column.to_native() for column in table.iter_columns()}
    categories = {n: as_category(c) for n, c in natives.items() if _is_labelled(n, c, labelled)}
    numbers = (_narwhals_numbers(c, name) for c in table.iter_columns() if c.name not in categories)
    values, rounding = _side_by_side(numbers, (len(table), len(names) - len(categories)), name)
    return Table(values, names, rounding, categories)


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
    elif dtype.is_float() and column.null_count():  # Polars' own conversion is eight times slower
        column = column.fill_null(np.nan)
    # A cast would refuse the integers of Arrow beyond 2**53, such as times in nanoseconds.
    return _as_numbers(column, name)


def _as_numbers(column: Any, name: str) -> Array:
    values = column.to_numpy()
    if values.dtype == object and any(issubclass(kind, str) for kind in set(map(type, values))):
        raise _not_numbers(column, name)
    return real_array(values, f"Column {column.name!r} of {name}")


def _not_numbers(column: Any, name: str) -> ValueError:
    kind = str(column.dtype).lower()
    is_text = kind == "object" or "str" in kind.replace("struct", "")
    way_out = "Encode it as numbers, or drop it."
    if name == "X" and is_text:
        way_out = (
            'If it names categories, declare that: with .astype("category") in pandas, or '
            ".cast(pl.Categorical) in Polars. If it is meant to hold numbers, convert it."
        )
    elif name == "X" and kind.startswith(("categor", "enum")):
        way_out = (
            "Only fit, path, cv, summary and Moments take categories, and a model needs each "
            "column as it was fitted. Encode it as numbers."
        )
    found = "text" if is_text else column.dtype
    return ValueError(f"Column {column.name!r} of {name} holds {found}, not numbers. {way_out}")


def _side_by_side(
    columns: Iterable[Array], shape: tuple[int, int], name: str
) -> tuple[Array, Array]:
    """As one float64 array, with the precision of each."""
    way_out = "Pass a SciPy matrix if it is sparse, or else chunks to fastreg.Moments."
    memory.require(shape[0] * shape[1], f"A float64 copy of {name}", way_out)
    values = np.empty(shape, order="F")
    rounding = np.empty(shape[1])
    for at, numbers in enumerate(columns):
        values[:, at] = numbers
        rounding[at] = rounding_of(numbers.dtype)
    return values, rounding
