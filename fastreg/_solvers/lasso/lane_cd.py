"""Coordinate descent on sparse columns for several penalties at once, one in each lane of a vector.

The sweeps are in `_kernels/coordinate_lanes.py`. The later penalties start further from their
answers than they would in turn, which costs far fewer sweeps than the lanes save.
"""

import numpy as np

from fastreg._kernels.active_set import EXHAUSTED
from fastreg._kernels.coordinate_lanes import empty_lanes, settle
from fastreg._kernels.jit.simd import LANES
from fastreg._kernels.penalty import Penalty
from fastreg._runtime.thread_limits import serial
from fastreg._solvers.lasso.anderson_cd import STRICTEST, AndersonCD
from fastreg._solvers.lasso.gram_active_set import Batch
from fastreg._types import Array


class LaneCD(AndersonCD):
    together = LANES

    @np.errstate(all="ignore")
    @serial()
    def _solve_together(self, weights: Penalty, coefs: Array, batch: Batch) -> None:
        count, p = coefs.shape
        reports = batch.reports
        reports["outcome"] = EXHAUSTED
        reports["curvature"] = 1.0
        y = self._view.residual(np.zeros(p))
        lanes = empty_lanes(len(y), p)
        taken = np.minimum(np.arange(LANES), count - 1)  # spare lanes repeat the last penalty
        lanes.penalties[:] = batch.l1[taken], batch.l2[taken]
        lanes.coef[:] = coefs[taken].T
        strictest = weights.at(batch.l1.min(), batch.l2.max())
        small_enough = 1.0
        pending = list(range(count))
        while pending and not self._abandoned.is_set():
            left = batch.limits.max_iter - int(reports["iterations"][pending].max())
            stop = small_enough, max(min(self._sweeps_at_once, left), 0)
            change_weights = self._change_weights(strictest, lanes.coef[:, -1].copy())
            lanes.residual[:] = y[:, None]
            done = settle(self._columns, weights, lanes, change_weights, stop)
            reports["iterations"][pending] += done
            coefs[pending] = lanes.coef.T[pending]
            pending = [
                at
                for at in pending
                if not self._is_optimal(
                    weights.at(batch.l1[at], batch.l2[at]), coefs[at], reports[at]
                )
            ]
            if done >= left:
                break
            if done < stop[1]:  # the changes were small and the conditions still fail
                small_enough = max(small_enough / 2, STRICTEST)
