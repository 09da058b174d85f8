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
from fastreg._planning.tolerances import EPS, TINY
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


def cholesky_factor(problem: Problem, l2: float) -> Factor | None:
    """A factor that refinement can rely on, or None. The problem must use its Gram matrix."""
    centred = problem.centred
    ridge = problem.ridge(l2)
    return definite_factor(problem, centred, ridge) or pivoted_factor(problem, ridge)


def definite_factor(problem: Problem, centred: Centred, ridge: Array) -> Factor | None:
    """The factor, if it proves that no columns are dependent."""
    assert centred.gram is not None
    factor = factorise(centred.gram, ridge, centred.sd > 0, centred.gram_error)
    # By Weyl's inequality, rounding the data moves no singular value by more than its norm.
    if factor is None or factor.smallest < 2 * centred.data_error:
        return None
    # Only the part of that rounding which lies along the columns changes a solve.
    factor.error += centred.data_error / problem.data.n**0.5 / factor.smallest
    return factor if rank.is_refinable(problem, centred, ridge, factor) else None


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
    return with_rank(solution, definite_factor(problem, centred, problem.ridge(0)))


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
