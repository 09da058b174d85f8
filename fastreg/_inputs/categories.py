"""Category columns: their levels, the names of their dummies, and the matrix that they make."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.block import DROP_OR_IMPUTE
from fastreg._data.dense import Dense
from fastreg._data.kinds import is_sparse, library_of
from fastreg._data.mixed import Mixed
from fastreg._inputs.distinct import ALL_ROWS, MISSING, distinct, of_objects, recoded
from fastreg._inputs.labels import as_names
from fastreg._kernels import levels as kernels
from fastreg._types import Array, Levels, Names, frozen


class Category(NamedTuple):
    """A column of labels. Its levels are in their declared order, and need not all occur."""

    levels: Array
    codes: Array  # each row's level, or `MISSING`

    @property
    def gaps(self) -> Array:
        return np.asarray(self.codes == MISSING)

    @property
    def has_gaps(self) -> bool:
        return bool(self.codes.min(initial=0) < 0)

    def require_whole(self, name: str) -> None:
        if self.has_gaps:
            row = self.gaps.argmax()
            raise ValueError(f"{name} has a missing value, first in row {row}. {DROP_OR_IMPUTE}")

    def on_rows(self, rows: Array | None) -> "Category":
        """These rows, or all, with only the levels that occur. None of them may be missing."""
        occurs = self.members(rows) >= 0
        if rows is None and occurs.all():
            return self
        return Category(self.levels[occurs], recoded(self.codes, np.cumsum(occurs) - 1, rows))

    def members(self, rows: Array | None = None) -> Array:
        """A row of each level, or a negative number if it has none."""
        members = np.full(len(self.levels) + 1, MISSING)
        if rows is None or len(rows):
            kernels.find_members(frozen(self.codes), ALL_ROWS if rows is None else rows, members)
        return members[:-1]


def is_declared(column: Any) -> bool:
    """Whether a column of pandas, Polars or Arrow has a category type."""
    if library_of(column) == "pyarrow":
        return hasattr(getattr(column, "type", None), "index_type")
    if hasattr(getattr(getattr(column, "dtype", None), "pyarrow_dtype", None), "index_type"):
        return True
    kind = type(getattr(column, "dtype", None)).__name__
    return kind in ("CategoricalDtype", "Categorical", "Enum")


def as_category(column: Any) -> Category:
    """Any column of labels. Without a declared type, its levels come in no special order."""
    library = library_of(column)
    if not is_declared(column):
        return Category(*distinct(column))
    if library == "pandas":
        array = getattr(column, "array", column)
        if not hasattr(array, "categories"):
            return _of_arrow(array.__arrow_array__())
        return Category(array.categories.to_numpy(object), array.codes)
    return _of_arrow(column) if library == "pyarrow" else _of_polars(column)


def _of_polars(column: Any) -> Category:
    physical = column.to_physical()
    codes = (physical.cast(int).fill_null(MISSING) if column.has_nulls() else physical).to_numpy()
    if type(column.dtype).__name__ == "Enum":
        return Category(column.dtype.categories.to_numpy(), codes)
    # A Categorical declares no order, and may share its numbers with other columns.
    numbered = Category(np.empty(int(codes.max(initial=0)) + 1), codes)
    members = numbered.members()
    used = np.flatnonzero(members >= 0)
    levels = column.gather(members[used]).to_list()
    order = sorted(range(len(levels)), key=levels.__getitem__)
    place = np.full(len(members), MISSING)
    place[used[order]] = np.arange(len(order))
    return Category(np.array(levels, object)[order], recoded(codes, place))


def _of_arrow(column: Any) -> Category:
    whole = column.combine_chunks() if hasattr(column, "chunks") else column
    codes = whole.indices.cast("int64").fill_null(MISSING).to_numpy()
    # A dictionary may hold a missing value, or the same one twice.
    levels, places = of_objects(whole.dictionary.to_pylist())
    return Category(levels, recoded(codes, places))


def dummy_name(column: Any, level: Any) -> str:
    return f"{column}[{level}]"


def dummy_names(levels: Levels | None) -> dict[str, Any]:
    """The category column that each dummy belongs to."""
    return {dummy_name(name, level): name for name, own in (levels or {}).items() for level in own}


def frame_columns(names: Names | None, levels: Levels | None) -> Names | None:
    """The columns that a frame needs, to give the features with these names."""
    if not (levels and names is not None):
        return names
    owner = dummy_names(levels)
    return tuple(dict.fromkeys([*(owner.get(name, name) for name in names), *levels]))


def feature_names_of(columns: Names, levels: Levels, references: Sequence[Any] = ()) -> Names:
    """A category column gives way to its dummies, less the first if it is in `references`."""
    names = []
    for column in columns:
        if column in levels:
            names += [dummy_name(column, level) for level in levels[column][column in references :]]
        else:
            names.append(column)
    way_out = "Rename the columns or levels, which give the same name to two features."
    return as_names(names, "X", way_out)


def _as_objects(levels: Array) -> list[Any]:
    """NumPy would turn times in nanoseconds into integers."""
    kind = levels.dtype.kind
    return list((levels.astype(f"{kind}8[us]") if kind in "mM" else levels).tolist())


def as_known_levels(category: Category, known: tuple[Any, ...], column: Any) -> Category:
    """In terms of the levels of a fit. They are matched by value, or else by their text."""
    place = {str(level): at for at, level in enumerate(known)}
    place |= {level: at for at, level in enumerate(known)}
    levels = _as_objects(category.levels)
    places = [place.get(level, place.get(str(level), len(known))) for level in levels]
    codes = recoded(category.codes, places)
    if (is_unseen := codes == len(known)).any():
        unseen = category.levels[np.unique(category.codes[is_unseen])[:10]].tolist()
        raise ValueError(
            f"Column {column!r} of X has levels that the model was not fitted on: {unseen}. "
            "Drop those rows, or give them a known level."
        )
    return Category(np.fromiter(known, object, len(known)), codes)


def encode(
    numbers: Any, columns: Names, categories: dict[Any, Category], names: Names
) -> tuple[Any, Array]:
    """The matrix of the features in `names`, and the places of the numeric columns in it.

    `columns` names those and the categories, in the order of the features. A level without a
    feature, such as a reference, has no dummy.
    """
    place = {name: at for at, name in enumerate(names)}
    numeric = np.array([place[name] for name in columns if name not in categories], np.intp)
    codes = np.empty((len(categories), numbers.shape[0]), np.int32)
    spans: list[slice] = []
    for name, category in categories.items():
        places = [place.get(dummy_name(name, level), MISSING) for level in category.levels.tolist()]
        if max(places, default=MISSING) >= 0:
            recoded(category.codes, places, out=codes[len(spans)])
            spans.append(slice(min(at for at in places if at >= 0), max(places) + 1))
    if not spans:
        return numbers, numeric
    codes = codes[: len(spans)]
    if not is_sparse(numbers):
        return Mixed(Dense(numbers), numeric, codes, spans, len(names)), numeric
    # Sparse numbers stay sparse, and the dummies join them.
    dummies = Mixed.of_dummies(codes, spans, len(names)).as_sparse().matrix
    rows = numbers.tocsr()
    return dummies + type(dummies)(
        (rows.data, numeric[rows.indices], rows.indptr), dummies.shape
    ), numeric


def merged_order(ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> tuple[Any, ...]:
    """The declared levels of two chunks. New ones go last, unless both chunks sort theirs."""
    if set(ours) <= set(theirs) and len(ours) < len(theirs):
        return theirs
    both = tuple(dict.fromkeys(ours + theirs))
    try:
        are_sorted = all(list(levels) == sorted(levels) for levels in (ours, theirs))
        return tuple(sorted(both)) if are_sorted else both
    except TypeError:  # levels of mixed types have no order
        return both
