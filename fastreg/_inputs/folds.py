"""The folds of a cross-validation, from any of the ways in which callers name them."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from fastreg._data.block import DROP_OR_IMPUTE
from fastreg._data.convert import require_unmasked
from fastreg._data.kinds import is_dask, is_pandas
from fastreg._inputs.groups import read_labels
from fastreg._inputs.missing import unmasked
from fastreg._inputs.rows import Given, Rows
from fastreg._types import Array


@dataclass(frozen=True)
class Folds:
    """Either a label for each row, from 0 to `count - 1`, or explicit (train, test) pairs."""

    count: int
    labels: Array | None = None
    pairs: list[tuple[Array, Array]] | None = None

    @property
    def leave_one_out(self) -> bool:
        return self.labels is not None and self.count == len(self.labels)

    def pair(self, fold: int) -> tuple[Array, Array]:
        if self.pairs is not None:
            return self.pairs[fold]
        return np.flatnonzero(self.labels != fold), np.flatnonzero(self.labels == fold)

    def counts(self, n: int) -> tuple[Array, Array]:
        """How often each row is trained on, and held out, in each fold: two of shape (folds, n)."""
        if self.labels is not None:
            held_out = (self.labels == np.arange(self.count)[:, None]).astype(float)
            return 1 - held_out, held_out
        train, test = (
            [np.bincount(rows, minlength=n) for rows in side] for side in zip(*self, strict=True)
        )
        return np.array(train, float), np.array(test, float)

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return (self.pair(fold) for fold in range(self.count))


def as_folds(
    folds: Any, n: int, seed: int | None, X: Any, y: Any, strata: Array | None = None
) -> Folds:
    """X and y are as the caller gave them, for a splitter to see.

    A number of folds shares out the rows of each of any `strata` evenly.
    """
    if isinstance(folds, str) and folds == "loo":
        return _from_labels(np.arange(n), n)
    if isinstance(folds, Integral):
        return _shuffled(int(folds), n, seed, strata)
    if isinstance(folds, str) or not (hasattr(folds, "split") or hasattr(folds, "__iter__")):
        raise ValueError(
            f'folds must be a count, "loo", labels, a splitter or pairs, but it is {folds!r}.'
        )
    if hasattr(folds, "split"):
        return _from_pairs(list(folds.split(X, y)), n)
    items = _items(folds)
    return _from_pairs(items, n) if _are_pairs(items) else _from_labels(np.asarray(items), n)


def _items(folds: Any) -> Any:
    """Labels or pairs, which can be gone through more than once."""
    folds = folds.compute() if is_dask(folds) else folds
    require_unmasked(folds, "folds")
    return np.asarray(folds) if hasattr(folds, "__array__") else list(folds)


def _are_pairs(items: Any) -> bool:
    return len(items) > 0 and isinstance(items[0], tuple | list | np.ndarray)


def folds_of_kept_rows(folds: Any, given: Given, seed: int | None, X: Any, y: Any) -> Folds:
    """As `as_folds`, where rows may be dropped. A missing label drops its row from `given`."""
    n = given.n
    is_listed = hasattr(folds, "__iter__") and not hasattr(folds, "split")  # as text has too
    if given.drops and is_listed:
        folds = _items(unmasked(folds.compute() if is_dask(folds) else folds))
        if not _are_pairs(folds):
            for labels in read_labels(folds, n, "folds").values():
                given.check_labels(labels, "folds")
    if (kept := given.kept()) is None:
        return as_folds(folds, n, seed, X, y)
    if not is_listed:
        return as_folds(folds, len(kept), seed, _for_a_splitter(X, kept), _for_a_splitter(y, kept))
    if not _are_pairs(folds):
        return _from_labels(np.asarray([folds[row] for row in kept.tolist()]), len(kept))
    place = np.full(n, -1)
    place[kept] = np.arange(len(kept))
    pairs = [[place[_rows(side, n)] for side in pair] for pair in folds]
    pairs = [[side[side >= 0] for side in pair] for pair in pairs]
    return _from_pairs([pair for pair in pairs if len(pair[-1])], len(kept))


def _for_a_splitter(values: Any, kept: Array) -> Any:
    """It may look at an index, or at y. Of anything else it needs only the number of rows."""
    if is_pandas(values):
        return values.iloc[kept]
    if not hasattr(values, "shape") or len(values.shape) == 1:
        return np.asarray(values)[kept]
    return np.empty((len(kept), 0))


def _shuffled(count: int, n: int, seed: int | None, strata: Array | None) -> Folds:
    if not 2 <= count <= n:
        raise ValueError(f"folds must be between 2 and the number of rows, {n}, but it is {count}.")
    labels = np.arange(n) % count
    rng = np.random.default_rng(seed)
    if strata is None:
        rng.shuffle(labels)
        return Folds(count, labels)
    order = rng.permutation(n)
    labels[order[np.argsort(strata[order], kind="stable")]] = labels.copy()
    return Folds(count, labels)


def outcome_strata(rows: Rows) -> Array:
    """Rows without weight, with no event, with some, and with a y of exactly one."""
    y = rows.y.reshape(len(rows.y), -1)[:, 0]
    strata = 1 + (y > 0).astype(np.int8) + (y == 1)
    return np.asarray(strata if rows.weights is None else strata * (np.asarray(rows.weights) > 0))


def _from_labels(labels: Array, n: int) -> Folds:
    if labels.shape != (n,):
        raise ValueError(
            f"folds must have one label for each of the {n} rows, but its shape is {labels.shape}."
        )
    try:
        names, labels = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"folds has labels that are missing or of mixed types. {DROP_OR_IMPUTE}"
        ) from error
    if (names != names).any():
        raise ValueError(f"folds has labels that are missing. {DROP_OR_IMPUTE}")
    if len(names) < 2:
        raise ValueError("folds must hold at least two different labels.")
    return Folds(len(names), labels)


def _rows(rows: Any, n: int) -> Array:
    rows = np.arange(n)[rows] if isinstance(rows, slice) else np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool and rows.shape == (n,) else rows
    if (
        rows.ndim != 1
        or len(rows) == 0
        or rows.dtype.kind not in "iu"
        or rows.min() < -n
        or rows.max() >= n
    ):
        raise ValueError(
            f"Each train and test set in folds must hold some row numbers from 0 to {n - 1}."
        )
    return np.asarray(rows, np.intp) % n


def _from_pairs(items: Any, n: int) -> Folds:
    """Pairs that partition the rows become labels, which allow quicker ways to fit the folds."""
    if len(items) == 0 or any(len(item) != 2 for item in items):
        raise ValueError("folds must yield at least one (train, test) pair.")
    pairs = [(_rows(train, n), _rows(test, n)) for train, test in items]
    labels = np.full(n, -1)
    for fold, (train, test) in enumerate(pairs):
        once = (
            len(train) + len(test) == n
            and np.bincount(np.concatenate([train, test]), minlength=n).all()
        )
        if not once or (labels[test] >= 0).any():
            return Folds(len(pairs), pairs=pairs)
        labels[test] = fold
    return Folds(len(pairs), labels) if labels.min() >= 0 else Folds(len(pairs), pairs=pairs)
