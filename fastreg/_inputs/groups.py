"""Labels that put rows into groups: text, numbers or dates, in one column or several."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import require_unmasked
from fastreg._data.kinds import is_frame, is_pandas, unwrapped
from fastreg._kernels.many.ordering import number_distinct, sort_by_code
from fastreg._types import Array, Names, frozen

MISSING = -1  # the code of a row with no label
IN_ORDER = np.empty(0, np.intp)


class Labels(NamedTuple):
    values: Array  # the distinct labels, sorted; tuples if there are several columns
    codes: Array  # each row's place among them
    names: Names  # of the columns


class Sorted(NamedTuple):
    """Rows by group. Within a group they keep their order."""

    order: Array  # the row at each position; empty if they are the same
    bounds: Array  # the first position of each group, and then the end of the last

    @classmethod
    def by(cls, codes: Array, count: int) -> "Sorted":
        bounds = np.zeros(count + 1, np.intp)
        order = np.empty(len(codes), np.intp)
        in_order = sort_by_code(codes, bounds, order)
        return cls(IN_ORDER if in_order else order[: bounds[-1]], bounds)

    @classmethod
    def as_one_group(cls, n: int) -> "Sorted":
        return cls(IN_ORDER, np.array([0, n], np.intp))

    def rows(self, positions: slice) -> Any:
        return self.order[positions] if len(self.order) else positions


def as_labels(given: Any, n: int, name: str) -> Labels:
    columns = _columns(unwrapped(given), n, name)
    if not columns or any(len(column) != n for column in columns):
        found = len(columns[0]) if columns else 0
        raise ValueError(f"{name} must have a label for each of the {n} rows, but it has {found}.")
    parts = [_sorted(*_distinct(column), name) for column in columns]
    names = [getattr(column, "name", None) for column in columns]
    if len(parts) == 1:
        return Labels(*parts[0], (names[0] or "group",))
    return Labels(*_combined(parts), tuple(own or f"group{at}" for at, own in enumerate(names)))


def label_columns(given: Any, name: str) -> dict[str, Any]:
    """The labels by the name that an error should give them, with a list of Series taken apart."""
    if isinstance(given, list | tuple) and given and is_pandas(given[0]):
        return {f"{name}[{at}]": column for at, column in enumerate(given)}
    return {name: given}


def _columns(given: Any, n: int, name: str) -> list[Any]:
    """Each is an array, or a column of pandas or of narwhals."""
    import narwhals as nw

    if is_pandas(given):
        return [column for _, column in given.items()] if is_frame(given) else [given]
    if hasattr(given, "get_level_values"):  # an index of pandas
        return [given.get_level_values(level) for level in range(given.nlevels)]
    if hasattr(given, "factorize"):  # one of its extension arrays
        return [given]
    wrapped = nw.from_native(given, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return list(wrapped.iter_columns()) if isinstance(wrapped, nw.DataFrame) else [wrapped]
    if isinstance(given, str | bytes) or not (
        isinstance(given, Sequence) or hasattr(given, "__array__")
    ):
        raise ValueError(
            f"{name} must hold a label for each row, as a column of a frame does, "
            f"but it is {given if isinstance(given, str) else type(given).__name__!r}."
        )
    return _columns_of_plain(given, n, name)


def _columns_of_plain(given: Any, n: int, name: str) -> list[Any]:
    require_unmasked(given, name)
    if not isinstance(given, Sequence):
        array = np.asarray(given)
        if array.ndim not in (1, 2):
            raise ValueError(f"{name} must have one axis or two, but its shape is {array.shape}.")
        return list(array.T) if array.ndim == 2 else [array]
    if len(given) and (np.ndim(given[0]) or isinstance(given[0], tuple)):
        are_rows = len(given) == n and isinstance(given[0], tuple | list)
        parts = zip(*given, strict=True) if are_rows else given
        return [column for part in parts for column in _columns(unwrapped(part), n, name)]
    return [np.fromiter(given, object, len(given))]  # `asarray` would turn 1 and "1" into one label


def _distinct(column: Any) -> tuple[Array, Array]:
    """The distinct labels in any order, and each row's code."""
    if hasattr(column, "factorize"):
        codes, values = column.factorize()
        return np.asarray(values), codes
    if not isinstance(column, np.ndarray):
        return _distinct_by_narwhals(column)
    values, codes = (_distinct_objects if column.dtype.kind in "OTV" else _distinct_words)(column)
    is_present = np.array(
        [_is_present(v) for v in values] if values.dtype == object else values == values
    )
    if is_present.all():
        return values, codes
    return values[is_present], np.where(is_present, np.cumsum(is_present) - 1, MISSING)[codes]


