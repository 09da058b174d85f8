"""Orthogonal factorisations, for any conditioning: QR by blocks of rows, and its SVD."""

import numpy as np
import scipy.linalg

from .. import memory
from .._types import Array
from ..data.sums import Triangle
from ..problem import Problem, Solution
from .base import DirectSolver
from .cholesky import cholesky_factor
from .factor import Factor, describe, minimise_norm, noise, record_dependence, refine

_BEYOND_FLOAT64 = (
    "The problem is too ill-conditioned for float64. Drop nearly dependent columns, "
    "make the weights less uneven, or add an l2 penalty."
)


class QR(DirectSolver):
    name = "qr"
    always_svd = False

    def solve_smooth(self, problem: Problem, l2: float) -> Solution:
        centred, root = problem.centred(), triangle(problem)
        factor, projected = qr_factor(problem, root, l2, self.always_svd)
        coef = np.zeros(centred.xy.shape)
        if len(factor.basic):
            coef[:, factor.basic] = self.solve_triangle(factor, projected).T * factor.scale
        solution = Solution.direct(
            self.name, coef, problem.intercepts(coef, slice(None)), centred.yy
        )
        if not refine(problem, centred, problem.ridge(l2), factor, solution):
            solution.converged[:], solution.advice = False, _BEYOND_FLOAT64
        minimise_norm(factor, centred.centre, solution)
        return describe(
            solution, qr_factor(problem, root, 0.0, self.always_svd)[0] if l2 else factor
        )

    def solve_triangle(self, factor: Factor, projected: Array) -> Array:
        return np.asarray(scipy.linalg.solve_triangular(factor.L.T, projected))


class SVD(QR):
    name = "svd"
    always_svd = True

    def solve_triangle(self, factor: Factor, projected: Array) -> Array:
        U, values, Vt = scipy.linalg.svd(factor.L.T)
        factor.largest, factor.smallest = values[0], values[-1]
        return np.asarray(Vt.T @ (U.T @ projected / values[:, None]))


def triangle(problem: Problem) -> Array:
    centred = problem.centred()
    return problem.data.triangle(centred.centre, centred.y_centre, problem.intercept)


def _with_ridge(root: Array, ridge: Array) -> Array:
    if not ridge.any():
        return root
    memory.require(4 * root.shape[1] ** 2, "QR with a ridge", 'Use solver="auto" or "cg".')
    return np.vstack([root, np.sqrt(ridge)[:, None] * np.eye(len(ridge), root.shape[1])])


def _factor_columns(root: Array, columns: Array, p: int) -> tuple[Factor, Array]:
    """The factor on some columns, and the targets in its basis."""
    size = len(columns)
    R = (
        Triangle.of(np.asfortranarray(root[:, np.r_[columns, p : root.shape[1]]])).R
        if size
        else root
    )
    scale = 1 / np.linalg.norm(R[:size, :size], axis=0)
    return Factor.of(np.ascontiguousarray((R[:size, :size] * scale).T), scale, columns, None), R[
        :size, size:
    ]


def qr_factor(
    problem: Problem, root: Array, l2: float, always_svd: bool = False
) -> tuple[Factor, Array]:
    """The factor on a largest set of independent columns, and the targets in its basis."""
    centred, ridge, p = problem.centred(), problem.ridge(l2), problem.data.p
    root, live = _with_ridge(root, ridge), np.flatnonzero(centred.sd)
    levels = noise(problem, centred, ridge)
    if len(live) <= len(root) and not always_svd:
        factor, projected = _factor_columns(root, live, p)
        if factor.smallest > 4 * (levels[live] * factor.scale).max(initial=0):
            return factor, projected
    judged, judged_root = problem, root
    if problem.evenly_weighted is not problem.data:
        judged = problem.on(problem.evenly_weighted)
        judged_root = _with_ridge(triangle(judged), ridge)
        levels = noise(judged, judged.centred(), ridge)
    basic, others, combination = _split(judged_root[:, live] / levels[live])
    basic, others = live[basic], live[others]
    factor, projected = _factor_columns(root, basic, p)
    if len(others):
        judge = factor if judged is problem else _factor_columns(judged_root, basic, p)[0]
        record_dependence(judge, others, combination * levels[others] / levels[basic, None], levels)
        factor.dependence = judge.dependence
    return factor, projected


def accurate_factor(problem: Problem, l2: float) -> tuple[Factor, Array | None]:
    """A factor good to ten digits unrefined; and if that took QR, the targets in its basis."""
    factor = cholesky_factor(problem, l2)
    if factor and (factor.error < 1e-10 or not problem.data.has_rows):
        return factor, None
    return qr_factor(problem, triangle(problem), l2)


def _split(A: Array) -> tuple[Array, Array, Array]:
    """Independent columns of A, the others, and the combinations that give them.

    A is in units of its rounding, so a singular value under one is rounding. That of a wide matrix
    of rounding errors grows with its width.
    """
    if A.size == 0:
        return np.arange(0), np.arange(A.shape[1]), np.zeros((0, A.shape[1]))
    R, pivots = scipy.linalg.qr(A, mode="raw", pivoting=True, overwrite_a=True)[1:]
    threshold = max(1.0, (1 + (A.shape[1] / len(A)) ** 0.5) / 2)
    rank = int(np.sum(scipy.linalg.svdvals(R) > threshold))
    combination = scipy.linalg.solve_triangular(R[:rank, :rank], R[:rank, rank:])
    return pivots[:rank], pivots[rank:], combination
