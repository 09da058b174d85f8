"""How far a point is from the optimum: the stopping rule of the iterative solvers."""

from functools import cached_property

import numpy as np

from .. import memory
from .._types import Array
from ..kernels import optimality as kernels
from ..kernels.penalty import EPS, Penalty, penalty_value
from ..problem import Problem
from .factor import Factor, factorise

SHIFT = 1e-12  # added to a singular Gram matrix of unit diagonal
ASSUMED_CURVATURE = 1e-10  # the least eigenvalue, where a Gram matrix would cost too much


def tolerated(tol: float, objective: float, yy: float) -> float:
    """The gap that `tol` allows. The second term lets a perfect fit converge."""
    return tol * (objective + 1e-8 * yy)


class Optimality:
    """Bounds the objective's excess by the duality gap, or by the curvature of the Gram matrix.

    The first is useless without a penalty, and the second when columns are dependent. Where neither
    applies the gradient must vanish almost to rounding, and no gap is reported.
    """

    def __init__(
        self, problem: Problem, penalty: Penalty, target: int, tol: float, gram: bool
    ) -> None:
        data = problem.data
        self.problem = problem
        self.penalty = penalty
        self.tol = tol
        self.centred = problem.centred()
        self.yy, self.ridge = float(self.centred.yy[target]), problem.ridge(penalty.l2)
        cost = data.gram_seconds + 2e-11 * data.p**3
        affordable = (
            gram and cost < max(50 * data.pass_seconds, 0.05) and memory.fits(4 * data.p**2)
        )
        self.uses_gram = data.has_gram or affordable
        self.diagonal = np.where(self.centred.sd > 0, self.centred.sd**2 + self.ridge, np.inf)

    @cached_property
    def _factor(self) -> tuple[Factor | None, bool]:
        """A factor of the Hessian, and whether it is of the true one or of one shifted."""
        gram, live = self.problem.centred(gram=True).gram, self.centred.sd > 0
        assert gram is not None
        factor = factorise(gram, self.ridge, live)
        if factor and factor.error < 1e-3:
            return factor, True
        return factorise(gram, self.ridge + SHIFT * self.centred.sd**2, live), False

    def measure(
        self, coef: Array, correlation: Array, loss: float, excess: float
    ) -> tuple[bool, float]:
        """Whether `tol` is met, and a proven gap or NaN. `excess` is the intercept's part of it."""
        sd, penalty = self.centred.sd, self.penalty
        objective = loss + penalty_value(penalty, coef)
        allowed = tolerated(self.tol, objective, self.yy) - excess
        level = kernels.gradient_error(coef, sd, self.yy**0.5)
        # Coefficients that cancel on a large scale make the gradient too noisy to prove anything.
        legible = level <= 1e-12 * self.yy**0.5
        gap = kernels.duality_gap(penalty, coef, correlation, loss - excess, sd, 0.0)
        hidden = kernels.gap_error(float((np.abs(coef) * sd).sum()), self.yy**0.5)
        met = objective <= allowed or (gap <= allowed and (legible or hidden <= 1e-6 * objective))
        if not met:
            pulls = kernels.kkt_residuals(penalty, coef, correlation, sd)
            square = float((pulls**2 / self.diagonal).sum())
            if not self.uses_gram:
                excesses = kernels.violations(penalty, coef, correlation, sd, level * sd, 0.0)
                vanished = allowed >= 0 and excesses.max() <= 0
                met = legible and (square <= ASSUMED_CURVATURE * allowed or bool(vanished))
            elif square <= len(sd) * allowed or "_factor" in vars(self):  # else it cannot be met
                met, bound = self._by_curvature(pulls, allowed, level)
                met, gap = met and (legible or bound < np.inf), min(gap, bound)
        proven = gap + excess + 16 * EPS * objective + hidden
        return bool(met), proven if proven < np.inf else np.nan

    def _by_curvature(self, pulls: Array, allowed: float, level: float) -> tuple[bool, float]:
        factor, exact = self._factor
        if factor is None:
            return False, np.inf
        step = factor.solve(pulls[None])[0]
        decrement = 1.01 * abs(float((step * pulls).sum()))
        if exact:
            return decrement <= allowed, (decrement**0.5 + level / factor.smallest) ** 2
        # The pull along directions too flat for the Gram matrix may hide any gain, however slight.
        shift = SHIFT * self.centred.sd**2
        hidden = shift * factor.solve((shift * step)[None])[0]
        return decrement <= allowed and bool(
            np.all(np.abs(hidden) <= 4 * level * self.centred.sd)
        ), np.inf
