"""`fit`, `path` and `cv` for a family, once their arguments are checked."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fastreg._api.building import build_fit, build_path
from fastreg._api.running import guarded, warn_of_worst
from fastreg._api.validation import Validator
from fastreg._data.evaluation import Models
from fastreg._data.source import Source
from fastreg._inputs.families import models_of
from fastreg._inputs.folds import Folds
from fastreg._inputs.grids import GridRequest
from fastreg._inputs.options import as_penalty
from fastreg._inputs.rows import Rows
from fastreg._planning.planner import NEVER, plan_family_validation
from fastreg._planning.tolerances import SATURATED
from fastreg._runtime.thread_limits import thread_count
from fastreg._solvers.glm.fits import null_model_of, solve_model, solve_model_path
from fastreg._solvers.glm.model import Model
from fastreg._solvers.glm.path import Ending
from fastreg._solvers.paths import Grid, in_given_order
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution
from fastreg._types import Array, PerTargetPenalty, row_dots
from fastreg.results import Fit, Path


@guarded
def run_family_fit(
    problem: Problem,
    options: SolverOptions,
    rows: Rows,
    given_l1: PerTargetPenalty,
    given_l2: PerTargetPenalty,
) -> Fit:
    k = problem.data.k
    l1 = as_penalty(given_l1, rows.layout, k, "l1")
    l2 = as_penalty(given_l2, rows.layout, k, "l2")
    models = models_of(problem, rows)
    each = zip(models, np.full(k, l1).tolist(), np.full(k, l2).tolist(), strict=True)
    solution = Solution.stack([solve_model(*own, options) for own in each])
    warn_of_worst([solution])
    return build_fit(models[0].problem, rows.layout, solution, l1, l2)


@guarded
def run_family_path(
    problem: Problem, options: SolverOptions, rows: Rows, request: GridRequest
) -> Path:
    models = models_of(problem, rows)
    grid, solutions = _solve_path(models, options, request)
    warn_of_worst(solutions)
    return build_path(models[0].problem, rows.layout, grid, solutions)


def _solve_path(
    models: list[Model], options: SolverOptions, request: GridRequest
) -> tuple[Grid, list[Solution]]:
    """An automatic grid ends once the fit is all but perfect."""
    l1, l2 = request.penalties(partial(null_model_of, models))
    grid = Grid(np.full(request.count, l1), np.full(request.count, l2))
    descending = grid[grid.descending()]
    solutions = []
    for model in models:
        least_loss = SATURATED * model.null.loss if request.is_automatic else -np.inf
        ending = Ending(request.max_features or NEVER, least_loss)
        solutions.append(solve_model_path(model, descending, options, ending))
    return in_given_order(grid, solutions, min(len(solution.coef) for solution in solutions))


@guarded
def run_family_cv(
    problem: Problem, options: SolverOptions, rows: Rows, request: GridRequest, folds: Folds
) -> tuple[Path, Array, Array]:
    """The path, the errors of each fold, and the folds' weights."""
    models = models_of(problem, rows)
    problem = models[0].problem
    grid, solutions = _solve_path(models, options, request)
    plan = plan_family_validation(problem.profile, folds.count, thread_count())
    validator = _Validator(problem, folds, options, plan, models=models)
    errors, fold_weights = validator.refit(grid)
    warn_of_worst(solutions + validator.stopped_short)
    path = build_path(problem, rows.layout, grid, solutions)
    return path, errors[..., 0] if rows.layout.single else errors, fold_weights


@dataclass
class _Validator(Validator):
    models: list[Model] = field(default_factory=list)

    def held_out_errors(self, train: Source, test: Source, grid: Grid) -> Array:
        problem = self.problem.on(train)
        own = (
            self._deviances(Model(problem, model.likelihood), test, grid) for model in self.models
        )
        return np.column_stack(list(own))

    def _deviances(self, model: Model, test: Source, grid: Grid) -> Array:
        """A penalty at which the training set has no optimum gets an infinite error."""
        if not model.null.exists:
            raise ValueError(
                "A training set of these folds holds only one class, or no events, so it has no "
                "fit. Use other folds, which need at least two rows of each outcome."
            )
        order = grid.descending()
        solution = solve_model_path(model, grid[order], self.options, Ending())
        if not self.stopped_short and solution.advice()[1]:
            self.stopped_short.append(solution)
        used = slice(None) if solution.columns is None else solution.columns
        coef = solution.coef[:, used]
        offset = solution.intercept + row_dots(coef, model.centre[used])
        targets = np.full(len(coef), model.likelihood.target)
        models = Models(coef, offset, model.centre, targets, solution.columns, model.likelihood)
        errors = np.full(len(grid), np.inf)
        errors[order[: len(coef)]] = test.evaluate_many(models, correlate=False).loss
        return errors
