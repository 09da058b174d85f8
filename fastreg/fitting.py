"""Run a solver and build the result, for the functions in `api` and for `Moments`."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from . import checks
from ._types import Array
from .data.block import Block
from .data.labels import Layout
from .data.source import OutOfRangeError, Source
from .data.thread_limits import capped_blas
from .errors import ConvergenceWarning
from .folds import Folds
from .grids import GridRequest
from .kernels.descent import Trace
from .options import as_solver, in_column_order, in_target_order
from .problem import Controls, Problem, Solution
from .results import CrossValidation, Fit, History, Path
from .solvers.auto import Auto, direct_cost
from .solvers.paths import Grid, solve_path, wants_gram
from .solvers.spectral import spectra
from .validation import Validator, choose, pool

Options = ParamSpec("Options")
Result = TypeVar("Result")


def warn(advice: str) -> None:
    if advice:
        warnings.warn(advice, ConvergenceWarning, stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    """The stack level of the first frame outside this package and its decorators."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fastreg.", "numpy.")):
        frame, depth = frame.f_back, depth + 1
    return depth


def _objectives(problem: Problem, solution: Solution, l1: Any, l2: Any) -> Array:
    objective, coef = solution.loss, solution.coef
    if not (np.any(l1) or np.any(l2)):
        return objective
    weights = problem.penalty(1, 1)
    used = slice(None) if solution.columns is None else np.array(solution.columns, np.intp)
    coef = coef[:, used]
    if np.any(l1):
        objective = objective + l1 * np.einsum("mj,j->m", np.abs(coef), weights.l1_weights[used])
    if np.any(l2):
        objective = objective + l2 * np.einsum("mj,mj,j->m", coef, coef, weights.l2_weights[used])
    return objective


def _history(traces: list[Trace], layout: Layout, full: bool) -> History:
    def join(parts: tuple[Array, ...]) -> Array:
        if layout.single:
            return parts[0]
        rows = np.arange(max(len(part) for part in parts))
        blank = np.full((len(rows), *parts[0].shape[1:]), np.nan)
        return np.stack(
            [part.take(rows, axis=0, mode="clip") if len(part) else blank for part in parts],
            axis=-1,
        )

    loss, objective, coef, gradient = map(join, zip(*traces, strict=True))
    if not full:
        return History(loss, objective, None, None)
    return History(loss, objective, coef[:, : layout.p], gradient[:, : layout.p])


def _in_range(
    run: Callable[Concatenate[Problem, Controls, Options], Result],
) -> Callable[Concatenate[Problem, Controls, Options], Result]:
    """Silence NumPy, as solvers look for overflow themselves; and if X's squares do, rescale it."""

    @np.errstate(all="ignore")
    def guarded(
        problem: Problem, controls: Controls, /, *args: Options.args, **kwargs: Options.kwargs
    ) -> Result:
        try:
            with capped_blas:
                return run(problem, controls, *args, **kwargs)
        except OutOfRangeError as error:
            if error.unit is None or problem.unit != 1 or controls.needs_iterations:
                raise
            if controls.init is not None:
                controls = replace(
                    controls, init=controls.init * np.append(np.full(problem.data.p, error.unit), 1)
                )
            return guarded(problem.in_units_of(error.unit), controls, *args, **kwargs)

    return guarded


def _coefficients(problem: Problem, layout: Layout, solution: Solution) -> Array:
    coef = solution.coef[:, : layout.p]
    return coef if problem.unit == 1 else coef / problem.unit


@_in_range
def run_fit(
    problem: Problem,
    controls: Controls,
    layout: Layout,
    l1: Any,
    l2: Any,
    solver: Any,
) -> Fit:
    l1, l2 = checks.non_negative(l1, "l1"), checks.non_negative(l2, "l2")
    found = as_solver(solver).solve(problem, l1, l2, controls)
    warn(found.advice)
    coef, single = _coefficients(problem, layout, found), layout.single
    figures = found.intercept, found.loss, _objectives(problem, found, l1, l2), found.gap
    intercept, loss, objective, gap = (float(values[0]) if single else values for values in figures)
    return Fit(
        coef[0] if single else coef.T,
        intercept,
        loss,
        objective,
        l1,
        l2,
        found.solver,
        int(found.n_iter.max()),
        problem.data.passes,
        bool(found.converged.all()),
        None if np.isnan(found.gap).any() else gap,
        found.rank,
        found.condition if layout.p else None,
        layout.feature_names,
        _history(found.history, layout, controls.history is True) if found.history else None,
        layout.target_names,
    )


