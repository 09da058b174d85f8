"""Some rows of X, y and the weights, and the passes over them. Results of blocks add up."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from fastreg._data.dense import LEAST_PIECE, target_statistics
from fastreg._data.evaluation import Evaluation, Models, Point, PreciseEvaluation
from fastreg._data.likelihood import to_residuals
from fastreg._data.matrix import Matrix
from fastreg._data.statistics import Groups, Statistics
from fastreg._data.triangle import Triangle
from fastreg._planning import costs
from fastreg._planning.costs import CACHED_VALUES
from fastreg._runtime import memory
from fastreg._runtime.threads import slices
from fastreg._types import NONE, Array, Names, filled, frozen, weight_sum

DROP_OR_IMPUTE = 'Impute such values, or drop their rows, as the option missing="drop" does.'
FEWEST_MODELS = 8  # that are evaluated together, however many rows there are
TSQR_HEIGHT = 16  # rows for each column in a piece, so that merging triangles costs little


def require_finite(X: Matrix, name: str, names: Names | None = None, first_row: int = 0) -> None:
    if where := X.first_non_finite():
        row, column = where
        require_no_infinity(X, np.array([row]), name, names, first_row)
        place = _place(X, name, names, first_row + row, column)
        raise ValueError(
            f"{name} contains NaN or a missing value, first in {place}. {DROP_OR_IMPUTE}"
        )


def require_no_infinity(
    X: Matrix, rows: Array, name: str, names: Names | None, first_row: int
) -> None:
    """In these rows."""
    if where := X.take_rows(rows).first_non_finite(np.isinf):
        place = _place(X, name, names, first_row + int(rows[where[0]]), where[1])
        raise ValueError(f"{name} contains infinity, first in {place}. Drop or replace it.")


def _place(X: Matrix, name: str, names: Names | None, row: int, column: int) -> str:
    if name != "X" and X.p == 1:
        return f"row {row}"
    return f"row {row}, column {names[column] if names else column!r}"


@dataclass(frozen=True)
class Block:
    X: Matrix
    Y: Matrix  # (n, k)
    weights: Array  # empty for none
    names: Names | None = None  # of the columns, for messages
    first_row: int = 0  # its number in the whole, for messages

    def y(self, target: int | None) -> Array:
        """One target, or zeros for None."""
        if target is None:
            return frozen(np.zeros(self.X.n))
        if self.Y.slices_are_views and not self.Y.by_rows:
            return frozen(np.ascontiguousarray(self.Y.to_array()[:, target], float))
        Y = self.Y if self.Y.p == 1 else self.Y.take_columns(np.array([target]))
        return frozen(np.ascontiguousarray(Y.to_array()[:, 0], float))

    def _targets(self, targets: Array) -> Array:
        """A row for each of these, or one row that stands for all."""
        if self.Y.p == 1 or np.array_equal(targets, np.arange(self.Y.p)):
            return self.Y.to_array().T
        return self.Y.take_columns(targets if np.ptp(targets) else targets[:1]).to_array().T

    def row_weights(self) -> Array:
        return self.weights if len(self.weights) else filled(self.X.n, 1.0)

    def take_rows(self, rows: Array | slice) -> "Block":
        weights = frozen(self.weights[rows]) if len(self.weights) else NONE
        return Block(self.X.take_rows(rows), self.Y.take_rows(rows), weights, self.names)

    def near_means(self, statistics: Statistics) -> "Block":
        X = self.X.near_means(statistics)
        return self if X is self.X else replace(self, X=X)

    def pieces(self, rows: int) -> list[slice]:
        return slices(0, self.X.n, max(rows, 1))

    def _fitted(self, models: Models, some: slice, chosen: Matrix | None) -> Array:
        centre = models.centre if models.columns is None else models.centre[models.columns]
        return (chosen or self.X).matmul(models.coef[some], centre)

    def residuals(
        self, models: Models, some: slice = slice(None), chosen: Matrix | None = None
    ) -> Array:
        """A row for each of `some` models. If they name their columns, `chosen` holds those."""
        fitted = self._fitted(models, some, chosen)
        observed = -models.offset[some, None]
        if models.targets is not None:  # y first, so that its level is gone before any rounding
            observed = self._targets(models.targets[some]) + observed
        return np.asarray(np.subtract(observed, fitted, out=fitted if fitted.flags.forc else None))

    # The passes.

    def on_columns(self, columns: Array, function: Callable[..., Any], *args: Any) -> Any:
        """Any other pass, over some columns only."""
        return function(Block(self.X.take_columns(columns), self.Y, self.weights), *args)

    def weight(self) -> float:
        return weight_sum(self.weights, self.X.n)

    def require_finite(self) -> int:
        """Raise an error that says where a NaN or an infinity is. The zero is there to be added."""
        require_finite(self.X, "X", self.names, self.first_row)
        require_finite(self.Y, "y", None, self.first_row)
        return 0

    @np.errstate(all="ignore")
    def statistics(self, gram: bool, dtype: type = float) -> Statistics:
        """Means and covariances. A NaN or infinity shows in them, and is then looked for."""
        statistics = self.X.statistics(self.Y, self.weights, gram, dtype)
        if not np.isfinite(statistics.variance).all():
            self.require_finite()
        return statistics

    @np.errstate(all="ignore")
    def target_statistics(self) -> Statistics:
        """Those of Y alone, which need no read of X."""
        return target_statistics(self.Y, self.weights)

    def group_statistics(self, labels: Array, count: int) -> Groups:
        """Statistics with the Gram matrix for each label, in one read."""
        # Each group's rows are copied a few megabytes at a time, and at least eight for a column.
        group_rows = 8 * max(CACHED_VALUES * self.X.n // max(self.X.stored, 1), self.X.p)
        groups = Groups([None] * count)
        for piece in self.pieces(count * group_rows):
            members = (
                piece.start + np.flatnonzero(labels[piece] == label) for label in range(count)
            )
            groups += Groups(
                [self.take_rows(rows).statistics(True) if len(rows) else None for rows in members]
            )
        return groups

    def evaluate(self, target: int | None, centre: Array, point: Point) -> Evaluation:
        return self.X.evaluate(self.y(target), self.weights, centre, point)

    def evaluate_precisely(self, target: int, centre: Array, point: Point) -> PreciseEvaluation:
        return self.X.evaluate_precisely(self.y(target), self.weights, centre, point)

    def evaluate_many(
        self, models: Models, correlate: bool, share: float, chosen: Matrix | None = None
    ) -> Evaluation:
        """The sums times `share`. Correlations, which take a second read, only if `correlate`."""
        height = max(memory.SCRATCH // len(models.coef), LEAST_PIECE)
        many = len(models.coef) >= costs.MANY_ROWS_FOR_BLAS
        if many and chosen is None and self.X.slices_are_views and height < self.X.n:
            pieces = map(self.take_rows, self.pieces(height))
            return reduce(add, (piece.evaluate_many(models, correlate, share) for piece in pieces))
        if chosen is None and models.columns is not None:
            chosen = self.X.take_columns(models.columns)
        parts = []
        for some in slices(0, len(models.coef), max(memory.SCRATCH // self.X.n, FEWEST_MODELS)):
            weighted, total, loss = self._weighted_residuals(models, some, chosen, share)
            correlation = (
                self.X.rmatmul(weighted, models.centre) if correlate else weighted[:, :0].copy()
            )
            parts.append(Evaluation(correlation, total, loss))
        return parts[0] if len(parts) == 1 else Evaluation.joined(parts)

    def _weighted_residuals(
        self, models: Models, some: slice, chosen: Matrix | None, share: float
    ) -> tuple[Array, Array, Array]:
        """Those of some models, their sums and their losses, all times `share`."""
        if models.likelihood is None:
            residuals = self.residuals(models, some, chosen)
            weighted = residuals * (share * self.weights if len(self.weights) else share)
            return weighted, weighted.sum(axis=1), np.einsum("mi,mi->m", weighted, residuals)
        weighted = np.ascontiguousarray(self._fitted(models, some, chosen))
        response = models.likelihood.response(self)
        total, loss = share * to_residuals(response, self.weights, models.offset[some], weighted)
        weighted *= share
        return weighted, total, loss

    def triangle(self, centre: Array, y_centre: Array, intercept: bool) -> Triangle:
        """The R of the weighted `[1, X - centre, Y - y_centre]`, merged pairwise for accuracy."""
        width = intercept + self.X.p + self.Y.p

        def factor(pieces: list[slice]) -> Triangle:
            if len(pieces) > 1:
                return factor(pieces[: len(pieces) // 2]) + factor(pieces[len(pieces) // 2 :])
            part = self.take_rows(pieces[0])
            rows = np.ones((part.X.n, width), order="F")
            np.subtract(part.X.to_array(), centre, out=rows[:, intercept : -self.Y.p])
            np.subtract(part.Y.to_array(), y_centre, out=rows[:, -self.Y.p :])
            if len(part.weights):
                rows *= np.sqrt(part.weights)[:, None]
            return Triangle.of(rows)

        return factor(self.pieces(max(CACHED_VALUES // width, TSQR_HEIGHT * width)))
