"""A ridge path from one run of conjugate gradients, for data whose decomposition would be dear.

With P the penalty weights, `G + l2 * P` has the same Krylov space at every l2. Conjugate gradients
at the least penalty build its Lanczos basis V, in which that system is a tridiagonal matrix T:

    coef = V (T + (l2 - least) I)⁻¹ e₁ norm(xy)

Each larger penalty converges sooner, so the whole path costs the passes of its hardest fit. No
other scaling of the columns is possible, and the route declines if that makes the steps too many.
"""

from functools import partial

import numpy as np
from scipy.linalg import eigh_tridiagonal

from fastreg._kernels.conjugate import weighted_square
from fastreg._planning.tolerances import CG_DRIFT, CG_SOUND_CONDITION, TEN_DIGITS
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, filled, reciprocal

RESOLUTION = 1e-13  # how far the residual may shrink before the steps follow its rounding


def solve_shifted(problem: Problem, l2: Array, target: int, max_steps: int) -> Solution | None:
    """A row for each penalty. Every column must be penalised, and every penalty positive."""
    least = float(l2.min())
    weights = problem.ridge(1.0)
    scale = reciprocal(weights, where=problem.centred.sd > 0)
    matmul = partial(problem.normal_matmul, least * weights)
    steps = ConjugateSteps(matmul, scale.__mul__, problem.centred.xy[target].copy())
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
    coef = in_basis @ np.array(basis)
    targets = filled(len(l2), target, np.intp)
    loss = problem.best_losses(coef, targets)
    solution = Solution.direct(coef, problem.intercepts(coef, targets), loss)
    solution.n_iter[:] = steps.count
    return solution
