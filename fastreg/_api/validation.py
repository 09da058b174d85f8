"""Held-out errors: by refitting each fold, from shared moments, or in closed form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np

from fastreg._data.evaluation import Models
from fastreg._data.source import Source
from fastreg._data.statistics import Statistics, checked, pooled
from fastreg._inputs.folds import Folds
from fastreg._planning.costs import CACHED_VALUES
from fastreg._planning.planner import plan_validation
from fastreg._planning.routes import ValidationPlan
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress
from fastreg._runtime.thread_limits import thread_count
from fastreg._runtime.threads import mapped, slices
from fastreg._solvers.direct.spectral import Decomposition
from fastreg._solvers.paths import Grid, PathSolver
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution
from fastreg._types import Array, row_dots


@dataclass
class Validator:
    problem: Problem
    folds: Folds
    options: SolverOptions
    plan: ValidationPlan
    fold_moments: list[Statistics | None] | None = None  # of the rows that each fold holds out
    stopped_short: list[Solution] = field(default_factory=list)  # the first such fit, if any

    def __post_init__(self) -> None:
        self._weights = self.problem.data.row_weights()

    @staticmethod
    def of(
        problem: Problem, folds: Folds, options: SolverOptions, has_l1: bool, n_penalties: int
    ) -> "Validator":
        """Plan the validation. If folds share moments, its problem has those of all rows."""
        task = problem.task(options, has_l1, True, n_penalties)
        partition = folds.labels is not None
        plan = plan_validation(
            problem.profile, task, folds.count, partition, folds.leave_one_out, thread_count()
        )
        if not plan.shared_moments:
            return Validator(problem, folds, options, plan)
        assert folds.labels is not None
        fold_moments = problem.data.group_statistics(folds.labels, folds.count)
        of_all_rows = pooled(fold_moments)
        assert of_all_rows is not None
        problem = problem.on(problem.data.with_statistics(checked(of_all_rows)))
        return Validator(problem, folds, options, plan, fold_moments)

    def refit(self, grid: Grid) -> tuple[Array, Array]:
        """The errors, (folds, penalties, targets), and the weight of each fold."""
        errors = []
        weights = []
        splits = self.splits()
        width = thread_count() if self.plan.side_by_side else 1
        with Progress("cv", self.folds.count) as progress:
            while some := list(islice(splits, width)):
                errors += mapped(lambda split: self.held_out_errors(*split[:2], grid), some)
                weights += [weight for _, _, weight in some]
                progress.advance(len(some))
        if not errors:
            raise ValueError("folds hold out no row of positive weight.")
        return np.array(errors), np.array(weights)

    def held_out_errors(self, train: Source, test: Source, grid: Grid) -> Array:
        """Of one fold, (penalties, targets)."""
        held_out = self.problem.on(test)
        models = self._fit(train, grid, compact=not held_out.uses_gram)
        return np.column_stack([held_out.losses(model) for model in models])

    def closed_form(self, grid: Grid, decompositions: list[Decomposition]) -> tuple[Array, Array]:
        """As `refit`, for leave-one-out ridge."""
        errors = self.left_out_residuals(grid, decompositions, rescale=True)
        np.square(errors, out=errors)
        assert self.folds.labels is not None
        order = np.argsort(self.folds.labels, kind="stable")
        order = order[self._weights[order] > 0]
        if np.array_equal(order, np.arange(len(errors))):
            return errors, self._weights
        return errors[order], self._weights[order]

    def left_out_residuals(
        self, grid: Grid, decompositions: list[Decomposition], rescale: bool
    ) -> Array:
        """Leave-one-out ridge, (n, penalties, targets). `Spectrum` explains `rescale`."""
        n = len(self._weights)
        k = self.problem.data.k
        memory.require(
            2 * n * len(grid) * k, "The error of each row", "Use fewer penalties, or folds=10."
        )
        if len(decompositions) == 1:
            out = decompositions[0].spectrum.left_out_residuals(grid.l2, rescale)
        else:
            out = np.empty((n, len(grid), k))
            for _, spectrum, served in decompositions:
                out[:, served] = spectrum.left_out_residuals(grid.l2[served], rescale)
        out[self._weights == 0] = 0.0
        for row in np.flatnonzero(np.isnan(np.einsum("nl->n", out[:, :, 0]))):
            self._refit_row(int(row), grid, rescale, out[row])
        return out

    def _refit_row(self, row: int, grid: Grid, rescale: bool, residuals: Array) -> None:
        """Fill in the residuals that a leverage near one has left as NaN."""
        data = self.problem.data
        weights = self._weights
        others = np.delete(np.arange(len(weights)), row)
        if not weights[others].any():
            raise ValueError("Leave-one-out needs at least two rows of positive weight.")
        lost = np.isnan(residuals).any(axis=1)
        growth = 1.0 if rescale else weights.sum() / weights[others].sum()
        train = data.subset(others, len(weights))
        test = data.subset(np.array([row]), len(weights))
        for target, models in enumerate(
            self._fit(train, Grid(grid.l1[lost], growth * grid.l2[lost]), False)
        ):
            residuals[lost, target] = test.evaluate_many(models, correlate=False).mean_residual

    def splits(self) -> Iterator[tuple[Source, Source, float]]:
        """The training set, test set and test weight of each fold that holds out some weight."""
        data = self.problem.data
        weights = self._weights
        test_moments = self.fold_moments or [None] * self.folds.count
        moments = zip(_all_but_one(test_moments, None), test_moments, strict=True)
        for fold, ((train, test), (of_train, of_test)) in enumerate(
            zip(self.folds, moments, strict=True)
        ):
            if (weight := float(weights[test].sum())) == 0:
                continue
            if not weights[train].any():
                raise ValueError(f"Fold {fold} has no row of positive weight left to train on.")
            yield (
                data.subset(train, len(weights), of_train),
                data.subset(test, len(weights), of_test),
                weight,
            )

    def _fit(self, train: Source, grid: Grid, compact: bool) -> Iterator[Models]:
        """For each target, the fits to a training set; if `compact`, on the columns they use."""
        solver = PathSolver.of(self.problem.on(train), self.options, bool(grid.l1.any()), len(grid))
        for target, solution in enumerate(solver.solve(grid)[1]):
            if not self.stopped_short and solution.advice()[1]:
                self.stopped_short.append(solution)
            centre = solver.problem.centred.centre
            columns = solution.columns if compact else None
            used = slice(None) if columns is None else columns
            coef = solution.coef[:, used]
            offset = solution.intercept + row_dots(coef, centre[used])
            yield Models(coef, offset, centre, np.full(len(grid), target), columns)


def _all_but_one(
    parts: list[Statistics | None], rest: Statistics | None
) -> Iterator[Statistics | None]:
    """For each part, `rest` plus the others. Taking it from the total could cancel, and leak."""
    if len(parts) == 1:
        yield rest
        return
    first = parts[: len(parts) // 2]
    second = parts[len(parts) // 2 :]
    yield from _all_but_one(first, pooled([rest, *second]))
    yield from _all_but_one(second, pooled([rest, *first]))


def mean_over_folds(errors: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean of the errors, and its standard error as glmnet defines it."""
    shares = weights / weights.sum()
    flat = errors.reshape(len(errors), -1)
    mean = row_dots(flat.T, shares)
    variance = 0 * mean
    for folds in slices(0, len(flat), max(CACHED_VALUES // mean.size, 1)):  # there may be n folds
        variance += row_dots(np.square(flat[folds] - mean).T, shares[folds])
    se = np.sqrt(variance / max(len(errors) - 1, 1))
    return mean.reshape(errors.shape[1:]), se.reshape(errors.shape[1:])


def choose(order: Array, error: Array, error_se: Array) -> tuple[Any, Any]:
    """The position of the best penalty, and of the largest within one error; for each target.

    `order` lists the positions from the most penalised to the least.
    """
    in_order = np.fmin(error[order], np.inf)  # which puts NaN last
    best = order[in_order.argmin(axis=0)]
    at_best = best if error.ndim == 1 else (best, np.arange(len(best)))
    return best, order[(in_order <= error[at_best] + error_se[at_best]).argmax(axis=0)]
