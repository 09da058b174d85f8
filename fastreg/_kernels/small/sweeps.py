"""One small lasso by cyclic coordinate descent, if its columns are few and far from dependent.

Sweeps then reach rounding within microseconds, as the active-set method of `lasso` does. They
compile in half the time, and a first fit waits for that.
"""

import numpy as np

from fastreg._kernels import coordinate
from fastreg._kernels.coordinate import Columns, SweepState
from fastreg._kernels.jit.compile import as_helper, kernel
from fastreg._kernels.linalg.covariance import explained
from fastreg._kernels.linalg.storage import GramColumns
from fastreg._kernels.optimality import duality_gap_within_kernels, gap_error, rounding_error
from fastreg._kernels.penalty import cost
from fastreg._kernels.small.least_squares import least_pivot
from fastreg._kernels.small.workspace import Outcome, best_intercept, is_legible, parts, penalty_at
from fastreg._planning.tolerances import QUICK_SWEEPS_PIVOT
from fastreg._types import Array

MOST_SWEEPS = 300

_sweep = as_helper(coordinate.sweep)


@kernel
def sweep_to_rounding(work: Array, p: int, l1: float, l2: float) -> Outcome:
    w = parts(work, p)
    penalty = penalty_at(work, p, l1, l2)
    if not least_pivot(w, l2) > QUICK_SWEEPS_PIVOT:
        return False, 0, 0.0, 0.0, 0.0, 0.0
    order = np.empty(p, np.intp)
    zeros = w.scratch[0]
    variance = w.scratch[1]
    for j in range(p):
        order[j] = j
        zeros[j] = w.coef[j] = 0.0
        variance[j] = work[j, j]
        w.correlation[j] = w.xy[j]
    columns = Columns(GramColumns(work), zeros, variance, 1.0)
    state = SweepState(w.coef, w.correlation, zeros)

    done = 0
    change = np.inf
    while done < MOST_SWEEPS and change > rounding_error(w.coef, w.sd, w.y_sd):
        change = _sweep(columns, penalty, order, state, w.sd)
        done += 1

    loss = work[p, p]
    penalty_cost = size = 0.0
    for j in range(p):
        loss -= explained(w.coef[j], w.xy[j], w.correlation[j])
        penalty_cost += cost(penalty, j, w.coef[j])
        size += abs(w.coef[j]) * w.sd[j]
    error = rounding_error(w.coef, w.sd, w.y_sd)
    gap = duality_gap_within_kernels(penalty, w.coef, w.correlation, loss, w.sd, error)
    settled = done < MOST_SWEEPS and is_legible(w, w.coef, loss)
    gap += gap_error(size, w.y_sd)
    return settled, done, best_intercept(work, w.coef), loss, penalty_cost, gap
