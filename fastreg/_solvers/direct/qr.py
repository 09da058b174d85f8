"""Least squares and ridge by QR, or by the SVD of its triangle: for any conditioning.

    [X, y] = Q @ [[R, z], [0, *]]        R @ coef = z

One pass forms the triangle by blocks of rows, in n p² multiplications, and refinement follows. QR
does not square the condition number, so this is what runs when Cholesky declines.
"""

import numpy as np
import scipy.linalg
from scipy.linalg import lapack

from fastreg._planning.tolerances import TEN_DIGITS
from fastreg._solvers.direct.basis import Basis, ColumnChoice, triangle
from fastreg._solvers.direct.cholesky import cholesky_factor
from fastreg._solvers.direct.factor import Factor, with_rank
from fastreg._solvers.direct.minimum_norm import minimise_norm
from fastreg._solvers.direct.refinement import refine
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array


def solve_qr(problem: Problem, l2: float, svd: bool = False) -> Solution:
    root = triangle(problem)
    bases = ColumnChoice(problem, root, l2).bases()
    solution = Solution.stack([_solve(problem, l2, basis, svd) for basis in bases])
    if len(bases) > 1:
        solution = solution.take(np.argsort(np.concatenate([basis.targets for basis in bases])))
    unpenalised = ColumnChoice(problem, root, 0.0).bases() if l2 else bases
    return with_rank(solution, max((basis.factor for basis in unpenalised), key=lambda f: f.rank))


def _solve(problem: Problem, l2: float, basis: Basis, svd: bool) -> Solution:
    centred = problem.centred
    factor = basis.factor
    targets = basis.targets
    coef = np.zeros((len(targets), problem.data.p))
    if len(factor.basic):
        z = basis.projected[:, targets]
        scaled = _solve_by_svd(factor, z) if svd else lapack.dtrtrs(factor.L.T, z)[0]
        coef[:, factor.basic] = scaled.T * factor.scale
    solution = Solution.direct(coef, problem.intercepts(coef, targets), centred.yy[targets])
    if not refine(problem, centred, problem.ridge(l2), factor, solution, targets):
        solution.status[:] = Status.BEYOND_FLOAT64
    minimise_norm(problem, centred, factor, solution, targets)
    return solution


def _solve_by_svd(factor: Factor, z: Array) -> Array:
    """This also replaces the factor's estimates of its singular values with the true ones."""
    U, values, Vt = scipy.linalg.svd(factor.L.T)
    factor.largest = values[0]
    factor.smallest = values[-1]
    return np.asarray(Vt.T @ (U.T @ z / values[:, None]))


def accurate_factor(
    problem: Problem, l2: float, target: int | None = None, most_error: float = TEN_DIGITS
) -> tuple[Factor, Array | None]:
    """A factor that is good enough unrefined; and if that took QR, the targets in its basis.

    It keeps the doubtful columns that `target` keeps, or by default those that any target does.
    """
    problem = problem.with_gram()
    factor = cholesky_factor(problem, l2)
    if factor and is_accurate(problem, factor, most_error):
        return factor, None
    return orthogonal_factor(problem, l2, target)


def is_accurate(problem: Problem, factor: Factor, most_error: float = TEN_DIGITS) -> bool:
    """Whether a factor is good enough unrefined, or else the best that can be had."""
    return factor.error < most_error or not problem.profile.has_rows


def orthogonal_factor(
    problem: Problem, l2: float, target: int | None = None
) -> tuple[Factor, Array]:
    """As `accurate_factor`, always by QR."""
    targets = np.arange(problem.data.k) if target is None else np.array([target])
    basis = ColumnChoice(problem, triangle(problem), l2).common_basis(targets)
    return basis.factor, basis.projected
