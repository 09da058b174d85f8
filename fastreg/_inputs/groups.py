"""Labels that put rows into groups: text, numbers or dates, in one column or several."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.convert import require_unmasked
from fastreg._data.kinds import is_frame, is_pandas, library_of, unwrapped
from fastreg._inputs.categories import Category, as_category
from fastreg._inputs.distinct import MISSING, by_bytes, distinct
from fastreg._inputs.frames import through_narwhals
from fastreg._inputs.labels import positions
from fastreg._kernels.many.ordering import sort_by_code
from fastreg._types import Array, Names

MOST_COLUMNS = 100  # of labels; a longer list holds a label for each row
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


def as_labels(given: Any, n: int, name: str, like: Names = ()) -> Labels:
    """Where the columns have the names in `like`, they are taken in that order."""
    columns = _whole_columns(given, n, name)
    names = _names(given, columns)
    if like and set(like) <= set(names):
        columns = [columns[names.index(wanted)] for wanted in like]
    elif len(like) > 1 and is_frame(given):
        positions(like, names, f"{name} lacks columns that the groups were labelled by")
    parts = [_sorted(*distinct(column), name) for column in columns]
    return Labels(*(parts[0] if len(parts) == 1 else _combined(parts)), names)


def read_labels(
    given: Any, n: int, name: str, seen: dict[Any, tuple[Any, Category]] | None = None
) -> dict[Any, Category]:
    """Each column of labels by its own name, or else by `name`. Its levels are not sorted.

    `seen` remembers the columns of earlier calls, since effects are often the clusters too.
    """
    seen = {} if seen is None else seen
    columns = _whole_columns(given, n, name)
    names = _names(given, columns, name)
    for own, column in zip(names, columns, strict=True):
        if own not in seen or not _are_same(seen[own][0], column):
            seen[own] = column, as_category(column)
    return {own: seen[own][1] for own in names}


def _are_same(column: Any, other: Any) -> bool:
    """Whether two columns plainly hold the same labels. Objects are compared by their addresses."""
    if type(column) is not type(other) or getattr(column, "dtype", 0) != getattr(other, "dtype", 0):
        return False
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return np.asarray(column).tobytes() == np.asarray(other).tobytes()
    return bool(getattr(column, "array", column).equals(getattr(other, "array", other)))


def _whole_columns(given: Any, n: int, name: str) -> list[Any]:
    columns = _columns(unwrapped(given), n, name)
    if not columns or any(len(column) != n for column in columns):
        found = next((len(column) for column in columns if len(column) != n), 0)
        raise ValueError(f"{name} must have a label for each of the {n} rows, but it has {found}.")
    return columns


def _names(given: Any, columns: list[Any], unnamed: str = "group") -> Names:
    """Distinct ones, even for the year and the month of one column of dates."""
    own = getattr(given, "column_names", [getattr(column, "name", None) for column in columns])
    names: list[Any] = []
    for at, name in enumerate(own):
        name = f"{unnamed}{at if len(own) > 1 else ''}" if name in (None, "") else name
        while name in names:
            name = f"{name}_"
        names.append(name)
    return tuple(names)


def label_columns(given: Any, name: str) -> dict[str, Any]:
    """The labels by the name that an error should give them, with a list of Series taken apart."""
    if isinstance(given, list | tuple) and any(map(is_pandas, given[:MOST_COLUMNS])):
        return {f"{name}[{at}]": column for at, column in enumerate(given)}
    return {name: given}


def _columns(given: Any, n: int, name: str) -> list[Any]:
    """Each is an array, or a column of pandas, Polars or Arrow."""
    if library_of(given) == "polars" and hasattr(getattr(given, "dtype", None), "fields"):
        given = given.struct.unnest()
    if is_frame(given) and is_pandas(given):
        return [column for _, column in given.items()]
    if is_frame(given):
        return [column.to_native() for column in through_narwhals(given, name).iter_columns()]
    if hasattr(given, "get_level_values"):  # an index of pandas
        return [given.get_level_values(level) for level in range(given.nlevels)]
    if library_of(given) in ("pandas", "polars", "pyarrow") and hasattr(given, "__array__"):
        return [given]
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


def _sorted(values: Array, codes: Array, name: str) -> tuple[Array, Array]:
    try:
        order = _sorting_order(values)
    except TypeError as error:
        raise ValueError(f"{name} has labels of types that cannot be sorted: {error}") from error
    place = np.full(len(values) + 1, MISSING)  # the last item serves the missing code
    place[order] = np.arange(len(values))
    return values[order], place.take(codes)


def _sorting_order(values: Array) -> Array:
    if values.dtype != object:
        return np.argsort(values)
    # Python sorts its own objects in half NumPy's time.
    return np.array(sorted(range(len(values)), key=values.tolist().__getitem__), np.intp)


def _combined(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """The combinations that occur, as tuples, sorted by the first column and then by the next."""
    codes = parts[0][1]
    for values, own in parts[1:]:
        pairs = np.where((codes == MISSING) | (own == MISSING), MISSING, codes * len(values) + own)
        firsts, codes = by_bytes(pairs)
        occurring, codes = _sorted(pairs[firsts], codes, "")
        codes -= occurring[0] == MISSING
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