def _is_present(label: Any) -> bool:
    return not (
        label is None or label is getattr(sys.modules.get("pandas"), "NA", None) or label != label
    )


def _distinct_objects(column: Array) -> tuple[Array, Array]:
    items = column.tolist()
    code_of = {label: code for code, label in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(code_of.__getitem__, items), np.intp, len(items))
    return np.fromiter(code_of, object, len(code_of)), codes


def _distinct_words(column: Array) -> tuple[Array, Array]:
    """For a dtype of a fixed width, whose items are equal if their bytes are."""
    kind = column.dtype.kind
    keys = column.astype(float) + 0.0 if kind == "f" else column  # which turns -0.0 into 0.0
    if keys.itemsize % 4:
        keys = keys.astype(f"S{keys.itemsize // 4 * 4 + 4}" if kind == "S" else np.int32)
    words = np.ascontiguousarray(keys).view(np.uint32).reshape(len(keys), keys.itemsize // 4)
    codes = np.empty(len(keys), np.intp)
    firsts = np.empty(len(keys), np.intp)
    count = number_distinct(frozen(words), len(keys).bit_length() + 1, codes, firsts)
    return column[firsts[:count]], codes


def _distinct_by_narwhals(column: Any) -> tuple[Array, Array]:
    import narwhals as nw

    if column.dtype in (nw.Categorical, nw.Enum):
        column = column.cast(nw.String)
    if column.dtype.is_float() or column.dtype == nw.Object:
        return _distinct(column.to_numpy())
    values = column.drop_nulls().unique()
    codes = column.replace_strict(values.to_list(), list(range(len(values))), return_dtype=nw.Int64)
    return values.to_numpy(), codes.fill_null(MISSING).to_numpy()


def _sorted(values: Array, codes: Array, name: str) -> tuple[Array, Array]:
    try:
        order = np.argsort(values)
    except TypeError as error:
        raise ValueError(f"{name} has labels of types that cannot be sorted: {error}") from error
    place = np.full(len(values) + 1, MISSING)  # the last item serves the missing code
    place[order] = np.arange(len(values))
    return values[order], place.take(codes)


def _combined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The combinations that occur, as tuples, sorted by the first column and then by the next."""
    codes = parts[0][1]
    for values, own in parts[1:]:
        pairs = np.where((codes == MISSING) | (own == MISSING), MISSING, codes * len(values) + own)
        distinct, codes = _sorted(*_distinct_words(pairs), "")
        codes -= distinct[0] == MISSING
    member = np.empty(codes.max() + 2, np.intp)
    member[codes] = np.arange(len(codes))
    columns = [values[own[member[:-1]]] for values, own in parts]
    items = (list(column) if column.dtype.kind in "mM" else column.tolist() for column in columns)
    return np.fromiter(zip(*items, strict=True), object, len(member) - 1), codes


def places_among(known: Array, labels: Labels, name: str) -> Array:
    """Where each row's label is among sorted labels, or `MISSING` if it has none."""
    try:
        places = np.searchsorted(known, labels.values).clip(max=len(known) - 1)
        unknown = labels.values[known[places] != labels.values]
    except TypeError:  # labels of another type are all unknown
        unknown = labels.values
    if len(unknown):
        raise ValueError(f"{name} has labels that were not fitted: {unknown[:10].tolist()}.")
    return np.append(places, MISSING)[labels.codes]
