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
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps, scaling_by
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, filled, reciprocal, row_dots

RESOLUTION = 1e-13  # how far the residual may shrink before the steps follow its rounding


def solve_shifted(problem: Problem, l2: Array, target: int, max_steps: int) -> Solution | None:
    """A row for each penalty. Every penalty must be positive."""
    apart = _Apart(problem)
    if not apart.is_sound:
        return None
    xy = problem.centred.xy[target]
    ridge = problem.ridge(float(l2.min()))

    def matmul(vector: Array) -> Array:
        return apart.projected(problem.repeated_matmul(ridge, vector))

    solved = []
    n_iter = 0
    for side in apart.right_sides(xy):
        if (run := _at_each_shift(matmul, side, apart.other_weights, l2, max_steps)) is None:
            return None
        solved.append(run[0])
        n_iter += run[1]
    coef = apart.complete(solved, xy, l2)
    targets = filled(len(l2), target, np.intp)
    loss = problem.best_losses(coef, targets)
    solution = Solution.direct(coef, problem.intercepts(coef, targets), loss)
    solution.n_iter[:] = n_iter
    return solution


class _Apart:
    """The columns A. Vectors keep all p items, and those of A do not count in the steps."""

    def __init__(self, problem: Problem) -> None:
        sd = problem.centred.sd
        weights = problem.ridge(1.0)
        self._columns = columns = _unpenalised_or_heavy(sd, weights)
        self._weights = weights[columns]
        self.other_weights = weights * (sd > 0)
        self.other_weights[columns] = 0.0
        rows = np.zeros((len(columns), len(sd)))
        for row, column in zip(rows, columns, strict=True):
            row[column] = 1.0
            row[:] = problem.repeated_matmul(None, row)
        self._own = rows[:, columns]  # G[A, A]
        self._border = rows * (self.other_weights > 0)  # Bᵀ
        scaled = self._own / np.outer(sd[columns], sd[columns])
        self.is_sound = len(columns) == 0 or np.linalg.cond(scaled) < WELL_CONDITIONED

    def projected(self, correlation: Array) -> Array:
        """What is left of the correlations with R, once those with A are fitted."""
        if len(self._columns) == 0:
            return correlation
        fitted = np.linalg.solve(self._own, correlation[self._columns])
        return correlation - row_dots(self._border.T, fitted)

    def right_sides(self, xy: Array) -> list[Array]:
        """That of y, and then B's columns if any of A has a penalty."""
        return [self.projected(xy), *(self._border if self._weights.any() else [])]

    def complete(self, solved: list[Array], xy: Array, l2: Array) -> Array:
        """All the coefficients, from the solutions for each of `right_sides`."""
        coef, *for_border = solved
        penalties = l2[:, None, None] * np.diag(self._weights)
        inverses = np.linalg.inv(self._own + penalties)

        def left_for_apart() -> Array:
            return np.asarray(xy[self._columns] - np.einsum("aj,mj->ma", self._border, coef))

        if for_border:  # by Woodbury's formula
            V = np.array(for_border)
            W = np.linalg.solve(self._own, penalties @ inverses)
            system = np.eye(len(V)) + W @ np.einsum("aj,bmj->mab", self._border, V)
            shares = np.linalg.solve(system, W @ left_for_apart()[..., None])[..., 0]
            coef += np.einsum("ma,amj->mj", shares, V)
        coef[:, self._columns] = np.einsum("mab,mb->ma", inverses, left_for_apart())
        return coef


def _unpenalised_or_heavy(sd: Array, weights: Array) -> Array:
    """The heavy columns count only if they are few."""
    is_penalised = (sd > 0) & (weights > 0)
    sizes = sd * np.sqrt(reciprocal(weights, is_penalised))
    typical = np.median(sizes[is_penalised]) if is_penalised.any() else 0.0
    is_heavy = sizes > ODD_UNITS * typical
    is_heavy &= np.count_nonzero(is_heavy) <= MOST_EXTRA_SOLVES
    return np.flatnonzero(is_heavy | ((sd > 0) & (weights == 0)))


def _at_each_shift(
    matmul: Callable[[Array], Array], side: Array, weights: Array, l2: Array, max_steps: int
) -> tuple[Array, int] | None:
    """The solutions on the columns of positive weight, and the steps that they took."""
    least = float(l2.min())
    scale = reciprocal(weights, where=weights > 0)
    steps = ConjugateSteps(matmul, scaling_by(scale), side.copy())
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
