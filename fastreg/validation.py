"""Held-out errors: by refitting each fold, from shared moments, or in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from . import memory
from ._types import Array
from .data.block import Models
from .data.source import Source
from .data.sums import Statistics
from .data.threads import slices
from .folds import Folds
from .problem import Controls, Problem
from .progress import Progress
from .solvers.base import Solver
from .solvers.paths import Grid, solve_path
from .solvers.spectral import Decompositions


@dataclass
class Validator:
    problem: Problem
    folds: Folds
    solver: Solver
    controls: Controls
    weights: Array  # of every row
    advice: str = ""
    _moments: list[Statistics | None] = field(default_factory=list)

    def share_moments(self) -> None:
        """Take each fold's moments in one pass. Their sums then stand for every training set."""
        data, labels = self.problem.data, self.folds.labels
        if (
            labels is not None
            and data.p < data.n
            and self.folds.count * (data.p + 30) ** 2 < 1 << 25
        ):
            self._moments = data.group_statistics(labels, self.folds.count)

    def _splits(self) -> Iterator[tuple[Source, Source, float]]:
        """The training set, test set and test weight of each fold that holds out some weight."""
        data, n = self.problem.data, len(self.weights)
        trainings = _all_but_one(self._moments, None) if self._moments else None
        for fold, (train, test) in enumerate(self.folds):
            known = (next(trainings), self._moments[fold]) if trainings else (None, None)
            if (weight := float(self.weights[test].sum())) == 0:
                continue
            if not self.weights[train].any():
                raise ValueError(f"Fold {fold} has no row of positive weight left to train on.")
            yield data.subset(train, n, known[0]), data.subset(test, n, known[1]), weight

    def _models(self, train: Source, grid: Grid, compact: bool) -> Iterator[Models]:
        """For each target, the fits to a training set; if `compact`, on the columns they use."""
        problem = self.problem.on(train)
        for target, solution in enumerate(solve_path(problem, grid, self.solver, self.controls)[1]):
            self.advice, centre = self.advice or solution.advice, problem.centred().centre
            coef, columns = solution.coef, None
            if compact and solution.columns:
                columns = np.array(solution.columns)
                coef = coef[:, columns]
            offset = solution.intercept + np.einsum(
                "mj,j->m", coef, centre if columns is None else centre[columns]
            )
            yield Models(coef, offset, centre, np.full(len(grid), target), columns)

    def refit(self, grid: Grid) -> tuple[Array, Array]:
        """The errors, (folds, penalties, targets), and the weight of each fold."""
        errors, weights = [], []
        with Progress("cv", self.folds.count) as progress:
            for train, test, weight in self._splits():
                models = self._models(train, grid, compact=not test.has_gram)
                errors.append(np.column_stack([test.losses(model) for model in models]))
                weights.append(weight)
                progress.advance()
        if not errors:
            raise ValueError("folds hold out no row of positive weight.")
        return np.array(errors), np.array(weights)

    def left_out_residuals(
        self, grid: Grid, decompositions: Decompositions, rescale: bool
    ) -> Array:
        """Leave-one-out ridge, (n, penalties, targets). Rows of leverage near one are refitted."""
        data, n = self.problem.data, len(self.weights)
        memory.require(
            2 * n * len(grid) * data.k, "The error of each row", "Use fewer penalties, or folds=10."
        )
        if len(decompositions) == data.k == 1:
            out = decompositions[0][0].left_out_residuals(grid.l2, 0, rescale)[:, :, None]
        else:
            out = np.empty((n, len(grid), data.k))
            for (spectrum, at), target in product(decompositions, range(data.k)):
                out[:, at, target] = spectrum.left_out_residuals(grid.l2[at], target, rescale)
        out[self.weights == 0] = 0.0
        for row in np.flatnonzero(np.isnan(np.einsum("nlk->n", out))):
            at, others = np.isnan(out[row]).any(axis=1), np.delete(np.arange(n), row)
            if not self.weights[others].any():
                raise ValueError("Leave-one-out needs at least two rows of positive weight.")
            growth = 1.0 if rescale else self.weights.sum() / self.weights[others].sum()
            train, test = data.subset(others, n), data.subset(np.array([row]), n)
            for target, models in enumerate(
                self._models(train, Grid(grid.l1[at], growth * grid.l2[at]), False)
            ):
                out[row, at, target] = test.evaluate_many(models, correlate=False)[:, -2]
        return out

    def closed_form(self, grid: Grid, decompositions: Decompositions) -> tuple[Array, Array]:
        """As `refit`, for leave-one-out ridge."""
        errors = self.left_out_residuals(grid, decompositions, rescale=True)
        np.square(errors, out=errors)
        assert self.folds.labels is not None
        order = np.argsort(self.folds.labels, kind="stable")
        order = order[self.weights[order] > 0]
        if np.array_equal(order, np.arange(len(errors))):
            return errors, self.weights
        return errors[order], self.weights[order]


def _merge(parts: list[Statistics | None]) -> Statistics | None:
    present = [part for part in parts if part]
    return sum(present[1:], present[0]) if present else None


def _all_but_one(
    parts: list[Statistics | None], rest: Statistics | None
) -> Iterator[Statistics | None]:
    """For each part, the sum of the others. Taking it from the total could cancel, and leak."""
    if len(parts) == 1:
        yield rest
        return
    first, second = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from _all_but_one(first, _merge([rest, *second]))
    yield from _all_but_one(second, _merge([rest, *first]))


def pool(errors: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean over folds, and its standard error as glmnet defines it."""
    shares = weights / weights.sum()
    mean, variance = np.einsum("f,flk->lk", shares, errors), np.zeros(errors.shape[1:])
    for rows in slices(0, len(errors), 512):
        variance += np.einsum("f,flk->lk", shares[rows], (errors[rows] - mean) ** 2)
    return mean, np.sqrt(variance / max(len(errors) - 1, 1))


def choose(grid: Grid, error: Array, error_se: Array) -> tuple[Array, Array]:
    """For each target, the position of the best penalty, and of the largest within one error."""
    order, targets = grid.descending(), np.arange(error.shape[1])
    best = order[np.where(np.isnan(error), np.inf, error)[order].argmin(axis=0)]
    return best, order[(error[order] <= (error + error_se)[best, targets]).argmax(axis=0)]
