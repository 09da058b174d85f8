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
from fastreg._kernels.conjugate import weighted_square
from fastreg._kernels.optimality import gap_error
from fastreg._planning import tolerances
from fastreg._planning.costs import MOST_EXTRA_SOLVES
from fastreg._planning.tolerances import (
    CG_ACCURACY,
    CG_DRIFT,
    CG_RESOLUTION,
    EPS,
    ODD_UNITS,
    TRUSTED_ERROR,
)
from fastreg._runtime.progress import Progress
from fastreg._solvers.direct.unpenalised import Unpenalised
from fastreg._solvers.iterative.conjugate_gradient import ConjugateGradients
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps, scaling_by
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution, Status
from fastreg._types import Array, dot

MOST_ROUNDS = 3
TYPICAL_SAMPLE = 1000  # columns, whose median spread stands for that of all


def solve_accurate_cg(
    problem: Problem, l2: float, max_iter: int | None, last_resort: bool
) -> Solution:
    """`last_resort` says that no direct solver can take over."""
    most_condition = (
        tolerances.CG_USABLE_CONDITION if last_resort else tolerances.CG_SOUND_CONDITION
    )
    limit = ConjugateGradients.default_max_iter if max_iter is None else max_iter
    with Progress("cg", None) as progress:
        odd = _in_odd_units(problem) if l2 == 0 else np.empty(0, np.intp)
        system = _System(problem, l2, most_condition, odd)
        null = system.null_vectors(limit, progress)
        if null is None:
            system = _System(problem, l2, most_condition, odd[:0])
        parts = [system.solve(target, null, limit, progress) for target in range(problem.data.k)]
    return Solution.stack(parts)


def _in_odd_units(problem: Problem) -> Array:
    """The columns in far other units than the rest, if few. Wide data can do without small ones."""
    sd = problem.centred.sd
    live = sd[sd > 0]
    typical = np.median(live[:: len(live) // TYPICAL_SAMPLE + 1]) if len(live) else 0.0
    is_small = (sd > 0) & (sd < typical / ODD_UNITS) & (not problem.profile.wide)
    odd = np.flatnonzero(is_small | (sd > ODD_UNITS * typical))
    return odd if len(odd) <= MOST_EXTRA_SOLVES else odd[:0]


def _may_scale(problem: Problem, l2: float) -> bool:
    """Whether there is only one answer; and on wide data, a ridge that bounds the error."""
    if l2 == 0 or problem.profile.wide:
        return bool(problem.ridge(l2).all())
    unpenalised = Unpenalised(problem, None)
    return unpenalised.well_conditioned and len(unpenalised.redundant) == 0


class _System:
    """Scaled steps end at the least scaled norm. So if there may be many answers, none are scaled.

    The exception is a few `odd` columns, for which `null_vectors` then corrects.
    """

    def __init__(self, problem: Problem, l2: float, most_condition: float, odd: Array) -> None:
        self.problem = problem
        self.centred = problem.centred
        self.ridge = problem.ridge(l2)
        self.matmul = partial(problem.repeated_matmul, self.ridge if l2 else None)
        self.odd = odd
        sd = self.centred.sd
        live = sd > 0
        self.to_unit_diagonal = np.where(live, 1 / (sd**2 + self.ridge), 0.0)
        self.scale = self.to_unit_diagonal if _may_scale(problem, l2) else live * 1.0
        if len(odd):
            self.scale[odd] = (np.median(sd[live]) / sd[odd]) ** 2
        self.metric = np.where(live, 1 / self.scale, 0.0)
        # The lower bound on λ that the ridge gives, and the least λ that is allowed without one.
        self.floor = float((self.ridge * self.scale).min(where=live, initial=1.0))
        self.least_allowed = float((self.scale * sd**2).max()) / most_condition

    def null_vectors(self, max_iter: int, progress: Progress) -> Array | None:
        """For each odd column that depends on others, the nearest null vector to its unit vector.

        The answer of minimum norm differs from ours by a combination of those. None means that
        they cannot be trusted, as where a column of tiny units has a huge coefficient.
        """
        null = np.zeros((len(self.odd), len(self.scale)))
        for vector, column in zip(null, self.odd, strict=True):
            vector[column] = self.scale[column] ** 0.5
            steps = ConjugateSteps(self.matmul, scaling_by(self.scale), -self.matmul(vector))
            while steps.norm > CG_RESOLUTION * steps.first_norm:
                if steps.count == max_iter:
                    return None
                steps.add_to(vector)
                progress.advance()
        is_dependent = np.array([self._norm(vector) > TRUSTED_ERROR for vector in null], bool)
        null[:, self.odd[~is_dependent]] = 0.0
        return None if (self.scale[self.odd[is_dependent]] > 1).any() else null[is_dependent]

    def _norm(self, coef: Array) -> float:
        return float(np.sqrt(weighted_square(self.metric, coef)))

    def solve(self, target: int, null: Array | None, max_iter: int, progress: Progress) -> Solution:
        coef = np.zeros(self.problem.data.p)
        done = 0
        least = np.inf
        residual = (
            self.centred.xy[target].copy() if self.floor else self._precise_residual(target, coef)
        )
        # However small a correlation is, its rounding is set by the size of y.
        noise = EPS**2 * self.centred.yy[target] * np.count_nonzero(self.centred.sd)
        for _ in range(MOST_ROUNDS):
            steps = ConjugateSteps(self.matmul, scaling_by(self.scale), residual)
            noise += CG_RESOLUTION**2 * self._square(residual)
            # An estimate of λ is trusted only once a whole round has had the chance to find it.
            trusted = self.floor if least == np.inf else least
            while done < max_iter and self._square(residual) > noise:
                if trusted and steps.norm <= 0.9 * CG_ACCURACY * trusted * self._norm(coef):
                    break
                steps.add_to(coef)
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
        if null is not None and len(null):
            coef -= np.linalg.lstsq(null.T, coef)[0] @ null
        return self._result(target, coef, done, done < max_iter and accurate and resolved)

    def _square(self, residual: Array) -> float:
        return weighted_square(self.to_unit_diagonal, residual)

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
            solution.gap[0] = weighted_square(self.scale, residual) / self.floor + rounding
        return solution
