"""Some rows of X, y and the weights, and every pass over them. Results of blocks add up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._types import NONE, Array, frozen
from ..kernels.tile import TILE
from .dense import Dense
from .sparse import Sparse
from .sums import DoubleDouble, Groups, Statistics, Triangle
from .threads import slices

Matrix = Dense | Sparse

MODELS_AT_ONCE = 1 << 22  # values of residuals to hold at a time, given at least eight models
CACHED_VALUES = 1 << 16  # a piece of rows this large stays in cache


def require_finite(
    X: Matrix, name: str, names: Sequence[Any] | None = None, first_row: int = 0
) -> None:
    if where := X.first_non_finite():
        row, column = first_row + where[0], where[1]
        place = f"column {names[column]!r}" if names else f"column {column}"
        place = f"row {row}, {place}" if name == "X" or X.p > 1 else f"row {row}"
        raise ValueError(
            f"{name} contains NaN, a missing value or infinity, first in {place}. "
            "Drop or impute those values."
        )


@dataclass
class Block:
    X: Matrix
    Y: Dense  # (n, k)
    weights: Array  # empty for none
    names: Sequence[Any] | None = None
    first_row: int = 0  # its number in the whole, for messages

    def y(self, target: int) -> Array:
        return frozen(np.ascontiguousarray(self.Y.array[:, target]))

    def weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else float(self.X.n)

    def rows(self, rows: Array | slice) -> "Block":
        weights = frozen(self.weights[rows]) if len(self.weights) else NONE
        return Block(self.X.rows(rows), self.Y.rows(rows), weights, self.names)

    def columns(self, columns: Array) -> "Block":
        return Block(self.X.columns(columns), self.Y, self.weights)

    def on_columns(self, columns: Array, function: Callable[..., Any], *args: Any) -> Any:
        """Any other pass, over some columns only."""
        return function(self.columns(columns), *args)

    def reweighted(self, factors: Array) -> "Block":
        return replace(
            self, weights=frozen(self.weights * factors if len(self.weights) else factors)
        )

    def pieces(self, rows: int) -> list[slice]:
        return slices(0, self.X.n, rows)

    def require_finite(self) -> int:
        require_finite(self.X, "X", self.names, self.first_row)
        require_finite(self.Y, "y", None, self.first_row)
        return 0

    @np.errstate(all="ignore")
    def statistics(self, gram: bool, rough: bool = False) -> Statistics:
        """Means and covariances. A value that is not finite shows in them, and is reported."""
        found = self.X.statistics(self.Y, self.weights, gram, rough)
        if not np.isfinite(found.variance).all():
            self.require_finite()
        elif isinstance(self.X, Sparse) and (far := found.far_from_shift()[: self.X.p]).any():
            self.X = self.X.shifted(np.where(far, found.mean[: self.X.p], found.shift[: self.X.p]))
            found = self.X.statistics(self.Y, self.weights, gram)
        return found

    @np.errstate(all="ignore")
    def target_statistics(self) -> Statistics:
        """Those of Y alone, which need no read of X."""
        return self.Y.statistics(Dense(np.empty((self.Y.n, 0))), self.weights, gram=False)

    def group_statistics(self, labels: Array, count: int) -> Groups:
        """Statistics with the Gram matrix for each label, in one read."""
        step = max(
            count * max(8 * CACHED_VALUES * self.X.n // max(self.X.stored, 1), 8 * self.X.p), 1
        )
        groups = Groups([None] * count)
        for piece in self.pieces(step):
            members = (
                piece.start + np.flatnonzero(labels[piece] == label) for label in range(count)
            )
            groups += Groups(
                [self.rows(rows).statistics(True) if len(rows) else None for rows in members]
            )
        return groups

    def evaluate(self, target: int, centre: Array, point: Array) -> Array:
        return self.X.evaluate(self.y(target), self.weights, centre, point)

    def evaluate_homogeneous(self, centre: Array, point: Array) -> Array:
        """The evaluation with y set to zero."""
        return self.X.evaluate(frozen(np.zeros(self.X.n)), self.weights, centre, point)

    def evaluate_precisely(self, target: int, centre: Array, point: Array) -> DoubleDouble:
        return self.X.evaluate_precisely(self.y(target), self.weights, centre, point)

    def residuals(
        self, models: "Models", some: slice = slice(None), selected: Matrix | None = None
    ) -> Array:
        """A row for each of `some` models. If they name their columns, `selected` holds those."""
        centre = models.centre if models.columns is None else models.centre[models.columns]
        residuals = -models.offset[some, None] - (selected or self.X).times(
            models.coef[some], centre
        )
        if models.targets is not None:
            residuals += self.Y.array.T[models.targets[some] if self.Y.p > 1 else 0]
        return np.asarray(residuals)

    def evaluate_many(
        self, models: "Models", correlate: bool, selected: Matrix | None = None
    ) -> Array:
        """A row for each model: p correlations if `correlate`, padding, and the two sums."""
        if selected is None:
            selected = self.X if models.columns is None else self.X.columns(models.columns)
        count = len(models.coef)
        out = np.zeros((count + TILE, (self.X.p + TILE) * correlate + 2))
        step = max(MODELS_AT_ONCE // self.X.n, 8)
        for some in slices(0, count, step):
            residuals = self.residuals(models, some, selected)
            weighted = residuals * self.weights if len(self.weights) else residuals
            out[some, -2] = weighted.sum(axis=1)
            out[some, -1] = np.einsum("mi,mi->m", weighted, residuals)
            if correlate:
                self.X.transposed_times(weighted, models.centre, out[some.start :])
        return out[:count]

    def triangle(self, centre: Array, y_centre: Array, intercept: bool) -> Triangle:
        """The R of the weighted `[1, X - centre, Y - y_centre]`, merged pairwise for accuracy."""
        width = intercept + self.X.p + self.Y.p

        def factor(pieces: list[slice]) -> Triangle:
            if len(pieces) > 1:
                return factor(pieces[: len(pieces) // 2]) + factor(pieces[len(pieces) // 2 :])
            part = self.rows(pieces[0])
            rows = np.ones((part.X.n, width), order="F")
            np.subtract(part.X.to_array(), centre, out=rows[:, intercept : -self.Y.p])
            np.subtract(part.Y.array, y_centre, out=rows[:, -self.Y.p :])
            if len(part.weights):
                rows *= np.sqrt(part.weights)[:, None]
            return Triangle.of(rows)

        return factor(self.pieces(max(CACHED_VALUES // width, 16 * width)))


@dataclass(frozen=True)
class Models:
    """Linear models `offset + (X - centre)[:, columns] @ coef`, one for each row of `coef`."""

    coef: Array
    offset: Array
    centre: Array
    targets: Array | None  # the target of each; None compares them with zero
    columns: Array | None = None
