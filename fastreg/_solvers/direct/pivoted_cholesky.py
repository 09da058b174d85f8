"""Cholesky with pivoting, for columns that are plainly dependent, such as a dummy for each level.

Pivoting stops at the columns that the Gram matrix cannot tell from combinations of the others. Each
gives a vector v for which `X @ v` should vanish, and a pass over the rows checks that it does. That
costs a few passes, where QR would cost about ten Gram matrices.
"""

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from fastreg._data.block import Block
from fastreg._data.evaluation import Models
from fastreg._data.triangle import Triangle
from fastreg._planning import tolerances
from fastreg._runtime import memory
from fastreg._solvers.direct import rank
from fastreg._solvers.direct.doubtful import residual_dof, telling_columns
from fastreg._solvers.direct.factor import Factor, Pivoted, scaled_gram
from fastreg._solvers.direct.minimum_norm import dependence
from fastreg._solvers.problem import Problem
from fastreg._types import Array

MOST_CHECKS = 4  # passes; each refines the null vectors, which start with the factor's error


def pivoted_factor(problem: Problem, ridge: Array) -> Factor | None:
    """A factor of independent columns with the dependence of the rest, if the rows confirm it."""
    centred = problem.centred
    assert centred.gram is not None
    factor, others = _pivot(problem, ridge)
    null = -factor.solve(centred.gram[others])
    null[np.arange(len(others)), others] = 1.0
    noise = rank.Noise.of(problem, centred, ridge, factor.largest)
    residual: Array | None = np.zeros(len(others))
    if problem.profile.has_rows:
        sound = rank.is_refinable(problem, centred, ridge, factor)
        residual = confirm(problem, ridge, factor.solve, null, noise) if sound else None
    if residual is None:
        return None
    combination = -null[:, factor.basic].T
    factor.dependence = dependence(factor, others, combination, residual, noise.arithmetic)
    doubtful = null[~factor.dependence.exact]
    return None if len(doubtful) and _may_explain_y(problem, ridge, factor, doubtful) else factor


def _pivot(problem: Problem, ridge: Array) -> tuple[Factor, Array]:
    """The factor of the columns whose pivots are large enough, and the other live columns."""
    centred = problem.centred
    assert centred.gram is not None
    live = centred.sd > 0
    matrix, scale = scaled_gram(centred.gram, ridge, live)
    matrix = matrix[: len(scale)]
    np.fill_diagonal(matrix, live)
    cut = tolerances.SUSPECT_PIVOT_WITHOUT_ROWS
    if problem.profile.has_rows:  # a pivot is a squared length, which sums the noise of p columns
        noise = (rank.Noise.of(problem, centred, ridge, 1.0).total * scale).max()
        cut = max(tolerances.SUSPECT_PIVOT, len(scale) * (tolerances.ESTIMATE_MARGIN * noise) ** 2)
    pivoted = Pivoted.of(matrix, cut)
    return pivoted.factor(scale), pivoted.others[live[pivoted.others]]


def confirm(
    problem: Problem, ridge: Array, solve: Callable[[Array], Array], null: Array, noise: rank.Noise
) -> Array | None:
    """Refine the rows of `null` in place. Return the size of `X @ null`, if that is rounding."""
    if problem.evenly_weighted is not problem.data or len(null) == 0:
        return None
    models = Models(null, np.zeros(len(null)), problem.centred.centre, None)
    previous = np.inf
    for _ in range(MOST_CHECKS):
        state = problem.data.evaluate_many(models)
        variance = np.maximum(state.loss - problem.intercept * state.mean_residual**2, 0.0)
        squares = variance + (ridge * null**2).sum(axis=1)
        null += solve(state.correlation - ridge * null)
        exact = squares <= ((null * noise.arithmetic) ** 2).sum(axis=1)
        if (exact | (squares > previous / 4)).all():
            break
        previous = squares
    within_rounding = squares <= ((null * noise.total) ** 2).sum(axis=1)
    return np.sqrt(squares) if within_rounding.all() else None


def _may_explain_y(problem: Problem, ridge: Array, factor: Factor, null: Array) -> bool:
    """Whether these doubtful directions may explain a target, which takes QR to settle."""
    centred = problem.centred
    data = problem.data
    count = len(null)
    directions = Models(null, np.zeros(count), centred.centre, None)
    fits = Models(factor.solve(centred.xy), centred.y_centre, centred.centre, np.arange(data.k))
    R = data.total(_residual_triangle, directions, fits).R / np.sqrt(data.weight)
    dof = residual_dof(problem, ridge, factor.basic)
    return any(
        len(telling_columns(R[:, :count], R[:, count + target], dof, centred.yy[target]))
        for target in range(data.k)
    )


def _residual_triangle(block: Block, directions: Models, fits: Models) -> Triangle:
    """The R of the weighted residuals of both sets of models, side by side."""

    def factor(rows: slice) -> Triangle:
        part = block.take_rows(rows)
        residuals = np.vstack([part.residuals(directions), part.residuals(fits)])
        return Triangle.of((residuals * np.sqrt(part.row_weights())).T)

    height = memory.SCRATCH // (len(directions.coef) + len(fits.coef))
    return reduce(add, map(factor, block.pieces(height)))
