"""Conjugate gradients as `auto` runs them: until the coefficients, not just the loss, are accurate.

They solve `(G + ridge) @ coef = xy`, where G is the Gram matrix, at one pass a step. With g the
residual of that system and λ its least eigenvalue, both scaled by the preconditioner,

    norm(error of coef) <= norm(g) / λ

The ridge bounds λ from below. Once g is down to rounding, the steps themselves estimate it. If that
leaves the error too large, the solve is repeated on a residual taken in double-double arithmetic.
This runs on sparse or chunked data whose Gram matrix would cost over a hundred passes.
"""

from functools import partial

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._kernels.optimality import gap_error
from fastreg._planning import tolerances
from fastreg._planning.tolerances import CG_ACCURACY, CG_DRIFT, CG_RESOLUTION, EPS
from fastreg._runtime.progress import Progress
from fastreg._solvers.iterative.conjugate_gradient import ConjugateGradients
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array, dot

MOST_ROUNDS = 3


def solve_accurate_cg(
    problem: Problem, l2: float, max_iter: int | None, last_resort: bool
) -> Solution:
    """Without a ridge on every column no scaling is used, so the answer is that of minimum norm.

    `last_resort` says that no direct solver can take over.
    """
    most_condition = (
        tolerances.CG_USABLE_CONDITION if last_resort else tolerances.CG_SOUND_CONDITION
    )
    limit = ConjugateGradients.default_max_iter if max_iter is None else max_iter
    system = _System(problem, l2, most_condition)
    with Progress("cg", None) as progress:
        parts = [system.solve(target, limit, progress) for target in range(problem.data.k)]
    return Solution.stack(parts)


class _System:
    def __init__(self, problem: Problem, l2: float, most_condition: float) -> None:
        self.problem = problem
        self.centred = problem.centred
        self.ridge = problem.ridge(l2)
        self.matmul = partial(problem.normal_matmul, self.ridge)
        live = self.centred.sd > 0
        self.to_unit_diagonal = np.where(live, 1 / (self.centred.sd**2 + self.ridge), 0.0)
        self.scale = self.to_unit_diagonal if self.ridge.all() else live * 1.0
        self.metric = np.where(live, 1 / self.scale, 0.0)
        # The lower bound on λ that the ridge gives, and the least λ that is allowed without one.
        self.floor = float((self.ridge * self.scale).min(where=live, initial=1.0))
        self.least_allowed = float((self.scale * self.centred.sd**2).max()) / most_condition

    def _norm(self, coef: Array) -> float:
        return float(np.sqrt(dot(self.metric * coef, coef)))

    def solve(self, target: int, max_iter: int, progress: Progress) -> Solution:
        coef = np.zeros(self.problem.data.p)
        done = 0
        least = np.inf
        residual = (
            self.centred.xy[target].copy() if self.floor else self._precise_residual(target, coef)
        )
        # However small a correlation is, its rounding is set by the size of y.
        noise = EPS**2 * self.centred.yy[target] * np.count_nonzero(self.centred.sd)
        for _ in range(MOST_ROUNDS):
            steps = ConjugateSteps(self.matmul, self.scale.__mul__, residual)
            noise += CG_RESOLUTION**2 * self._square(residual)
            # An estimate of λ is trusted only once a whole round has had the chance to find it.
            trusted = self.floor if least == np.inf else least
            while done < max_iter and self._square(residual) > noise:
                if steps.norm <= 0.9 * CG_ACCURACY * trusted * self._norm(coef):
                    break
                coef += steps.next()
                done += 1
                progress.advance()
            least = max(min(least, steps.least_eigenvalue()), self.floor)
            resolved = self.floor > 0 or least > self.least_allowed
            error = steps.norm + CG_DRIFT * steps.first_norm
            accurate = not steps.count or error <= CG_ACCURACY * least * self._norm(coef)
            if accurate or done == max_iter or not resolved:
                break
            residual = self._precise_residual(target, coef)
            noise = 0.0
        return self._result(target, coef, done, done < max_iter and accurate and resolved)

    def _square(self, residual: Array) -> float:
        return dot(self.to_unit_diagonal * residual, residual)

    def _precise_residual(self, target: int, coef: Array) -> Array:
        point = Point.of(coef, self.problem.intercepts(coef[None], target)[0])
        state = self.problem.data.evaluate_precisely(target, self.centred.centre, point)
        return state.correlation - self.ridge * coef

    def _result(self, target: int, coef: Array, done: int, converged: bool) -> Solution:
        problem = self.problem
        centred = self.centred
        state = problem.data.evaluate(
            target, centred.centre, Point.of(coef, centred.y_centre[target])
        )
        solution = Solution.direct(
            coef[None], problem.intercepts(coef[None], target), np.array([state.loss])
        )
        solution.n_iter[0] = done
        solution.status[0] = Status.CONVERGED if converged else Status.UNSETTLED_COEFFICIENTS
        if self.floor > 0:  # the excess of the objective is at most norm(g)**2 / λ
            residual = state.correlation - self.ridge * coef
            rounding = gap_error(dot(np.abs(coef), centred.sd), centred.yy[target] ** 0.5)
            solution.gap[0] = dot(self.scale * residual, residual) / self.floor + rounding
        return solution