def as_path(problem: Problem, layout: Layout, grid: Grid, solutions: list[Solution]) -> Path:
    def join(arrays: list[Array]) -> Array:
        return arrays[0] if layout.single else np.stack(arrays, axis=-1)

    warn(max(solution.advice for solution in solutions))
    coef = join([_coefficients(problem, layout, solution) for solution in solutions])
    intercept, loss, gap = (
        join([vars(s)[name] for s in solutions]) for name in ("intercept", "loss", "gap")
    )
    return Path(
        grid.l1,
        grid.l2,
        coef,
        intercept,
        loss,
        join([_objectives(problem, solution, grid.l1, grid.l2) for solution in solutions]),
        gap,
        np.max([solution.n_iter for solution in solutions], axis=0),
        np.all([solution.converged for solution in solutions], axis=0),
        solutions[0].solver,
        problem.data.passes,
        layout.feature_names,
        layout.target_names,
    )


@_in_range
def run_path(
    problem: Problem,
    controls: Controls,
    layout: Layout,
    request: GridRequest,
    solver: Any,
    max_features: Any,
) -> Path:
    solver, limit = as_solver(solver), checks.optional_count(max_features, "max_features", least=1)
    return as_path(
        problem, layout, *solve_path(problem, request.grid(problem), solver, controls, limit)
    )


@_in_range
def run_cv(
    problem: Problem,
    controls: Controls,
    layout: Layout,
    request: GridRequest,
    solver: Any,
    max_features: Any,
    folds: Folds,
) -> CrossValidation:
    solver, limit = as_solver(solver), checks.optional_count(max_features, "max_features", least=1)
    validator = Validator(problem, folds, solver, controls, problem.data.row_weights())
    closed = folds.leave_one_out and not (request.lasso or problem.standardize or problem.bounds)
    if not closed and wants_gram(problem, request.lasso, request.count * folds.count):
        validator.share_moments()
    grid = request.grid(problem)
    # The closed form beats n refits whenever its decomposition fits in memory.
    closed = (
        closed and isinstance(solver, Auto) and controls.tol != 0 and direct_cost(problem) < np.inf
    )
    decompositions = list(spectra(problem, grid.l2)) if closed else None
    reached, solutions = solve_path(problem, grid, solver, controls, limit, decompositions)
    if decompositions:
        decompositions = (
            decompositions if len(reached) == len(grid) else list(spectra(problem, reached.l2))
        )
        errors, weights = validator.closed_form(reached, decompositions)
    else:
        errors, weights = validator.refit(reached)
    warn(validator.advice)
    path, (error, error_se) = as_path(problem, layout, reached, solutions), pool(errors, weights)
    best, one_se = (int(at[0]) if layout.single else at for at in choose(reached, error, error_se))
    error, error_se, errors = (
        values[..., 0] if layout.single else values for values in (error, error_se, errors)
    )
    return CrossValidation(error, error_se, errors, path, path[best], path[one_se], best, one_se)


class LeftOutRidge:
    """Leave-one-out ridge at penalties on the weighted sum of squares, as in scikit-learn."""

    @np.errstate(all="ignore")
    @capped_blas
    def __init__(self, problem: Problem, alphas: Array) -> None:
        weights = problem.data.row_weights()
        self.l2 = alphas / (weights.sum() * problem.data.weight_unit)
        self.decompositions = list(spectra(problem, self.l2))
        folds = Folds(len(weights), np.arange(len(weights)))
        self.residuals = Validator(problem, folds, Auto(), Controls(), weights).left_out_residuals(
            Grid(np.zeros(len(alphas)), self.l2), self.decompositions, rescale=False
        )

    @np.errstate(all="ignore")
    def solve(self, at: int) -> Solution:
        """The fit of the first target to all rows, at one of the penalties."""
        spectrum = next(spectrum for spectrum, served in self.decompositions if at in served)
        return spectrum.solve(self.l2[[at]], 0)


@np.errstate(all="ignore")
def run_gradient(data: Source, layout: Layout, coef: Any, l2: float) -> tuple[Any, Array]:
    coef = in_target_order(in_column_order(coef, layout, "coef"), coef, layout)
    shape = (layout.p,) if layout.single else (layout.p, data.k)
    if coef.shape != shape:
        raise ValueError(f"coef must have shape {shape}, but its shape is {coef.shape}.")
    points, centre = np.zeros((data.k, data.p + 1)), np.zeros(data.p)
    points[:, : layout.p] = coef.T
    found = np.array([data.evaluate(target, centre, point) for target, point in enumerate(points)])
    value, gradient = found[:, -1], -2 * found[:, :-2]
    if not np.isfinite(value).all():
        data.total(Block.require_finite)
        if not np.isfinite(points).all():
            raise ValueError("coef contains NaN or infinity.")
    if l2:
        value, gradient = value + l2 * (points**2).sum(axis=1), gradient + 2 * l2 * points[:, :-1]
    gradient = gradient[:, : layout.p]
    return (float(value[0]), gradient[0]) if layout.single else (value, gradient.T)
