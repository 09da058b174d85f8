"""The normal equations, from one fused pass, refined when their error could show."""

import numpy as np
from scipy.linalg import lapack

from .._types import Array
from ..data.block import Models
from ..errors import UnsuitableSolverError
from ..kernels.penalty import EPS
from ..kernels.small import needs_refinement
from ..problem import Centred, Problem, Solution
from .base import DirectSolver
from .factor import (
    Factor,
    describe,
    factorise,
    minimise_norm,
    noise,
    record_dependence,
    refine,
    scaled_gram,
)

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
        solution = Solution.direct(
            self.name, coef, problem.intercepts(coef, slice(None), centred), loss
        )
        unexplained = float((loss / (centred.yy + 1e-300)).min(where=centred.yy > 0, initial=1.0))
        inexact = factor.error > 1e-10 or needs_refinement(
            factor.condition, unexplained, data.n * data.p
        )
        if not data.has_rows:
            if factor.error > 1e-6 or not _explains_dependent_columns(centred, factor, ridge, coef):
                solution.converged[:], solution.advice = False, _ONE_PASS_IS_NOT_ENOUGH
        elif inexact and not refine(problem, centred, ridge, factor, solution):
            return None
        minimise_norm(factor, centred.centre, solution)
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
    if factor is None or not factor.error < WORST_ERROR:
        return None
    return (
        factor
        if factor.smallest > 4 * (noise(problem, centred, ridge) * factor.scale).max()
        else None
    )


def _pivoted_factor(problem: Problem, centred: Centred, ridge: Array) -> Factor | None:
    """Set aside the columns that look dependent in the Gram matrix, if the rows confirm it."""
    assert centred.gram is not None
    live, levels = centred.sd > 0, noise(problem, centred, ridge)
    matrix, scale = scaled_gram(centred.gram, ridge, live)
    matrix = matrix[: len(scale)]
    np.fill_diagonal(matrix, live)
    cut = (
        max(1e-11, 16 * len(scale) * (levels * scale).max() ** 2)
        if problem.data.has_rows
        else 1e-13
    )
    upper, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=cut, overwrite_a=True)
    basic, others = pivots[:rank] - 1, pivots[rank:][live[pivots[rank:] - 1]] - 1
    factor = Factor.of(
        np.ascontiguousarray(np.triu(upper[:rank, :rank]).T), scale[basic], basic, 4 * EPS
    )
    null = -factor.solve(centred.gram[others])
    null[np.arange(len(others)), others] = 1.0
    if problem.data.has_rows:
        sound = factor.error < WORST_ERROR and factor.smallest > 4 * (levels * scale)[basic].max(
            initial=0
        )
        if not (sound and _confirm_null_vectors(problem, ridge, factor, null, levels)):
            return None
    record_dependence(factor, others, -null[:, basic].T, levels)
    return factor


def _confirm_null_vectors(
    problem: Problem, ridge: Array, factor: Factor, null: Array, levels: Array
) -> bool:
    """Refine the rows of `null` in place, and tell whether X sends each to zero, up to rounding."""
    if problem.evenly_weighted is not problem.data or len(null) == 0:
        return False
    for _ in range(3):
        found = problem.data.evaluate_many(
            Models(null, np.zeros(len(null)), problem.centred().centre, None)
        )
        squares = (
            found[:, -1] - problem.intercept * found[:, -2] ** 2 + (ridge * null**2).sum(axis=1)
        )
        null += factor.solve(found[:, : problem.data.p] - ridge * null)
        if np.all(squares <= ((null * levels) ** 2).sum(axis=1)):
            return True
    return False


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
