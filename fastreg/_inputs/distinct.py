"""The distinct labels of one column, and a code for each row that says which is its own.

This can take longer than all the fits of a panel, so each library's column goes its quickest way.
"""

import sys
from itertools import count
from typing import Any

import numpy as np

from fastreg._data.kinds import library_of
from fastreg._kernels.jit.aligned import round_up
from fastreg._kernels.levels import recode
from fastreg._kernels.many.ordering import number_distinct, split_text
from fastreg._types import Array, frozen

MISSING = -1  # the code of a row with no label
LONGEST_TEXT = 64  # bytes, past which a copy at a fixed width would be too large
SAMPLE = 500  # labels, which show whether equal ones are one object
ALL_ROWS = np.empty(0, np.intp)  # how a kernel is told to take every row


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
    if keys.itemsize % 8:
        padded = round_up(keys.itemsize, 8)
        keys = keys.astype({"S": f"S{padded}", "U": f"U{padded // 4}"}.get(kind, np.int64))
    words = np.ascontiguousarray(keys).view(np.uint64).reshape(len(keys), keys.itemsize // 8)
    codes = np.empty(len(keys), np.int32)
    firsts = np.empty(len(keys), np.intp)
    return firsts[: number_distinct(frozen(words), codes, firsts)], codes


def _of_array(column: Array) -> tuple[Array, Array]:
    if column.dtype.kind not in "OTV":
        firsts, codes = by_bytes(column)
        values = column[firsts]
        return _without_missing(values, codes, values == values)
    # Equal labels are mostly one object, so addresses leave few for Python to compare.
    column = column.astype(object, copy=False)
    sample = column[:: len(column) // SAMPLE + 1].tolist()
    if len(set(map(id, sample))) == len(sample) > len(set(sample)):  # but not in this column
        items = column.tolist()
        if (text := _as_bytes(items)) is None:
            return of_objects(items)
        firsts, codes = by_bytes(text)
        return column[firsts], codes
    firsts, codes = by_bytes(np.frombuffer(column.tobytes(), np.uintp))
    values, table = of_objects(column[firsts].tolist())
    return values, codes if len(values) == len(table) else recoded(codes, table)


def _as_bytes(items: list[Any]) -> Array | None:
    """Short text at a fixed width, or None. This takes a fifth of the time of a dict."""
    try:
        joined = np.frombuffer(("\0".join(items) + "\0").encode(), np.uint8)
    except (TypeError, UnicodeError):
        return None
    ends = np.flatnonzero(joined == 0)
    width = round_up(int(np.diff(ends, prepend=-1).max()), 8)
    if len(ends) != len(items) or width > LONGEST_TEXT:
        return None
    rows = np.zeros((len(items), width), np.uint8)
    split_text(joined, rows)
    return rows.view(f"S{width}")[:, 0]


def of_objects(items: list[Any]) -> tuple[Array, Array]:
    code_of = dict(zip(dict.fromkeys(items), count()))
    is_kept = [type(item) is str or is_present(item) for item in code_of]
    return _without_missing(
        np.fromiter(code_of, object, len(code_of)),
        np.fromiter(map(code_of.__getitem__, items), np.int32, len(items)),
        np.array(is_kept, bool),
    )


def recoded(codes: Array, table: Any, rows: Array | None = None, out: Array | None = None) -> Array:
    """`table[codes[rows]]` as int32, in which a missing code stays so."""
    out = np.empty(len(codes if rows is None else rows), np.int32) if out is None else out
    table = np.append(table, MISSING).astype(np.int32)
    recode(frozen(codes), ALL_ROWS if rows is None else rows, table, out)
    return out


def is_present(item: Any) -> bool:
    not_available = getattr(sys.modules.get("pandas"), "NA", None)
    return item is not None and item is not not_available and bool(item == item)


def _of_polars(column: Any) -> tuple[Array, Array]:
    """By Polars' hash of each label, unless two labels share one."""
    firsts, codes = by_bytes(column.hash().to_numpy())
    values = column.gather(firsts)
    if not values.gather(codes).eq_missing(column).all():
        return _of_array(np.fromiter(column, object, len(column)))
    codes = _without_missing(firsts, codes, values.is_not_null().to_numpy())[1]
    values = values.drop_nulls()
    has_zone = getattr(values.dtype, "time_zone", None)  # which an array of NumPy would lose
    return np.fromiter(values, object) if has_zone else values.to_numpy(), codes


def _of_arrow(column: Any) -> tuple[Array, Array]:
    encoded = column.dictionary_encode()
    encoded = encoded.combine_chunks() if hasattr(encoded, "chunks") else encoded
    places = encoded.indices.cast("int64").fill_null(MISSING).to_numpy()
    used, codes = _of_array(places)  # a dictionary that came with the column may hold others
    used, codes = _without_missing(used, codes, used != MISSING)
    values = encoded.dictionary.take(used).to_numpy(zero_copy_only=False)
    return _without_missing(values, codes, values == values)


def _without_missing(values: Array, codes: Array, is_kept: Array) -> tuple[Array, Array]:
    if is_kept.all():
        return values, codes
    new_codes = np.where(is_kept, np.cumsum(is_kept) - 1, MISSING)
    return values[is_kept], recoded(codes, new_codes)
