"""Labels of rows and columns. Where both sides have them, position alone is never trusted."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from fastreg._data.kinds import is_anndata, is_pandas, unwrapped
from fastreg._types import Levels, Names


@dataclass(frozen=True)
class Layout:
    """The shapes and names of the caller's X and y, which results and options follow."""

    p: int  # columns of X; where it has none, solvers see one column of zeros
    single: bool  # whether y is a vector
    feature_names: Names | None = None
    target_names: Names | None = None
    levels: Levels | None = None
    n_dropped: int = 0  # rows that had a missing value
    family: str = "gaussian"


def as_names(names: Any, what: str, way_out: str = "Rename them.") -> Names:
    """A tuple of distinct names, as plain Python values."""
    if isinstance(names, str | set | frozenset) or not isinstance(names, Iterable):
        raise ValueError(f"{what} must be a sequence of names, but it is {names!r}.")
    names = _comparable(names.tolist() if hasattr(names, "tolist") else list(names))
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise ValueError(f"{what} has repeated names: {repeated[:10]}. {way_out}")
    return names


def _comparable(names: Sequence[Any]) -> Names:
    """pandas names the dummy of a missing value NaN, which only the very same object equals."""
    if float not in set(map(type, names)):
        return tuple(names)
    return tuple(np.nan if isinstance(name, float) and name != name else name for name in names)


def positions(wanted: Sequence[Any], present: Sequence[Any], complaint: str) -> list[int]:
    """Where each wanted name is among those present. The complaint leads a list of any absent."""
    place = {name: at for at, name in enumerate(_comparable(present))}
    wanted = _comparable(wanted)
    if absent := [name for name in wanted if name not in place]:
        raise ValueError(f"{complaint}: {absent[:10]}.")
    return [place[name] for name in wanted]


def is_plain(index: Any) -> bool:
    """Whether a pandas index is 0..n-1, as that of data which never had or have lost their own."""
    return _is_numeric(index) and np.array_equal(index, np.arange(len(index)))


def _is_numeric(index: Any) -> bool:
    return index.inferred_type in ("integer", "floating")


def _row_index(value: Any) -> Any:
    value = unwrapped(value)
    return value.index if is_pandas(value) else value.obs_names if is_anndata(value) else None


def require_same_rows(**arguments: Any) -> None:
    """Refuse arguments with a value for each row whose pandas indexes disagree."""
    indexes = {
        name: index
        for name, value in arguments.items()
        if value is not None
        and type(value) is not np.ndarray
        and (index := _row_index(value)) is not None
    }
    for (name, index), (other_name, other) in combinations(indexes.items(), 2):
        if len(index) == len(other) and not index.equals(other):  # lengths are checked elsewhere
            labels = f"{name}.obs_names" if is_anndata(arguments[name]) else f"{name}.index"
            _require_lost_index(name, _as_numbers(index), other_name, _as_numbers(other), labels)


def _as_numbers(index: Any) -> Any:
    """AnnData turns row numbers into text."""
    if index.inferred_type == "string":
        with suppress(ValueError, TypeError, OverflowError):
            return index.astype(np.int64)
    return index


def _require_lost_index(name: str, index: Any, other_name: str, other: Any, labels: str) -> None:
    """Allow differing indexes only if one is 0..n-1, and the other is no reordering of that."""
    if index.equals(other):
        return
    plain = is_plain(index) or is_plain(other)
    if plain and not all(_is_numeric(i) and is_plain(i.sort_values()) for i in (index, other)):
        return
    by_position = f"If the rows are already in the same order, pass {other_name}.to_numpy()."
    by_label = f"Only if the labels identify the rows, pass {other_name}.loc[{labels}]."
    first, second = (by_position, by_label) if plain else (by_label, by_position)
    raise ValueError(
        f"The index of {name} differs from that of {other_name}: they begin {index[:5].tolist()} "
        f"and {other[:5].tolist()}. {first} {second}"
    )


def require_name_per_column(names: Names, p: int) -> None:
    if len(names) != p:
        raise ValueError(f"feature_names has {len(names)} names, but X has {p} columns.")
