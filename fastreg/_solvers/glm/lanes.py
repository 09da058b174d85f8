"""Newton steps on sparse columns for several penalties at once, one in each lane of a vector.

Each lane has its own working problem, as in `model`, and `_kernels/coordinate_lanes.py` sweeps them
together. There is no line search here: the result is only a start for `sweeps`, which checks it.
"""

import numpy as np

from fastreg._data.likelihood import AtPoints
from fastreg._kernels.coordinate import Columns
from fastreg._kernels.coordinate_lanes import Reweighted, column_moments, empty_lanes, settle
from fastreg._kernels.jit.aligned import lane_zeros
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.penalty import penalty_value
from fastreg._solvers.glm.model import Model
from fastreg._types import Array

# The KKT residuals that the first steps may leave, as shares of the threshold. Newton's method
# doubles the digits at each step, so more sweeps would be wasted.
EARLY_SLACKS = 1e-1, 1e-2, 1e-4
MOST_FULL_STEPS = 4  # after those
MOST_SWEEPS = 300  # in a step


class NewtonInLanes:
    def __init__(self, model: Model, l1: Array, l2: Array, most_sweeps: int) -> None:
        """There are at most `LANES` penalties. Spare lanes repeat the last."""
        self.steps = 0
        self.sweeps_left = most_sweeps
        self._model = model
        self._count = len(l1)
        self._taken = np.minimum(np.arange(LANES), len(l1) - 1)
        self._penalties = np.array([l1, l2])[:, self._taken]
        view = model.data.column_view(0, model.centre, 0.0)
        n, p = len(view.y), model.data.p  # with any rows of weight zero
        storage, leftover = view.unweighted()
        self._leftover = leftover if len(leftover) else np.zeros(p)
        self._X = Reweighted(*storage, lane_zeros((n,)))  # type: ignore[call-arg]
        self._columns = Columns(self._X, lane_zeros((p,)), lane_zeros((p,)), 1.0)  # type: ignore[arg-type]
        self._lanes = empty_lanes(n, p)

    def refine(self, starts: Array, scales: Array, slack: float) -> Array:
        """Points with KKT residuals within `slack * scales`, or the starts if steps diverge."""
        points = starts[self._taken]
        here = self._model.at_points(points)
        worst_allowed = self._objectives(points, here) * (1 + slack)
        for allowed in np.maximum([*EARLY_SLACKS, *[0] * MOST_FULL_STEPS], slack):
            points, sweeps = self._step(points, here, allowed * scales)
            self.sweeps_left -= sweeps
            if (allowed == slack and sweeps == 1) or self.sweeps_left <= 0:
                break
            self.steps += 1
            here = self._model.at_points(points)
            if not np.all(self._objectives(points, here) <= worst_allowed):
                return starts
        return points[: self._count]

    def _objectives(self, points: Array, here: AtPoints) -> Array:
        penalties = (self._model.problem.penalty(l1, l2) for l1, l2 in self._penalties.T.tolist())
        return here.loss + list(map(penalty_value, penalties, points[:, :-1]))

    def _step(self, points: Array, here: AtPoints, allowances: Array) -> tuple[Array, int]:
        """The solutions of the working problems, and how many sweeps they took."""
        lanes = self._lanes
        shape = self._model.problem.penalty_shape
        mean_variance, y_mean = self._reweigh(here)
        lanes.coef[:] = points[:, :-1].T
        lanes.penalties[:] = self._penalties / mean_variance
        curvature = self._columns.variance[:, -1] * mean_variance[-1]
        curvature += self._penalties[1].max() * shape.l2_weights
        stop = 1.0, min(self.sweeps_left, MOST_SWEEPS)
        sweeps = settle(self._columns, shape, lanes, curvature / allowances, stop)
        x_means = self._columns.mean - self._leftover[:, None]
        ends = np.empty_like(points)
        ends[:, :-1] = lanes.coef.T
        ends[:, -1] = points[:, -1] + y_mean - np.einsum("jl,jl->l", x_means, lanes.coef)
        return ends, sweeps

    def _reweigh(self, here: AtPoints) -> tuple[Array, Array]:
        """Set up the working problems. Return their mean variances, and the means of their y."""
        intercept = self._model.problem.intercept
        totals = here.variances.sum(axis=1)
        self._X.weights[:] = here.variances.T / totals
        _, means, variances, _ = self._columns
        column_moments(self._X, means, variances)
        means *= intercept
        variances -= means**2
        variances[self._model.problem.centred.sd == 0] = 0.0
        weighted_y = (here.residuals + here.variances * here.products).T / totals
        y_mean = intercept * weighted_y.sum(axis=0)
        self._lanes.residual[:] = weighted_y - y_mean * self._X.weights
        return totals / self._model.data.weight, y_mean
