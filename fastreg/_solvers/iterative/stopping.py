"""When an iterative solver has converged: a bound on its objective minus the optimum.

Two bounds are tried. The duality gap is useless without a penalty. The other uses the curvature:
with g the KKT residuals and H the Gram matrix plus the ridge,

    objective - optimum <= g @ H⁻¹ @ g

That is useless when columns are dependent, and needs a factor of H. Where neither applies, the
gradient must vanish almost to rounding, and no gap is reported.
"""

import numpy as np

from fastreg._kernels import optimality
from fastreg._kernels.penalty import Penalty, penalty_value
from fastreg._lazy import lazy
from fastreg._planning import tolerances
from fastreg._solvers.direct.factor import Factor, factorise
from fastreg._solvers.problem import Problem
from fastreg._types import Array, dot


class StoppingRule:
    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, tol: float, by_curvature: bool
    ) -> None:
        """`by_curvature` lets it form and factor the Gram matrix, once it is near the optimum."""
        self._problem = problem
        self._penalty = penalty
        self._tol = tol
        self._by_curvature = by_curvature
        self.centre = problem.centred.centre
        self._sd = sd = problem.centred.sd
        self._yy = float(problem.centred.yy[target])
        self._ridge = problem.ridge(penalty.l2)
        self._diagonal = np.where(sd > 0, sd**2 + self._ridge, np.inf)

    def check(
        self, coef: Array, correlation: Array, loss: float, intercept_gap: float
    ) -> tuple[bool, float]:
        """Whether `tol` is met, and a proven gap or NaN.

        `intercept_gap` is what the best intercept would take off the loss.
        """
        sd = self._sd
        penalty = self._penalty
        y_sd = self._yy**0.5
        objective = loss + penalty_value(penalty, coef)
        allowed = optimality.allowed_gap(self._tol, objective, self._yy) - intercept_gap
        error = optimality.gradient_error(coef, sd, y_sd)
        hidden = optimality.hidden_gap(objective, dot(np.abs(coef), sd), y_sd)
        # Coefficients that cancel on a large scale make the gradient too noisy to prove anything.
        legible = error <= tolerances.LEGIBLE_GRADIENT * y_sd
        gap = optimality.duality_gap(penalty, coef, correlation, loss - intercept_gap, sd, 0.0)
        gap_is_sound = legible or hidden <= tolerances.OBJECTIVE_NOISE * objective
        met = objective <= allowed or (gap <= allowed and gap_is_sound)
        if not met:
            residuals = optimality.kkt_residuals(penalty, coef, correlation, sd)
            square = dot(residuals / self._diagonal, residuals)
            if not self._by_curvature:
                excesses = optimality.violations(penalty, coef, correlation, sd, error * sd, 0.0)
                vanished = allowed >= 0 and excesses.max() <= 0
                met = legible and (square <= tolerances.ASSUMED_CURVATURE * allowed or vanished)
            elif square <= len(sd) * allowed:  # no eigenvalue exceeds p, so else it cannot be met
                met, bound = self._curvature_bound(residuals, allowed, error)
                met = met and (legible or bound < np.inf)
                gap = min(gap, bound)
        proven = gap + intercept_gap + hidden
        return bool(met), proven if proven < np.inf else np.nan

    @lazy
    def _factor(self) -> tuple[Factor | None, bool]:
        """A factor of H, and whether H had to be shifted to have one."""
        gram = self._problem.with_gram().centred.gram
        assert gram is not None
        factor = factorise(gram, self._ridge, self._sd > 0)
        if factor and factor.error < tolerances.QUICKLY_REFINABLE_ERROR:
            return factor, False
        return factorise(gram, self._ridge + self._shift, self._sd > 0), True

    @property
    def _shift(self) -> Array:
        return tolerances.SINGULAR_SHIFT * self._sd**2

    def _curvature_bound(
        self, residuals: Array, allowed: float, error: float
    ) -> tuple[bool, float]:
        factor, shifted = self._factor
        if factor is None:
            return False, np.inf
        step = factor.solve(residuals[None])[0]
        decrement = dot(step, residuals)
        is_small = optimality.FACTOR_MARGIN * abs(decrement) <= allowed
        if not shifted:
            return is_small, optimality.curvature_gap(decrement, error, factor.smallest)
        # Along a direction that is too flat for the Gram matrix to resolve, any gradient could hide
        # any gain. Solving twice picks out that part of the gradient, which must be only rounding.
        flat_part = self._shift * factor.solve((self._shift * step)[None])[0]
        only_rounding = np.all(np.abs(flat_part) <= tolerances.ESTIMATE_MARGIN * error * self._sd)
        return is_small and bool(only_rounding), np.inf
