"""The data of many fits: X, y and the weights, each with a first axis for the problem."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.block import DROP_OR_IMPUTE
from fastreg._data.convert import real_array, require_rows
from fastreg._data.kinds import is_frame, is_series, unwrapped
from fastreg._data.on_disk import LazyRows
from fastreg._inputs.frames import Table, read_frame
from fastreg._inputs.labels import Layout, as_names, require_name_per_column
from fastreg._inputs.missing import unmasked
from fastreg._inputs.tables import read_features
from fastreg._runtime import memory
from fastreg._runtime.threads import slices
from fastreg._types import Array, Names


class Stack(NamedTuple):
    """An array that the problems share has a first axis of length one."""

    X: Array  # (problems, n, p)
    y: Array  # (problems, n)
    weights: Array | None
    rounding: Array  # the relative precision of each column
    layout: Layout  # `single` says whether there is one problem, given with no axis of its own

    @property
    def problems(self) -> int:
        return max(map(len, self._arrays().values()))

    @property
    def n(self) -> int:
        return int(self.X.shape[1])

    def _arrays(self) -> dict[str, Array]:
        arrays = {"X": self.X, "y": self.y, "weights": self.weights}
        return {name: array for name, array in arrays.items() if array is not None}

    def of(self, problem: int, rows: Any) -> tuple[Array, Array, Array]:
        """X, y and the weights of some rows of one problem."""
        X, y = (array[problem % len(array)][rows] for array in (self.X, self.y))
        if self.weights is None:
            return X, y, np.ones(len(y))
        return X, y, self.weights[problem % len(self.weights)][rows]

    def require_valid(self, drop: bool) -> None:
        """Name the first value that is infinite, or missing unless its row may be dropped."""
        for name, array in self._arrays().items():
            for corner, piece in _pieces(array):
                faults = [(np.isinf(piece), "infinity", "Drop or replace it.")]
                if not drop:
                    faults.append((np.isnan(piece), "NaN or a missing value", DROP_OR_IMPUTE))
                if name == "weights":
                    faults.append((piece < 0, "a negative value", "They must be non-negative."))
                for is_bad, what, way_out in faults:
                    if is_bad.any():
                        place = self._place(name, corner, np.argwhere(is_bad)[0])
                        raise ValueError(f"{name} contains {what}, first in {place}. {way_out}")

    def _place(self, name: str, corner: tuple[int, int], within: Array) -> str:
        problem, row = corner + within[:2]
        place = f"row {row}"
        if name == "X":
            names = self.layout.feature_names
            place += f", column {names[within[2]] if names else int(within[2])!r}"
        targets = self.layout.target_names
        if len(self._arrays()[name]) > 1:
            place += f" of {targets[problem]!r}" if targets else f" of problem {problem}"
        return place


def _pieces(array: Array) -> Iterator[tuple[tuple[int, int], Array]]:
    """Parts of a modest size, each with its first problem and row."""
    rows = max(memory.CHUNK_VALUES // max(math.prod(array.shape[2:]), 1), 1)
    for problems in slices(0, len(array), max(rows // array.shape[1], 1)):
        for some in slices(0, array.shape[1], rows):
            yield (problems.start, some.start), array[problems, some]


def is_whole(X: Array, y: Array, weights: Array) -> Array:
    """Whether each row has all its values."""
    return np.asarray(~(np.isnan(X).any(axis=1) | np.isnan(y) | np.isnan(weights)))


def as_stack(X: Any, y: Any, weights: Any, feature_names: Any) -> Stack:
    """For `fit_many`, where any of the three may have a first axis for the problem."""
    if is_frame(y) and y.shape[1] > 1:
        raise ValueError(
            "y is a frame of several columns. For several targets on one X, use fastreg.fit."
        )
    values, names, rounding = read_stacked_features(X, None, feature_names)
    given = {
        "y": _per_row(y, "y"),
        "weights": None if weights is None else _per_row(weights, "weights"),
    }
    n = values.shape[-2]
    counts = {"X": len(values)} if values.ndim == 3 else {}
    for name, array in given.items():
        if array is not None and array.shape == (n, 1) and values.ndim == 2:
            given[name] = array = array[:, 0]
        if array is not None and (array.ndim not in (1, 2) or array.shape[-1] != n):
            raise ValueError(
                f"X has shape {values.shape}, so {name} must have shape ({n},) or (problems, {n}), "
                f"but it has {array.shape}. A stack of X has shape (problems, rows, columns)."
            )
        if array is not None and array.ndim == 2:
            counts[name] = len(array)
    if len(set(counts.values()) - {1}) > 1 or 0 in counts.values() or n == 0:
        raise ValueError(
            f"The stacks must agree on their number of problems, and not be empty, but they hold "
            f"{counts}, of {n} rows each."
        )
    y, weights = (None if array is None else np.atleast_2d(array) for array in given.values())
    layout = Layout(values.shape[-1], not counts, names)
    return Stack(values if values.ndim == 3 else values[None], y, weights, rounding, layout)


def as_series(X: Any, y: Any, weights: Any, feature_names: Any) -> Stack:
    """For `rolling`, where each column of y is a problem."""
    values, names, rounding = read_stacked_features(X, None, feature_names)
    if values.ndim != 2:
        raise ValueError(f"X must have shape (rows, columns), but its shape is {values.shape}.")
    targets = None
    if is_frame(unwrapped(y)):
        y, targets, *_ = read_frame(y, "y")
    y = _per_row(y, "y")
    weights = None if weights is None else _per_row(weights, "weights")
    require_rows(values.shape, y.shape, None if weights is None else weights.shape)
    layout = Layout(values.shape[1], y.ndim == 1, names, targets)
    weights = None if weights is None else weights[None]
    return Stack(values[None], np.atleast_2d(y.T), weights, rounding, layout)


def read_stacked_features(
    X: Any, columns: Names | None, feature_names: Any = None
) -> tuple[Array, Names | None, Array]:
    """X in memory with two axes or three, its names, and the precision of each column."""
    X = unmasked(X)
    is_list = isinstance(X, list | tuple) and len(X) > 0
    if is_list and np.ndim(X[0]) == 2 and len(set(map(len, X))) > 1:
        raise ValueError(
            "The problems of a stack must have equal numbers of rows. Join the rows, and label "
            "them with groups."
        )
    if is_list and is_frame(X[0]):
        first = read_features(X[0], columns, feature_names)
        others = (read_features(frame, first.names).values for frame in X[1:])
        table = first._replace(values=real_array([first.values, *others], "X"))
    elif len(np.shape(X) if isinstance(X, list | tuple) else getattr(X, "shape", ())) > 2:
        table = _stacked(_in_memory(X, "X"), feature_names)
    else:
        table = read_features(X, columns, feature_names)
    values = _in_memory(table.values, "X")
    rounding = table._replace(values=values).precision
    if not (values.dtype.isnative and values.dtype.char not in "eg" and values.flags.aligned):
        values = _as_float(values, "X")
    values = values.view(np.uint8) if values.dtype == bool else values
    return values, table.names, np.broadcast_to(rounding, values.shape[-1:])


def _stacked(values: Array, feature_names: Any) -> Table:
    if values.ndim != 3:
        raise ValueError(f"X must have at most three axes, but its shape is {values.shape}.")
    names = None if feature_names is None else as_names(feature_names, "feature_names")
    if names is not None:
        require_name_per_column(names, values.shape[2])
    return Table(values, names)


def _in_memory(value: Any, name: str) -> Array:
    if not isinstance(value, np.ndarray) and hasattr(value, "shape"):
        size = np.nan_to_num(math.prod(value.shape))  # Dask may not know it
        memory.require(size, f"A dense copy of {name}", "Pass some of the problems at a time.")
    return real_array(value[: value.shape[0]] if isinstance(value, LazyRows) else value, name)


def _as_float(array: Array, name: str) -> Array:
    if not (array.dtype == float and array.flags.aligned):
        memory.require(array.size, f"A float64 copy of {name}", "Pass some of it at a time.")
    return np.asarray(np.require(array, float, "A"))


def _per_row(value: Any, name: str) -> Array:
    if value is None:
        raise ValueError("y is None, but a fit needs a target.")
    value = unmasked(unwrapped(value))
    if is_frame(value) or is_series(value):
        values = read_frame(value if is_frame(value) else value.to_frame(), name).values
        value = values if is_frame(value) else real_array(values, name)[:, 0]
    return _as_float(_in_memory(value, name), name)
