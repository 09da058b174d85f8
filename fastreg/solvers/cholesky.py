"""The normal equations, from one fused pass, refined when their error could show."""

from functools import reduce
from operator import add

import numpy as np
from scipy.linalg import lapack

from .._types import Array
from ..data.block import MODELS_AT_ONCE, Block, Models
from ..data.sums import Triangle
from ..errors import UnsuitableSolverError
from ..kernels.penalty import EPS
from ..kernels.small import needs_refinement
from ..problem import Centred, Problem, Solution
from . import rank
from .base import DirectSolver
from .doubtful import residual_dof, telling_columns
from .factor import Factor, describe, factorise, scaled_gram
from .minimum_norm import dependence, minimise_norm
from .refinement import refine

ROUGH_FROM = 256  # columns; from here a float32 Gram matrix and two more passes cost less
ROUGH_ERROR = 3e-8
WORST_ERROR = 0.02  # beyond it refinement is too slow or unsure, and QR is the way

_TOO_ILL_CONDITIONED = 'X is too ill-conditioned for solver="cholesky". Use solver="auto" or "qr".'
_ONE_PASS_IS_NOT_ENOUGH = (
    "X is too ill-conditioned for its moments alone to give a sound answer. Fit the rows with "
    "fastreg.fit, add an l2 penalty, or centre columns before taking their powers and products."
)


class Cholesky(DirectSolver):
    name = "cholesky"

    def solve_smooth(self, problem: Problem, l2: float) -> Solution:
        data = problem.data
        if (
            data.p >= ROUGH_FROM * data.k
            and data.resident
            and not (data.sparse or data.known or problem.standardize)
        ):
            centred = problem.centre(data.rough_statistics())
            factor = definite_factor(problem, centred, problem.ridge(l2), ROUGH_ERROR)
            if (
                factor
                and factor.error < 1e-3
                and (solution := self._solve(problem, centred, l2, factor))
            ):
                return solution
        centred = problem.centred(gram=True)
        factor = cholesky_factor(problem, l2)
        if factor and (solution := self._solve(problem, centred, l2, factor)):
            return solution
        raise UnsuitableSolverError(_TOO_ILL_CONDITIONED)

    def _solve(
        self, problem: Problem, centred: Centred, l2: float, factor: Factor
    ) -> Solution | None:
        data, ridge, coef = problem.data, problem.ridge(l2), factor.solve(centred.xy)
        loss = np.maximum(centred.yy - (coef * (centred.xy + ridge * coef)).sum(axis=1), 0.0)
        targets = np.arange(data.k)
        solution = Solution.direct(
            self.name, coef, problem.intercepts(coef, targets, centred), loss
        )
        unexplained = float((loss / (centred.yy + 1e-300)).min(where=centred.yy > 0, initial=1.0))
        inexact = factor.error > 1e-10 or needs_refinement(
            factor.condition, unexplained, data.n * data.p
        )
        if not data.has_rows:
            if factor.error > 1e-6 or not _explains_dependent_columns(centred, factor, ridge, coef):
                solution.converged[:], solution.advice = False, _ONE_PASS_IS_NOT_ENOUGH
        elif inexact and not refine(problem, centred, ridge, factor, solution, targets):
            return None
        minimise_norm(problem, centred, factor, solution, targets)
        if l2 > 0:
            error = factor.error / factor.condition**2
            return describe(solution, definite_factor(problem, centred, problem.ridge(0), error))
        return describe(solution, factor)


def cholesky_factor(problem: Problem, l2: float) -> Factor | None:
    """A factor that refinement can rely on, or None."""
    centred, ridge = problem.centred(gram=True), problem.ridge(l2)
    return definite_factor(problem, centred, ridge, 4 * EPS) or _pivoted_factor(
        problem, centred, ridge
    )


def definite_factor(
    problem: Problem, centred: Centred, ridge: Array, gram_error: float
) -> Factor | None:
    """The factor, if it proves that no columns are dependent."""
    assert centred.gram is not None
    factor = factorise(centred.gram, ridge, centred.sd > 0, gram_error)
    return factor if factor and _is_sound(problem, centred, ridge, factor) else None


