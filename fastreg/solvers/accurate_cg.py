"""Conjugate gradients as `auto` runs them: until the coefficients, not just the loss, are accurate.

They solve `(G + ridge) @ coef = xy`, where G is the Gram matrix, at one pass a step. With g the
residual of that system and λ its least eigenvalue, both scaled by the preconditioner,

    norm(error of coef) <= norm(g) / λ

The ridge bounds λ from below. Once g is down to rounding, the steps themselves estimate it. If that
leaves the error too large, the solve is repeated on a residual taken in double-double arithmetic.
"""

import numpy as np

from .._types import Array
from ..kernels.optimality import gap_error
from ..kernels.penalty import EPS
from ..problem import Problem, Solution
from ..progress import Progress
from .conjugate_gradient import ConjugateSteps, dot

ACCURACY = 1e-8  # the bound on the relative error of the coefficients
RESOLUTION = 1e-11  # how far one solve may shrink its residual; much further, it follows rounding
DRIFT = 1e-15  # of the first residual: how far rounding takes the recurrence from the true one
# With no ridge, rounding leaks into any null space in proportion to the condition number of G. Past
# the first limit a direct solver does better. Past the second, directions may be doubtful.
SOUND_CONDITION, USABLE_CONDITION = 1e7, 1e12
MOST_ROUNDS = 3

STOPPED_SHORT = (
    "Conjugate gradients could not settle the coefficients in {:,} steps, and a direct solve "
    "does not fit in memory. Raise max_iter or l2, or bring the columns to similar scales."
)


def solve_accurately(problem: Problem, l2: float, max_iter: int, last_resort: bool) -> Solution:
    """Without a ridge on every column no scaling is used, so the answer is that of minimum norm.

    `last_resort` says that no direct solver can take over.
    """
    system = _System(problem, l2, USABLE_CONDITION if last_resort else SOUND_CONDITION)
    with Progress("cg", None) as progress:
        parts = [system.solve(target, max_iter, progress) for target in range(problem.data.k)]
    return Solution.stack(parts)


class _System:
    def __init__(self, problem: Problem, l2: float, most_condition: float) -> None:
        self.problem, self.centred, self.ridge = problem, problem.centred(), problem.ridge(l2)
        live = self.centred.sd > 0
        self.to_unit_diagonal = np.where(live, 1 / (self.centred.sd**2 + self.ridge), 0.0)
        self.scale = self.to_unit_diagonal if self.ridge.all() else live * 1.0
        self.metric = np.where(live, 1 / self.scale, 0.0)
        self.floor = float((self.ridge * self.scale).min(where=live, initial=1.0))
        self.least_allowed = float((self.scale * self.centred.sd**2).max()) / most_condition

    def _times(self, vector: Array) -> Array:
        product = self.problem.data.gram_times(self.centred.centre, np.append(vector, 0.0))
        return np.asarray(product[:-1] + self.ridge * vector)

    def _norm(self, coef: Array) -> float:
        return float(np.sqrt(dot(self.metric * coef, coef)))

    def solve(self, target: int, max_iter: int, progress: Progress) -> Solution:
        coef, done, least = np.zeros(self.problem.data.p), 0, np.inf
        residual = (
            self.centred.xy[target].copy() if self.floor else self._precise_residual(target, coef)
        )
        # However small a correlation is, its rounding is set by the size of y.
        noise = EPS**2 * self.centred.yy[target] * np.count_nonzero(self.centred.sd)
        for _ in range(MOST_ROUNDS):
            steps = ConjugateSteps(self._times, self.scale.__mul__, residual)
            noise += RESOLUTION**2 * self._square(residual)
            trusted = self.floor if least == np.inf else least
            while done < max_iter and self._square(residual) > noise:
                if steps.norm <= 0.9 * ACCURACY * trusted * self._norm(coef):
                    break
                coef += steps.next()
                done += 1
                progress.advance()
            least = max(min(least, steps.least_eigenvalue()), self.floor)
            resolved = self.floor > 0 or least > self.least_allowed
            error = steps.norm + DRIFT * steps.first_norm
            accurate = not steps.count or error <= ACCURACY * least * self._norm(coef)
            if accurate or done == max_iter or not resolved:
                break
            residual, noise = self._precise_residual(target, coef), 0.0
        return self._result(target, coef, done, done < max_iter and accurate and resolved)

    def _square(self, residual: Array) -> float:
        return dot(self.to_unit_diagonal * residual, residual)

    def _precise_residual(self, target: int, coef: Array) -> Array:
        point = np.append(coef, self.problem.intercepts(coef[None], target))
        found = self.problem.data.evaluate_precisely(target, self.centred.centre, point)
        return np.asarray(found[:-2] - self.ridge * coef)

    def _result(self, target: int, coef: Array, done: int, converged: bool) -> Solution:
        problem, centred = self.problem, self.centred
        found = problem.data.evaluate(
            target, centred.centre, np.append(coef, centred.y_centre[target])
        )
        solution = Solution.direct(
            "cg", coef[None], problem.intercepts(coef[None], target), found[-1:]
        )
        solution.n_iter[0], solution.converged[0] = done, converged
        if self.floor > 0:  # the excess of the objective is at most norm(g)**2 / λ
            residual = found[:-2] - self.ridge * coef
            rounding = gap_error(dot(np.abs(coef), centred.sd), centred.yy[target] ** 0.5)
            solution.gap[0] = dot(self.scale * residual, residual) / self.floor + rounding
        if not converged:
            solution.advice = STOPPED_SHORT.format(done)
        return solution
