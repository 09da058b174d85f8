"""A ridge path from one run of conjugate gradients, for data whose decomposition would be dear.

With P the penalty weights, `G + l2 * P` has the same Krylov space at every l2. Conjugate gradients
at the least penalty build its Lanczos basis V, in which that system is a tridiagonal matrix T:

    coef = V (T + (l2 - least) I)⁻¹ e₁ norm(xy)

Each larger penalty converges sooner, so the whole path costs the passes of its hardest fit. No
other scaling of the columns is possible, and the route declines if that makes the steps too many.

A few columns A are set apart: those with no penalty, and those whose units dwarf the others'. They
are projected out of the rest, R. With `B = G[R, A]`, their own penalty then returns as the term
`B W Bᵀ`, where `W = G[A, A]⁻¹ - (G[A, A] + l2 * P[A])⁻¹`. That costs one more run for each.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh_tridiagonal

from fastreg._kernels.conjugate import weighted_square
from fastreg._planning.costs import MOST_EXTRA_SOLVES
from fastreg._planning.tolerances import (
    CG_DRIFT,
    CG_SOUND_CONDITION,
    ODD_UNITS,
    TEN_DIGITS,
    WELL_CONDITIONED,
)
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, filled, reciprocal, row_dots

RESOLUTION = 1e-13  # how far the residual may shrink before the steps follow its rounding


def solve_shifted(problem: Problem, l2: Array, target: int, max_steps: int) -> Solution | None:
    """A row for each penalty. Every penalty must be positive."""
    weights = problem.ridge(1.0)
    xy = problem.centred.xy[target]
    apart = _apart(problem.centred.sd, weights)
    is_inside = problem.centred.sd > 0
    is_inside[apart] = False
    units = np.zeros((len(apart), len(xy)))
    units[np.arange(len(apart)), apart] = 1.0
    rows = np.array([problem.normal_matmul(0 * weights, unit) for unit in units]).reshape(
        units.shape
    )
    own = rows[:, apart]
    sd = problem.centred.sd[apart]
    if len(apart) and not np.linalg.cond(own / np.outer(sd, sd)) < WELL_CONDITIONED:
        return None
    border = rows * is_inside
    regression = np.linalg.solve(own, border)
    ridge = l2.min() * weights

    def matmul(vector: Array) -> Array:
        product = problem.normal_matmul(ridge, vector)
        return product - row_dots(border.T, row_dots(regression, vector)) if len(apart) else product

    sides = [xy - row_dots(regression.T, xy[apart]), *border[: len(apart) * weights[apart].any()]]
    runs = []
    for side in sides:
        if (run := _at_each_shift(matmul, side, weights * is_inside, l2, max_steps)) is None:
            return None
        runs.append(run)
    coef = _with_apart(
        [solved for solved, _ in runs], own, border, l2[:, None] * weights[apart], xy[apart], apart
    )
    targets = filled(len(l2), target, np.intp)
    loss = problem.best_losses(coef, targets)
    solution = Solution.direct(coef, problem.intercepts(coef, targets), loss)
    solution.n_iter[:] = sum(steps for _, steps in runs)
    return solution


def _apart(sd: Array, weights: Array) -> Array:
    """The columns with no penalty, and any few that are heavy."""
    is_penalised = (sd > 0) & (weights > 0)
    sizes = sd * np.sqrt(reciprocal(weights, is_penalised))
    typical = np.median(sizes[is_penalised]) if is_penalised.any() else 0.0
    is_heavy = sizes > ODD_UNITS * typical
    is_heavy &= np.count_nonzero(is_heavy) <= MOST_EXTRA_SOLVES
    return np.flatnonzero(is_heavy | ((sd > 0) & (weights == 0)))


def _with_apart(
    solved: list[Array], own: Array, border: Array, ridges: Array, xy: Array, apart: Array
) -> Array:
    """All the coefficients, from the solutions for y and then for any columns of the border."""
    coef, *for_border = solved
    penalties = ridges[:, :, None] * np.eye(len(apart))
    inverses = np.linalg.inv(own + penalties)
    if for_border:  # by Woodbury's formula
        V = np.array(for_border)
        W = np.linalg.solve(own, penalties @ inverses)
        system = np.eye(len(apart)) + W @ np.einsum("aj,bmj->mab", border, V)
        left = xy - np.einsum("aj,mj->ma", border, coef)
        coef += np.einsum("ma,amj->mj", np.linalg.solve(system, W @ left[..., None])[..., 0], V)
    left = xy - np.einsum("aj,mj->ma", border, coef)
    coef[:, apart] = np.einsum("mab,mb->ma", inverses, left)
    return coef


def _at_each_shift(
    matmul: Callable[[Array], Array], side: Array, weights: Array, l2: Array, max_steps: int
) -> tuple[Array, int] | None:
    """The solutions on the columns of positive weight, and the steps that they took."""
    least = float(l2.min())
    scale = reciprocal(weights, where=weights > 0)
    steps = ConjugateSteps(matmul, scale.__mul__, side.copy())
    if not (steps.norm > 0 and memory.fits(2 * max_steps * len(scale))):
        return None

    basis = []
    hardest = np.zeros(len(scale))  # the coefficients at the least penalty
    size = 0.0
    with Progress("path", None) as progress:
        while steps.norm > max(TEN_DIGITS * least * size / 2, RESOLUTION * steps.first_norm):
            if steps.count == max_steps:
                return None
            basis.append(steps.residual * (scale / steps.norm))
            steps.add_to(hardest)
            size = weighted_square(weights, hardest) ** 0.5
            progress.advance()

    if (tridiagonal := steps.tridiagonal()) is None:
        return None
    values, vectors = eigh_tridiagonal(*tridiagonal)
    error = (steps.norm + CG_DRIFT * steps.first_norm) / max(values[0], least)
    if not (error <= TEN_DIGITS * size and values[-1] < CG_SOUND_CONDITION * values[0]):
        return None
    in_basis = steps.first_norm * vectors[0] / (values + (l2 - least)[:, None]) @ vectors.T
    return in_basis @ np.array(basis), steps.count
