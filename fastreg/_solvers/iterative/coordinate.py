"""Plain cyclic coordinate descent, for `CoordinateDescent(working_set=False)`.

The update is in `_kernels/coordinate.py`. An iteration is one sweep over all columns. On the Gram
matrix it costs p², and there the correlations stand in for the residual.
"""

import numpy as np

from fastreg._kernels.coordinate import Columns, SweepState, sweep
from fastreg._kernels.linalg.storage import GramColumns
from fastreg._planning import costs
from fastreg._planning.tolerances import DESCENT_TOL
from fastreg._solvers.iterative.driver import Iteration, Start


class CyclicSweeps(Iteration):
    default_tol = DESCENT_TOL
    default_max_iter = 100_000

    def __init__(self, start: Start) -> None:
        super().__init__(start, centred=True)
        problem = self.problem
        centred = self.problem.centred
        p = problem.data.p
        if centred.gram is not None:
            self._columns = Columns(GramColumns(centred.gram), np.zeros(p), centred.sd**2, 1.0)
            residual = self.evaluation().correlation.copy()
            self.seconds = 2 * (costs.gram_product(p) + costs.COORDINATE_UPDATE * p)
        else:
            view = problem.data.column_view(
                self.target, centred.centre, centred.y_centre[self.target]
            )
            self._columns = view.for_sweeps(centred.sd**2)
            residual = view.residual(self.point.coef)
        self._state = SweepState(self.point.coef, residual, np.zeros(1))

    def step(self, count: int) -> None:
        p = self.problem.data.p
        # One call may visit part of a sweep or many sweeps, whichever leaves time for Ctrl-C.
        visits = max(min(int(p * costs.TIME_SLICE / self.seconds), costs.CACHED_VALUES), 1)
        for first in range(0, count * p, visits):
            order = np.arange(first, min(first + visits, count * p)) % p
            sweep(self._columns, self.penalty, order, self._state, self._columns.variance)
        self._evaluation = None
