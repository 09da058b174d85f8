"""Turn solutions into the results that callers get, in the shapes and units of their data."""

from typing import Any

import numpy as np

from fastreg._inputs.labels import Layout
from fastreg._kernels.full_batch import Trace
from fastreg._planning.routes import describe
from fastreg._solvers.paths import Grid
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution, steps_of
from fastreg._types import Array, row_dots
from fastreg.results import Fit, History, Path


def build_fit(
    problem: Problem, layout: Layout, solution: Solution, l1: Array | float, l2: Array | float
) -> Fit:
    def per_target(values: Array) -> Any:
        return float(values[0]) if layout.single else values

    coef = _coefficients(problem, layout, solution)
    return Fit(
        coef=coef[0] if layout.single else coef.T,
        intercept=per_target(solution.intercept),
        loss=per_target(solution.loss),
        objective=per_target(_objectives(problem, solution, l1, l2)),
        l1=l1,
        l2=l2,
        solver=solution.solver,
        n_iter=int(solution.n_iter.max()),
        passes=problem.data.passes,
        converged=not np.count_nonzero(solution.status),
        gap=None if np.count_nonzero(np.isnan(solution.gap)) else per_target(solution.gap),
        rank=solution.rank,
        condition=solution.condition if layout.p else None,
        feature_names=layout.feature_names,
        history=_history(solution.history, layout) if solution.history else None,
        target_names=layout.target_names,
        route=describe(solution.steps, solution.reason),
        family=layout.family,
        levels=layout.levels,
        n_dropped=layout.n_dropped,
    )


def build_path(problem: Problem, layout: Layout, grid: Grid, solutions: list[Solution]) -> Path:
    """`solutions` holds one for each target."""

    def joined(arrays: list[Array]) -> Array:
        return arrays[0] if layout.single else np.moveaxis(np.array(arrays), 0, -1)

    return Path(
        l1=grid.l1,
        l2=grid.l2,
        coef=joined([_coefficients(problem, layout, solution) for solution in solutions]),
        intercept=joined([solution.intercept for solution in solutions]),
        loss=joined([solution.loss for solution in solutions]),
        objective=joined([_objectives(problem, s, grid.l1, grid.l2) for s in solutions]),
        gap=joined([solution.gap for solution in solutions]),
        n_iter=np.max([solution.n_iter for solution in solutions], axis=0),
        converged=np.all([solution.converged for solution in solutions], axis=0),
        solver=solutions[0].solver,
        passes=problem.data.passes,
        feature_names=layout.feature_names,
        target_names=layout.target_names,
        route=describe(steps_of(solutions), solutions[0].reason),
        family=layout.family,
        levels=layout.levels,
        n_dropped=layout.n_dropped,
    )


def _coefficients(problem: Problem, layout: Layout, solution: Solution) -> Array:
    coef = solution.coef[:, : layout.p]
    return coef if problem.unit == 1 else coef / problem.unit


def _objectives(
    problem: Problem, solution: Solution, l1: Array | float, l2: Array | float
) -> Array:
    objective = solution.loss
    used = slice(None) if solution.columns is None else solution.columns
    coef = solution.coef[:, used]
    if np.count_nonzero(l1):
        objective = objective + l1 * row_dots(np.abs(coef), problem.penalty_shape.l1_weights[used])
    if np.count_nonzero(l2):
        squares = np.einsum("mj,mj,j->m", coef, coef, problem.penalty_shape.l2_weights[used])
        objective = objective + l2 * squares
    return objective


def _history(traces: list[Trace], layout: Layout) -> History:
    """A target that finished early repeats its last row."""

    def joined(parts: tuple[Array, ...]) -> Array:
        if layout.single:
            return parts[0]
        rows = np.arange(max(len(part) for part in parts))
        blank = np.full((len(rows), *parts[0].shape[1:]), np.nan)
        padded = [part.take(rows, axis=0, mode="clip") if len(part) else blank for part in parts]
        return np.stack(padded, axis=-1)

    loss, objective, coef, gradient = map(joined, zip(*traces, strict=True))
    if coef.shape[1] == 0:  # only the loss was recorded
        return History(loss, objective, None, None)
    return History(loss, objective, coef[:, : layout.p], gradient[:, : layout.p])
