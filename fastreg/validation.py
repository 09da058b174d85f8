"""Held-out errors: by refitting each fold, from shared moments, or in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from . import memory
from ._types import Array
from .data.block import Models
from .data.source import Source
from .data.sums import Statistics
from .folds import Folds
from .problem import Controls, Problem
from .progress import Progress
from .solvers.base import Solver
from .solvers.paths import Grid, solve_path
from .solvers.spectral import Spectrum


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
        if labels is not None and self.folds.count * (data.p + 30) ** 2 < 1 << 25:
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

    def _held_out(self, train: Source, test: Source, grid: Grid) -> Array:
        """The error at each penalty and target."""
        problem, errors = self.problem.on(train), []
        for target, solution in enumerate(solve_path(problem, grid, self.solver, self.controls)[1]):
            centre = problem.centred().centre
            offset = solution.intercept + np.einsum("mj,j->m", solution.coef, centre)
            used = np.flatnonzero(solution.coef.any(axis=0))
            few = not test.has_gram and 0 < len(used) < train.p // 2
            coef, columns = (solution.coef[:, used], used) if few else (solution.coef, None)
            errors.append(
                test.losses(Models(coef, offset, centre, np.full(len(grid), target), columns))
            )
            self.advice = self.advice or solution.advice
        return np.column_stack(errors)

    def refit(self, grid: Grid) -> tuple[Array, Array]:
        """The errors, (folds, penalties, targets), and the weight of each fold."""
        errors, weights = [], []
        with Progress("cv", self.folds.count) as progress:
            for train, test, weight in self._splits():
                errors.append(self._held_out(train, test, grid))
                weights.append(weight)
                progress.advance()
        if not errors:
            raise ValueError("folds hold out no row of positive weight.")
        return np.array(errors), np.array(weights)

    def closed_form(
        self, grid: Grid, decompositions: list[tuple[Spectrum, Array]], rescale: bool = True
    ) -> tuple[Array, Array]:
        """As `refit`, for leave-one-out ridge. Rows whose leverage is too near one are refitted."""
        data, n = self.problem.data, len(self.weights)
        memory.require(
            2 * n * len(grid) * data.k, "The error of each row", "Use fewer penalties, or folds=10."
        )
        errors = np.empty((n, len(grid), data.k))
        for spectrum, at in decompositions:
            for target in range(data.k):
                residuals = spectrum.left_out_residuals(grid.l2[at], target, rescale)
                if len(at) == len(grid):
                    np.square(residuals, out=errors[:, :, target])
                else:
                    errors[:, at, target] = residuals**2
        for row in np.flatnonzero(np.isnan(np.einsum("nlk->n", errors)) & (self.weights > 0)):
            at, others = np.isnan(errors[row]).any(axis=1), np.delete(np.arange(n), row)
            if not self.weights[others].any():
                raise ValueError("Leave-one-out needs at least two rows of positive weight.")
            growth = 1.0 if rescale else self.weights.sum() / self.weights[others].sum()
            train, test = data.subset(others, n), data.subset(np.array([row]), n)
            errors[row, at] = self._held_out(train, test, Grid(grid.l1[at], growth * grid.l2[at]))
        order = np.argsort(self.folds.labels, kind="stable")  # type: ignore[arg-type]
        order = order[self.weights[order] > 0]
        return (
            (errors, self.weights)
            if np.array_equal(order, np.arange(n))
            else (errors[order], self.weights[order])
        )


def _merge(parts: list[Statistics | None]) -> Statistics | None:
    present = [part for part in parts if part]
    return sum(present[1:], present[0]) if present else None


def _all_but_one(
    parts: list[Statistics | None], rest: Statistics | None
) -> Iterator[Statistics | None]:
    """For each part, the sum of the others. Subtracting it from the total could cancel, and leak."""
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
    for rows in (slice(start, start + 512) for start in range(0, len(errors), 512)):
        variance += np.einsum("f,flk->lk", shares[rows], (errors[rows] - mean) ** 2)
    return mean, np.sqrt(variance / max(len(errors) - 1, 1))


def choose(grid: Grid, error: Array, error_se: Array) -> tuple[Array, Array]:
    """For each target, the position of the best penalty, and of the largest within one error."""
    order, targets = grid.descending(), np.arange(error.shape[1])
    best = order[error[order].argmin(axis=0)]
    return best, order[(error[order] <= (error + error_se)[best, targets]).argmax(axis=0)]
