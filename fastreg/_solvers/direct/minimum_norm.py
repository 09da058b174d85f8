"""Among the coefficients that give the same fitted values, find those of smallest norm.

Solvers leave dependent columns at zero. If those are `X[:, basic] @ T`, then any u on the basic
columns and v on the dependent ones with `u + T @ v = coef` fit as well. This finds the shortest.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from fastreg._planning.tolerances import CHANCE_GAIN, ESTIMATE_MARGIN, PERFECT_FIT, TEN_DIGITS
from fastreg._solvers.direct.factor import Dependence, Factor, graded_qr
from fastreg._solvers.direct.rank import combined_noise
from fastreg._solvers.direct.refinement import measure
from fastreg._solvers.problem import Centred, Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, row_dots


def dependence(
    factor: Factor, columns: Array, combination: Array, residual: Array, noise: Array
) -> Dependence:
    """How `columns` depend on the factor's, less the terms that are only rounding.

    Left in, such a term would let a column of tiny units pull the minimum-norm answer far away.
    `residual` is what each combination leaves of its column, and `noise` that of the arithmetic.
    """
    floor = combined_noise(noise, factor.basic, columns, combination)
    allowed = np.maximum(floor, residual)
    if len(factor.L):
        scaled = combination / factor.scale[:, None]
        inverse = lapack.dtrtri(factor.L.T)[0]
        uncertain = np.abs(scaled) <= np.outer(np.linalg.norm(inverse, axis=1), allowed)
        harmless = (
            np.linalg.norm(factor.L.T @ (scaled * uncertain), axis=0) <= ESTIMATE_MARGIN * allowed
        )
        combination = np.where(uncertain & harmless, 0.0, combination)
    return Dependence(
        columns, combination, (1 + ESTIMATE_MARGIN) * allowed, exact=residual <= floor
    )


def minimise_norm(
    problem: Problem, centred: Centred, factor: Factor, solution: Solution, targets: Array
) -> None:
    """Share the coefficients of `solution` out over the dependent columns, which hold zeros.

    Columns that are dependent only up to their stored rounding change the fitted values a little.
    The loss is then measured again. If it has risen by more than chance, those columns stay out.
    """
    if factor.dependence is None:
        return
    everything = factor.dependence
    left = np.arange(len(targets))
    attempts = (
        [everything] if everything.exact.all() else [everything, everything.only(everything.exact)]
    )
    for attempt in attempts:
        before = solution if len(left) == len(targets) else solution.take(left)
        after = _shortest(problem, centred, factor.basic, attempt, before, targets[left])
        dof = max(problem.data.n - factor.rank, 1)
        # The second term lets a perfect fit lose its last few digits.
        limit = before.loss * (1 + CHANCE_GAIN / dof) + PERFECT_FIT * centred.yy[targets[left]]
        accepted = after.loss <= limit
        if accepted.all():
            solution.put(left, after)
            return
        solution.put(left[accepted], after.take(accepted))
        left = left[~accepted]


def _shortest(
    problem: Problem,
    centred: Centred,
    basic: Array,
    dependence: Dependence,
    solution: Solution,
    targets: Array,
) -> Solution:
    involved = dependence.combination.any(axis=1)
    if not involved.any():
        return solution
    coef = solution.coef.copy()
    where = np.concatenate([basic[involved], dependence.columns])
    coef[:, where] = _project(coef[:, basic[involved]], dependence.combination[involved])
    change = row_dots(coef - solution.coef, centred.centre)
    moved = replace(solution, coef=coef, intercept=solution.intercept - change)
    fitted_change = row_dots(np.abs(coef[:, dependence.columns]), dependence.error)
    if problem.profile.has_rows and (fitted_change**2 > TEN_DIGITS**2 * solution.loss).any():
        measure(problem, centred, moved, targets)
    return moved


def least_penalised(coef: Array, factor: Factor, weights: Array) -> Array:
    """Each row shared out over the dependent columns, at the least `weights @ coef**2`."""
    assert factor.dependence is not None
    involved = factor.dependence.combination.any(axis=1)
    basic = factor.basic[involved]
    columns = factor.dependence.columns
    root = np.sqrt(weights)
    T = factor.dependence.combination[involved] * root[basic, None] / root[columns]
    where = np.concatenate([basic, columns])
    shared = coef.copy()
    if len(basic):
        shared[:, where] = _project(coef[:, basic] * root[basic], T) / root[where]
    return shared


def _project(basic: Array, T: Array) -> Array:
    """For each row b of `basic`, the shortest `[u, v]` with `u + T @ v = b`."""
    identity = np.eye(min(T.shape))
    if T.shape[1] <= T.shape[0]:  # few dependent columns: step along the null space
        Q, R, pivots = graded_qr(np.vstack([T, identity]))
        moved = lapack.dtrtrs(R, Q[: len(T)].T @ basic.T)[0][np.argsort(pivots)].T
        return np.hstack([basic - moved @ T.T, moved])
    Q, R, pivots = graded_qr(np.vstack([identity, T.T]))  # few independent ones: their row space
    return np.asarray((Q @ lapack.dtrtrs(R, basic.T[pivots], trans=1)[0]).T)
