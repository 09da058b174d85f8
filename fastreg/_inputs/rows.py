"""From whatever the caller passed to a `Source`.

`read_given` checks the arguments that have a value for each row. `Given.rows` then leaves out those
that are not wanted and encodes any categories, and `Rows.source` wraps the result for the solvers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.chunked import Chunked
from fastreg._data.convert import as_block, as_weights, require_rows
from fastreg._data.dask_rows import DaskRows
from fastreg._data.dense import is_readable
from fastreg._data.in_memory import InMemory
from fastreg._data.kinds import is_dask, is_mapped
from fastreg._data.on_disk import LazyRows
from fastreg._data.source import Source
from fastreg._inputs.categories import Category, as_known_levels, encode, feature_names_of
from fastreg._inputs.frames import Table
from fastreg._inputs.labels import Layout, require_same_rows
from fastreg._inputs.missing import drops_missing, find_gaps, take_rows, unmasked
from fastreg._inputs.tables import as_offset, loaded, read_for_model, read_per_row, read_targets
from fastreg._planning.tolerances import EPS
from fastreg._types import Array, Levels, Names


class Rows(NamedTuple):
    """The rows to fit. X has a column for each feature."""

    X: Any
    y: Any
    weights: Any
    rounding: float | Array
    layout: Layout
    offset: Array | None = None

    def source(self) -> Source:
        X = self.X if self.layout.p else np.zeros((self.X.shape[0], 1))
        weights, unit = _near_one(self.weights)
        names = self.layout.feature_names
        mapped = is_mapped(X)
        data: Source
        if is_dask(X):
            data = DaskRows(X, self.y, weights, names)
        elif isinstance(X, LazyRows) or (mapped and not is_readable(X)):
            data = Chunked(X, self.y, weights, names)
        else:
            data = InMemory(as_block(X, self.y, weights, names), mapped=mapped)
        data.rounding = self.rounding if self.layout.p else EPS
        data.weight_unit = unit
        return data


@dataclass
class Given:
    """All the rows, as they were read, and which of them are wanted."""

    features: Table
    targets: Table
    weights: Any
    offset: Array | None
    drops: bool  # whether a missing value drops its row, or else is an error
    is_kept: Array | None = None  # None for all
    n_dropped: int = 0  # for a missing value

    @property
    def n(self) -> int:
        return int(self.features.values.shape[0])

    def leave_out(self, is_unwanted: Array) -> int:
        """Count the rows that this loses."""
        is_lost = is_unwanted if self.is_kept is None else is_unwanted & self.is_kept
        count = int(np.count_nonzero(is_lost))
        if count:
            self.is_kept = ~is_lost if self.is_kept is None else self.is_kept ^ is_lost
        return count

    def drop_gaps(self, gaps: Array) -> None:
        self.n_dropped += self.leave_out(gaps)

    def check_labels(self, labels: Category, name: str) -> None:
        """Drop the rows that lack a label, or refuse them."""
        if not self.drops:
            labels.require_whole(name)
        elif labels.has_gaps:
            self.drop_gaps(labels.gaps)

    def find_all_gaps(self) -> None:
        """Drop the rows that lack a number. If none may be dropped, refuse them."""
        arguments = {"X": self.features, "y": self.targets, "weights": Table(self.weights)}
        for name, table in arguments.items():
            if table.values is not None:
                names = table.numeric_names if name == "X" else None
                self.drop_gaps(find_gaps(table.values, name, names, self.drops))

    def kept(self) -> Array | None:
        """The numbers of the rows that are left, or None for all."""
        if self.n_dropped == self.n:
            raise ValueError(f"Each of the {self.n:,} rows has a missing value, so none is left.")
        return None if self.is_kept is None else np.flatnonzero(self.is_kept)

    def rows(self, references: Sequence[Any] = (), like: Layout | None = None) -> Rows:
        """The category columns in `references` get no dummy for their first level.

        With `like`, the features are that model's.
        """
        kept = self.kept()
        X, y, weights = (
            values if values is None or kept is None else take_rows(values, kept)
            for values in (self.features.values, self.targets.values, self.weights)
        )
        names = self.features.names
        rounding = self.features.precision
        levels = None
        if self.features.categories:
            assert names is not None
            columns = names
            categories = {n: c.on_rows(kept) for n, c in self.features.categories.items()}
            categories, names, levels = _features_of(columns, categories, references, like)
            X, numeric = encode(X, columns, categories, names)
            of_numbers, rounding = rounding, np.full(len(names), EPS)
            rounding[numeric] = of_numbers
        layout = Layout(X.shape[1], y.ndim == 1, names, self.targets.names, levels, self.n_dropped)
        offset = self.offset if self.offset is None or kept is None else self.offset[kept]
        return Rows(X, y, weights, rounding, layout, offset)


def _features_of(
    columns: Names, categories: dict[Any, Category], references: Sequence[Any], like: Layout | None
) -> tuple[dict[Any, Category], Names, Levels]:
    if like and like.levels and like.feature_names is not None:
        known = {n: as_known_levels(c, like.levels[n], n) for n, c in categories.items()}
        return known, like.feature_names, like.levels
    levels = {name: tuple(category.levels.tolist()) for name, category in categories.items()}
    return categories, feature_names_of(columns, levels, references), levels


def read_given(
    X: Any,
    y: Any,
    weights: Any,
    feature_names: Any = None,
    missing: Any = "raise",
    like: Layout | None = None,
    offset: Any = None,
) -> Given:
    """With `like`, named columns of X and y are put in its order."""
    if y is None:
        raise ValueError("y is None, but a fit needs a target.")
    drops = drops_missing(missing)
    features = read_for_model(unmasked(X) if drops else X, like, feature_names)
    lazy = is_dask(features.values)
    y, weights = (loaded(value, lazy) for value in (y, weights))
    require_same_rows(X=X, y=y, weights=weights, offset=offset)
    if drops:
        y, weights = (unmasked(v.compute() if is_dask(v) and not lazy else v) for v in (y, weights))
    targets = read_targets(y, lazy, like.target_names if like else None)
    weights = None if weights is None else read_per_row(weights, "weights", lazy).values
    shape = features.values.shape
    require_rows(shape, targets.values.shape, None if weights is None else weights.shape)
    offset = None if offset is None else as_offset(offset, shape[0], drops)
    given = Given(features, targets, weights, offset, drops)
    if offset is not None:
        given.drop_gaps(find_gaps(offset, "offset", None, drops))
    if drops:
        given.find_all_gaps()
    for name, category in (features.categories or {}).items():
        given.check_labels(category, f"Column {name!r} of X")
    return given


def as_source(X: Any, y: Any, weights: Any) -> tuple[Source, Layout]:
    """All three steps."""
    rows = read_given(X, y, weights).rows()
    return rows.source(), rows.layout


def _near_one(weights: Any) -> tuple[Any, float]:
    """Divide weights by a power of two, which is exact, to keep their products in range."""
    if weights is None or is_dask(weights) or weights.ndim != 1:
        return weights, 1.0
    weights = as_weights(weights)
    exponent = int(np.frexp(weights.max(initial=0.0))[1]) - 1
    return (weights, 1.0) if abs(exponent) < 10 else (np.ldexp(weights, -exponent), 2.0**exponent)
