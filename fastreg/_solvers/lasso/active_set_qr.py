"""The active-set method on a QR factor, for supports too ill-conditioned for a Gram matrix.

The ridge becomes extra rows of A. With the signs s of the free columns F fixed, t their L1
thresholds, and z what the other columns leave of y, the optimum on `A[:, F] = Q @ T` is

    h = T⁻ᵀ (t * s)        coef[F] = T⁻¹ (Qᵀz - h)        residual = z - Q Qᵀz + Q h

A step goes there, or as far as the first coefficient that meets zero or a bound, which leaves F.
At the optimum the column that most violates the KKT conditions joins F. Q and T are updated.
With s columns a step costs O(s²), in NumPy. `ill_conditioned` says when this runs.
"""

import numpy as np
import scipy.linalg

from fastreg._kernels import optimality
from fastreg._kernels.penalty import Penalty
from fastreg._planning.tolerances import EPS, QR_SLACK
from fastreg._solvers.direct.doubtful import is_telling
from fastreg._solvers.direct.rank import Noise
from fastreg._types import Array

STEPS_PER_COLUMN = 20  # far more than a solve needs; the limit only ends a cycle


class ActiveSetQR:
    """Solves on R and y, which have the same products as the centred columns and the target."""

    def __init__(self, R: Array, y: Array, sd: Array, noise: Noise, dof: int, coef: Array) -> None:
        self.R = R
        self.y = np.append(y, np.zeros(len(coef)))
        self.sd = sd
        self.noise = noise
        self.dof = dof
        self.coef = coef.copy()
        self.l2 = np.nan  # that A holds

    def solve(self, penalty: Penalty) -> bool:
        """Move `coef` to the optimum, and return whether it got there."""
        self.thresholds = penalty.l1 * penalty.l1_weights / 2
        self.unpenalised = self.thresholds + penalty.l2 * penalty.l2_weights == 0
        self.penalty = penalty._replace(l2=0.0)
        if penalty.l2 != self.l2:
            self._restart(penalty)
        for _ in range(STEPS_PER_COLUMN * (len(self.coef) + 1)):
            goal, residual, unexplained = self._optimum_of_free_columns()
            if self._step_towards(goal) and not self._admit(residual, unexplained):
                return True
        return False

    def correction(self, correlation: Array) -> Array:
        """The Newton step on the free columns, given correlations that include the ridge."""
        step = np.zeros(len(self.coef))
        slope = (correlation - self.thresholds * self.sign)[self.free]
        step[self.free] = self._back(self._back(slope, transposed=True))
        return step

    def _restart(self, penalty: Penalty) -> None:
        # A ridge below the size of rounding keeps each step defined.
        diagonal = np.sqrt(penalty.l2 * penalty.l2_weights + (self.noise.arithmetic / 100) ** 2)
        self.A = np.vstack([self.R, np.diag(diagonal)])
        self.l2 = penalty.l2
        self._factor()
        doubtful = np.abs(self.T.diagonal()) <= self._noise_beside(self.noise.total, self.free)
        if (doubtful & self.unpenalised[self.free]).any():  # each must earn its place in turn
            self.coef = np.clip(0.0, penalty.low, penalty.high)
            self._factor()

    def _noise_beside(self, noise: Array, columns: Array) -> Array:
        """Roughly the noise in what the free columns leave of these."""
        relative = (noise / np.where(self.sd > 0, self.sd, np.inf))[self.free]
        return np.asarray(noise[columns] + np.linalg.norm(relative) * self.sd[columns])

    def _factor(self) -> None:
        coef = self.coef
        penalty = self.penalty
        inside = (coef != 0) & (penalty.low < coef) & (coef < penalty.high) & (self.sd > 0)
        self.free = np.flatnonzero(inside)
        self.sign = np.sign(coef)
        self.Q, self.T = scipy.linalg.qr(self.A[:, self.free], mode="economic")

    def _back(self, right: Array, transposed: bool = False) -> Array:
        return np.asarray(
            scipy.linalg.solve_triangular(self.T, right, trans=int(transposed), check_finite=False)
        )

    def _outside(self, vector: Array) -> Array:
        """The part that Q does not span. A second projection removes the rounding of the first."""
        for _ in range(2):
            vector = vector - self.Q @ (self.Q.T @ vector)
        return vector

    def _optimum_of_free_columns(self) -> tuple[Array, Array, Array]:
        """Their coefficients there, the residual, and its part outside their span."""
        fixed = self.coef.copy()
        fixed[self.free] = 0.0
        rest = self.y - self.A @ fixed if fixed.any() else self.y
        held = self._back((self.thresholds * self.sign)[self.free], transposed=True)
        unexplained = self._outside(rest)
        return self._back(self.Q.T @ rest - held), unexplained + self.Q @ held, unexplained

    def _step_towards(self, goal: Array) -> bool:
        """Move the free coefficients until one meets a limit. Return whether none did."""
        free = self.free
        coef = self.coef[self.free]
        kink = self.sign[free] * (self.thresholds[free] > 0)
        low = np.where(kink > 0, np.maximum(self.penalty.low[free], 0), self.penalty.low[free])
        high = np.where(kink < 0, np.minimum(self.penalty.high[free], 0), self.penalty.high[free])
        limit = np.clip(goal, low, high)
        if np.array_equal(limit, goal):
            self.coef[free] = goal
            return True
        reach = np.where(limit != goal, (limit - coef) / (goal - coef), np.inf)
        first = int(reach.argmin())
        self.coef[free] = np.clip(coef + reach[first] * (goal - coef), low, high)
        self.coef[free[first]] = limit[first]
        self.Q, self.T = scipy.linalg.qr_delete(
            self.Q, self.T, first, which="col", check_finite=False
        )
        self.free = np.delete(free, first)
        return False

    def _admit(self, residual: Array, unexplained: Array) -> bool:
        """Free the worst violator of the KKT conditions. Return whether there was one."""
        correlation = residual @ self.A
        errors = self.noise.arithmetic * np.linalg.norm(residual)
        excess = optimality.violations(
            self.penalty, self.coef, correlation, self.sd, errors, QR_SLACK
        )
        excess[self.free] = 0.0
        suspects = np.flatnonzero(excess > 0)
        for j in suspects[np.argsort(-excess[suspects] / self.sd[suspects])]:
            inside = self.Q.T @ self.A[:, j]
            outside = self._outside(self.A[:, j])
            if self._is_real(j, excess[j], inside, outside, residual, unexplained):
                length = np.linalg.norm(outside)
                self.Q = np.column_stack([self.Q, outside / length])
                self.T = np.block([[self.T, inside[:, None]], [np.zeros(len(inside)), length]])
                self.free = np.append(self.free, j)
                self.sign[j] = np.sign(self.coef[j] or correlation[j])
                return True
        return False

    def _is_real(
        self, j: int, excess: float, inside: Array, outside: Array, residual: Array, rest: Array
    ) -> bool:
        """Whether a violation is more than rounding. `inside` and `outside` split column j by Q."""
        combination = np.abs(self._back(inside))
        length = np.linalg.norm(outside)
        noise = self.noise.arithmetic
        through_free = noise[self.free] @ combination * np.linalg.norm(residual)
        through_fit = length * EPS * (np.linalg.norm(self.y) + np.abs(self.coef) @ self.sd)
        if excess <= through_free + through_fit:
            return False
        stored = np.hypot(
            np.linalg.norm(self.noise.total[self.free] * combination), self.noise.total[j]
        )
        if not self.unpenalised[j] or length > stored:
            return True
        # The direction is doubtful. Unless an L1 penalty gains by the swap, it must explain y.
        if abs((residual - rest) @ self.A[:, j]) > excess / 2:
            return True
        gain = (outside @ rest / length) ** 2
        dof = self.dof - len(self.free)
        return bool(is_telling(gain, rest @ rest - gain, 1, dof, len(self.coef)))
