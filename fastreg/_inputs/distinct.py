"""The distinct labels of one column, and a code for each row that says which is its own.

This can take longer than all the fits of a panel, so each library's column goes its quickest way.
"""

import sys
from typing import Any

import numpy as np

from fastreg._data.kinds import library_of
from fastreg._kernels.many.ordering import number_distinct
from fastreg._types import Array, frozen

MISSING = -1  # the code of a row with no label


def distinct(column: Any) -> tuple[Array, Array]:
    """The labels in any order, with no missing one among them, and the codes."""
    library = library_of(column)
    if library == "pandas" and not isinstance(column.dtype, np.dtype):
        codes, values = column.factorize()
        return np.asarray(values), codes
    if library == "pyarrow":
        return _of_arrow(column)
    if library == "polars" and not (column.dtype.is_float() or column.dtype.is_object()):
        return _of_polars(column)
    return _of_array(np.asarray(column))


def by_bytes(column: Array) -> tuple[Array, Array]:
    """A row of each distinct item, and the codes, for a dtype whose width is fixed."""
    kind = column.dtype.kind
    keys = column.astype(float) + 0.0 if kind == "f" else column  # which turns -0.0 into 0.0
    if keys.itemsize % 4:
        keys = keys.astype(f"S{keys.itemsize // 4 * 4 + 4}" if kind == "S" else np.int32)
    words = np.ascontiguousarray(keys).view(np.uint32).reshape(len(keys), keys.itemsize // 4)
    codes = np.empty(len(keys), np.intp)
    firsts = np.empty(len(keys), np.intp)
    count = number_distinct(frozen(words), len(keys).bit_length() + 1, codes, firsts)
    return firsts[:count], codes


def _of_array(column: Array) -> tuple[Array, Array]:
    if column.dtype.kind not in "OTV":
        firsts, codes = by_bytes(column)
        values = column[firsts]
        return without_missing(values, codes, values == values)
    # Equal labels are mostly one object, so addresses leave few for Python to compare.
    column = column.astype(object, copy=False)
    firsts, codes = by_bytes(np.frombuffer(column.tobytes(), np.uintp))
    items = column[firsts].tolist()
    code_of: dict[Any, int] = {}
    merged = np.array([code_of.setdefault(item, len(code_of)) for item in items], np.intp)
    values = np.fromiter(code_of, object, len(code_of))
    codes = codes if len(values) == len(items) else merged.take(codes)
    if set(map(type, code_of)) == {str}:
        return values, codes
    return without_missing(values, codes, np.fromiter(map(is_present, code_of), bool))


def is_present(item: Any) -> bool:
    not_available = getattr(sys.modules.get("pandas"), "NA", None)
    return item is not None and item is not not_available and bool(item == item)


def _of_polars(column: Any) -> tuple[Array, Array]:
    """By Polars' hash of each label, unless two labels share one."""
    firsts, codes = by_bytes(column.hash().to_numpy())
    values = column.gather(firsts)
    if not values.gather(codes).eq_missing(column).all():
        return _of_array(np.fromiter(column, object, len(column)))
    codes = without_missing(firsts, codes, values.is_not_null().to_numpy())[1]
    values = values.drop_nulls()
    has_zone = getattr(values.dtype, "time_zone", None)  # which an array of NumPy would lose
    return np.fromiter(values, object) if has_zone else values.to_numpy(), codes


def _of_arrow(column: Any) -> tuple[Array, Array]:
    encoded = column.dictionary_encode()
    encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
    places = encoded.indices.cast("int64").fill_null(MISSING).to_numpy()
    used, codes = _of_array(places)  # a dictionary that came with the column may hold others
    used, codes = without_missing(used, codes, used != MISSING)
    values = encoded.dictionary.take(used).to_numpy(zero_copy_only=False)
    return without_missing(values, codes, values == values)


def without_missing(values: Array, codes: Array, is_kept: Array) -> tuple[Array, Array]:
    if is_kept.all():
        return values, codes
    new_codes = np.where(is_kept, np.cumsum(is_kept) - 1, MISSING)
    return values[is_kept], np.append(new_codes, MISSING).take(codes)
