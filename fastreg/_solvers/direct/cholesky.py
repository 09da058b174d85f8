"""Least squares and ridge by Cholesky on the normal equations.

    (XᵀWX + ridge) @ coef = XᵀWy        with X and y centred, and W the shares of the weight

One pass forms the Gram matrix in n p² / 2 multiplications, and the factor takes p³ / 6 more. This
is the usual route on tall data. The Gram matrix squares the condition number, so the answer is
refined when that could show, and the route declines when refinement would not converge.
"""

import numpy as np

from fastreg._kernels.linalg.cholesky import needs_refinement
from fastreg._kernels.linalg.covariance import explained
from fastreg._planning import tolerances
from fastreg._planning.planner import sample_stride
from fastreg._planning.tolerances import EPS, FLOAT32_SQUARES, GRAM_ERROR, TINY
from fastreg._solvers.direct import rank
from fastreg._solvers.direct.factor import Factor, factorise, with_rank
from fastreg._solvers.direct.minimum_norm import minimise_norm
from fastreg._solvers.direct.pivoted_cholesky import pivoted_factor
from fastreg._solvers.direct.refinement import refine
from fastreg._solvers.problem import Centred, Problem
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array


def solve_cholesky(problem: Problem, l2: float) -> Solution | None:
    problem = problem.with_gram()
    factor = cholesky_factor(problem, l2)
    return solve_by_factor(problem, problem.centred, l2, factor) if factor else None


def float32_moments(problem: Problem) -> Centred | None:
    """With a Gram matrix summed in float32, at half the cost; or None if that is out of range."""
    statistics = problem.data.float32_statistics()
    variance = statistics.variance
    constant = (variance == 0) & (statistics.offset == 0)
    in_range = constant | ((variance > 1 / FLOAT32_SQUARES) & (variance < FLOAT32_SQUARES))
    is_sound = statistics.weight > 0 and in_range.all()
    return problem.centre(statistics, with_gram=True) if is_sound else None


def solve_cholesky_float32(problem: Problem, l2: float) -> Solution | None:
    """Passes in float64 make up for the rough Gram matrix."""
    centred = float32_moments(problem) if _looks_well_conditioned(problem, l2) else None
    if centred is None:
        return None
    factor = _definite_factor(problem, centred, problem.ridge(l2), tolerances.FLOAT32_GRAM_ERROR)
    if factor is None or not factor.error < tolerances.QUICKLY_REFINABLE_ERROR:
        return None
    return solve_by_factor(problem, centred, l2, factor)


def _looks_well_conditioned(problem: Problem, l2: float) -> bool:
    """Ask a sample of the rows, where that is cheap, so that no float32 Gram matrix is wasted."""
    stride = sample_stride(problem.profile)
    if stride == 0:
        return True
    sample = problem.data.sample_statistics(stride)
    if not (sample.weight > 0 and np.isfinite(sample.variance).all()):
        return False
    centred = problem.centre(sample, with_gram=True)
    assert centred.gram is not None
    factor = factorise(centred.gram, problem.ridge(l2), centred.sd > 0)
    return factor is not None and factor.condition < tolerances.REFINE_FROM_CONDITION


def cholesky_factor(problem: Problem, l2: float) -> Factor | None:
    """A factor that refinement can rely on, or None. The problem must use its Gram matrix."""
    centred = problem.centred
    ridge = problem.ridge(l2)
    return _definite_factor(problem, centred, ridge, GRAM_ERROR) or pivoted_factor(problem, ridge)


def _definite_factor(
    problem: Problem, centred: Centred, ridge: Array, gram_error: float
) -> Factor | None:
    """The factor, if it proves that no columns are dependent."""
    assert centred.gram is not None
    factor = factorise(centred.gram, ridge, centred.sd > 0, gram_error)
    return factor if factor and rank.is_refinable(problem, centred, ridge, factor) else None


def solve_by_factor(
    problem: Problem, centred: Centred, l2: float, factor: Factor
) -> Solution | None:
    data = problem.data
    ridge = problem.ridge(l2)
    targets = np.arange(data.k)
    coef = factor.solve(centred.xy)
    # At the optimum, the correlations are `ridge * coef`.
    loss = np.maximum(centred.yy - explained(coef, centred.xy, ridge * coef).sum(axis=1), 0.0)
    solution = Solution.direct(coef, problem.intercepts(coef, targets, centred), loss)
    if not problem.profile.has_rows:
        if factor.error > tolerances.TRUSTED_ERROR or not _adds_nothing(
            centred, factor, ridge, coef
        ):
            solution.status[:] = Status.NEEDS_ROWS
    elif _is_inexact(centred, factor, loss, data.n * data.p) and not refine(
        problem, centred, ridge, factor, solution, targets
    ):
        return None
    minimise_norm(problem, centred, factor, solution, targets)
    if l2 == 0:
        return with_rank(solution, factor)
    gram_error = factor.error / factor.condition**2
    return with_rank(solution, _definite_factor(problem, centred, problem.ridge(0), gram_error))


def _is_inexact(centred: Centred, factor: Factor, loss: Array, size: int) -> bool:
    unexplained = float((loss / (centred.yy + TINY)).min(where=centred.yy > 0, initial=1.0))
    return factor.error > tolerances.TEN_DIGITS or needs_refinement(
        factor.condition, unexplained, size
    )


def _adds_nothing(centred: Centred, factor: Factor, ridge: Array, coef: Array) -> bool:
    """Without rows, true dependence shows only in that the columns have no correlation left."""
    if factor.dependence is None or centred.gram is None:
        return True
    columns = factor.dependence.columns
    correlation = centred.xy[:, columns] - coef @ centred.gram[:, columns]
    size = np.sqrt(centred.yy) + np.abs(coef) @ centred.sd
    length = centred.sd[columns] + centred.sd[factor.basic] @ np.abs(factor.dependence.combination)
    within_rounding = np.abs(correlation) <= 16 * EPS * np.outer(size, length)
    return bool(within_rounding.all() and not ridge[columns].any())