def _is_sound(problem: Problem, centred: Centred, ridge: Array, factor: Factor) -> bool:
    return factor.error < WORST_ERROR and rank.is_clear(problem, centred, ridge, factor)


def _pivoted_factor(problem: Problem, centred: Centred, ridge: Array) -> Factor | None:
    """Set aside the columns that look dependent in the Gram matrix, if the rows confirm it."""
    assert centred.gram is not None
    live, has_rows = centred.sd > 0, problem.data.has_rows
    matrix, scale = scaled_gram(centred.gram, ridge, live)
    matrix = matrix[: len(scale)]
    np.fill_diagonal(matrix, live)
    worst = (rank.Noise.of(problem, centred, ridge, 1.0).total * scale).max()
    cut = max(1e-11, 16 * len(scale) * worst**2) if has_rows else 1e-13
    upper, pivots, count, _ = lapack.dpstrf(matrix.T, tol=cut, overwrite_a=True)
    basic, others = pivots[:count] - 1, pivots[count:][live[pivots[count:] - 1]] - 1
    factor = Factor.of(
        np.ascontiguousarray(np.triu(upper[:count, :count]).T), scale[basic], basic, 4 * EPS
    )
    null = -factor.solve(centred.gram[others])
    null[np.arange(len(others)), others] = 1.0
    noise = rank.Noise.of(problem, centred, ridge, factor.largest)
    residual: Array | None = np.zeros(len(others))
    if has_rows:
        sound = _is_sound(problem, centred, ridge, factor)
        residual = _confirm_null_vectors(problem, ridge, factor, null, noise) if sound else None
    if residual is None:
        return None
    factor.dependence = dependence(factor, others, -null[:, basic].T, residual, noise.arithmetic)
    doubtful = null[~factor.dependence.exact]
    return None if len(doubtful) and _may_explain_y(problem, ridge, factor, doubtful) else factor


def _confirm_null_vectors(
    problem: Problem, ridge: Array, factor: Factor, null: Array, noise: rank.Noise
) -> Array | None:
    """Refine the rows of `null` in place. Return the size of `X @ null`, if that is rounding."""
    if problem.evenly_weighted is not problem.data or len(null) == 0:
        return None
    models, previous = Models(null, np.zeros(len(null)), problem.centred().centre, None), np.inf
    for _ in range(4):
        found = problem.data.evaluate_many(models)
        squares = found[:, -1] - problem.intercept * found[:, -2] ** 2
        squares = np.maximum(squares, 0.0) + (ridge * null**2).sum(axis=1)
        null += factor.solve(found[:, : problem.data.p] - ridge * null)
        exact = squares <= ((null * noise.arithmetic) ** 2).sum(axis=1)
        if np.all(exact | (squares > previous / 4)):
            break
        previous = squares
    return np.sqrt(squares) if np.all(squares <= ((null * noise.total) ** 2).sum(axis=1)) else None


def _may_explain_y(problem: Problem, ridge: Array, factor: Factor, null: Array) -> bool:
    """Whether these doubtful directions may explain a target, which takes QR to settle."""
    centred, data, count = problem.centred(), problem.data, len(null)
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
        part = block.rows(rows)
        residuals = np.vstack([part.residuals(directions), part.residuals(fits)])
        return Triangle.of(
            (residuals * np.sqrt(part.weights) if len(part.weights) else residuals).T
        )

    step = MODELS_AT_ONCE // (len(directions.coef) + len(fits.coef))
    return reduce(add, map(factor, block.pieces(max(step, 1))))


def _explains_dependent_columns(
    centred: Centred, factor: Factor, ridge: Array, coef: Array
) -> bool:
    """Without rows, the one sign of true dependence is that such columns have nothing to add."""
    if factor.dependence is None or centred.gram is None:
        return True
    columns, T = factor.dependence.columns, factor.dependence.combination
    left = centred.xy[:, columns] - coef @ centred.gram[:, columns]
    size = np.sqrt(centred.yy) + np.abs(coef) @ centred.sd
    length = centred.sd[columns] + centred.sd[factor.basic] @ np.abs(T)
    return bool(
        np.all(np.abs(left) <= 16 * EPS * np.outer(size, length)) and not ridge[columns].any()
    )
