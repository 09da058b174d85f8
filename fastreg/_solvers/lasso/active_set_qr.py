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
from scipy.linalg import blas

from fastreg._data.triangle import Triangle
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
        self._target = y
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
        A = np.block([[self.R, self._target[:, None]], [np.diag(diagonal), 0 * diagonal[:, None]]])
        if penalty.l2:  # the triangle has the same products in half the rows
            A = Triangle.of(np.asfortranarray(A)).R
        self.A = np.asfortranarray(A[:, :-1])
        self.y = A[:, -1].copy()
        self.l2 = penalty.l2
        self._factor()
        if self._doubtful().any():  # each must earn its place in turn
            self.coef[self.free[self._doubtful()]] = 0.0
            self.coef = np.clip(self.coef, penalty.low, penalty.high)
            self._factor()
        if self._doubtful().any():
            self.coef = np.clip(0.0, penalty.low, penalty.high)
            self._factor()

    def _doubtful(self) -> Array:
        """Which free columns are unpenalised, and within rounding of those before them."""
        noise = self._noise_beside(self.noise.total, self.free)
        return np.asarray((np.abs(self.T.diagonal()) <= noise) & self.unpenalised[self.free])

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
        self._room = np.empty(self.A.shape, order="F")  # Q grows and shrinks within it
        self._keep(*scipy.linalg.qr(self.A[:, self.free], mode="economic", check_finite=False))

    def _keep(self, Q: Array, T: Array) -> None:
        self.Q = self._room[:, : len(T)]
        if not np.may_share_memory(Q, self._room):
            self.Q[:] = Q
        self.T = np.asfortranarray(T)

    def _back(self, right: Array, transposed: bool = False) -> Array:
        if len(right) == 0:
            return right
        return np.asarray(blas.dtrsv(self.T, right, trans=int(transposed)))

    def _split(self, vector: Array) -> tuple[Array, Array]:
        """`Qᵀ vector`, and the part outside Q. A second projection removes the rounding."""
        inside = vector @ self.Q
        outside = vector - self.Q @ inside
        return inside, outside - self.Q @ (outside @ self.Q)

    def _optimum_of_free_columns(self) -> tuple[Array, Array, Array]:
        """Their coefficients there, the residual, and its part outside their span."""
        fixed = self.coef.copy()
        fixed[self.free] = 0.0
        rest = self.y - self.A @ fixed if fixed.any() else self.y
        held = self._back((self.thresholds * self.sign)[self.free], transposed=True)
        inside, unexplained = self._split(rest)
        return self._back(inside - held), unexplained + self.Q @ held, unexplained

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
        in_place = {"overwrite_qr": True, "check_finite": False}
        self._keep(*scipy.linalg.qr_delete(self.Q, self.T, first, which="col", **in_place))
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
            inside, outside = self._split(self.A[:, j])
            if self._is_real(j, excess[j], inside, outside, residual, unexplained):
                self._append(inside, outside)
                self.free = np.append(self.free, j)
                self.sign[j] = np.sign(self.coef[j] or correlation[j])
                return True
        return False

    def _append(self, inside: Array, outside: Array) -> None:
        """Extend Q and T by a column that Q splits like this."""
        count = len(inside)
        length = np.linalg.norm(outside)
        self._room[:, count] = outside / length
        self.Q = self._room[:, : count + 1]
        T = np.zeros((count + 1, count + 1), order="F")
        T[:count, :count] = self.T
        T[:, count] = np.append(inside, length)
        self.T = T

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
