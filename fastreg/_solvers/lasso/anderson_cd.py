"""Coordinate descent with Anderson extrapolation on a working set.

The sweeps are in `_kernels/coordinate.py`. One over the whole set finds the support, and many over
the support alone settle it. Each costs the non-zeros of its columns, so this runs when the set's
Gram matrix has outgrown them: on hundreds of sparse columns, or a dense support several times n.
"""

import threading

import numpy as np

from fastreg._data.design import ColumnView
from fastreg._data.sparse_gram import GramView
from fastreg._kernels import optimality
from fastreg._kernels.active_set import EXHAUSTED, OPTIMAL
from fastreg._kernels.coordinate import DEPTH, ROUND_GAIN, SweepState, anderson_sweeps, sweep
from fastreg._kernels.optimality import allowed_gap
from fastreg._kernels.penalty import Penalty, penalty_value
from fastreg._planning import costs
from fastreg._planning.tolerances import ESTIMATE_MARGIN, TINY, UNTHRESHOLDED_SCALE
from fastreg._runtime import threads
from fastreg._runtime.thread_limits import serial, thread_count
from fastreg._solvers.lasso.gram_active_set import Batch
from fastreg._solvers.lasso.semismooth_newton import SemismoothNewton
from fastreg._types import Array

MOST_THREADS = 4  # each starts further from its answer than the one before
STRICTEST = 1e-3  # the least change, in allowances, that is ever asked of a sweep


def kept_to_pattern(ahead: Array, coef: Array, penalty: Penalty) -> Array:
    """An extrapolation from `coef` holds only up to the kink at zero, and within the bounds."""
    return np.clip(np.where(ahead * coef <= 0, 0.0, ahead), penalty.low, penalty.high)


class AndersonCD:
    together = 1  # penalties that one thread solves at a time

    def __init__(
        self,
        view: ColumnView | GramView,
        sd: Array,
        yy: float,
        tol: float | None,
        slack: float,
        newton_after: int,
    ) -> None:
        """After `newton_after` sweeps at one penalty, Newton's method takes over if it applies."""
        self._view = view
        self._columns = view.for_sweeps(sd**2)
        self._sd = sd
        self._yy = yy
        self._tol = tol
        self._slack = min(slack, tol or 1)
        self._newton_after = newton_after
        self._sweeps_at_once = max(int(costs.TIME_SLICE / view.pass_seconds), 2 * DEPTH)
        self._abandoned = threading.Event()
        self.used_newton = False

    def solve(self, weights: Penalty, coef: Array, trend: Array, batch: Batch) -> Array:
        """As `GramActiveSet.solve`, but it also ends at a penalty that `max_iter` cuts short.

        `trend` is the last change of `coef` along the path, to start from.
        A sweep cannot be shared out, so each thread takes some of the next few penalties.
        """
        reports = batch.reports
        coefs = np.empty((len(reports), len(coef)))
        width = min(thread_count(), MOST_THREADS) * self.together
        done = 0

        def solve_some(start: int, stop: int) -> None:
            for rows in threads.slices(done + start, done + stop, self.together):
                steps = np.arange(rows.start, rows.stop)[:, None] + 1 - done
                coefs[rows] = kept_to_pattern(coef + steps * trend, coef, weights)
                self._solve_together(weights, coefs[rows], batch.on(rows))

        while done < len(coefs):
            count = min(width, len(coefs) - done)
            try:
                threads.run(solve_some, count, costs.TIME_SLICE, multiple=self.together)
            except BaseException:
                self._abandoned.set()  # Ctrl-C reaches only this thread
                raise
            latest = reports[done : done + count]
            ends = (latest["support"] >= batch.limits.max_features) | (latest["outcome"] != OPTIMAL)
            done += int(ends.argmax()) + 1 if ends.any() else count
            coef[:] = coefs[done - 1]
            trend = coefs[done - 1] - coefs[done - 2] if done > 1 else trend
            if ends.any():
                reports[done:] = 0
                break
        return coefs[:done]

    @np.errstate(all="ignore")
    @serial()
    def _solve_together(self, weights: Penalty, coefs: Array, batch: Batch) -> None:
        """Sweeps crawl on correlated columns. Newton's method then moves them near the answer."""
        (coef,), (report,) = coefs, batch.reports
        penalty = weights.at(batch.l1[0], batch.l2[0])
        max_iter = batch.limits.max_iter
        unpenalised = (penalty.l2_weights == 0) & (self._sd > 0) & (penalty.low < penalty.high)
        bounded = np.isfinite(penalty.low) | np.isfinite(penalty.high)
        if penalty.l2 > 0 and self._newton_after < max_iter and not (unpenalised & bounded).any():
            self._sweep_to_optimum(penalty, coef, self._newton_after, report)
            if report["outcome"] == OPTIMAL:
                return
            assert isinstance(self._view, ColumnView)
            newton = SemismoothNewton(*self._view.design(), penalty, np.flatnonzero(unpenalised))
            coef[:] = newton.solve(coef, self._abandoned)
            self.used_newton = True
        self._sweep_to_optimum(penalty, coef, max_iter, report)

    def _sweep_to_optimum(
        self, penalty: Penalty, coef: Array, max_iter: int, report: np.void
    ) -> None:
        state = SweepState(coef, self._view.residual(coef), np.zeros(1))
        everything = np.arange(len(coef))
        small_enough = 1.0
        report["outcome"] = EXHAUSTED
        report["curvature"] = 1.0  # it is not known, and the KKT conditions are checked directly
        while not self._abandoned.is_set():
            change_weights = self._change_weights(penalty, coef)
            change = 0.0
            if report["iterations"] < max_iter:
                change = sweep(self._columns, penalty, everything, state, change_weights)
                report["iterations"] += 1
            left = max_iter - int(report["iterations"])
            if change > 2 * small_enough and left > 0:
                stop = max(small_enough, change / ROUND_GAIN), min(self._sweeps_at_once, left)
                support = np.flatnonzero(coef)
                report["iterations"] += anderson_sweeps(
                    self._columns, penalty, support, state, change_weights, stop
                )
            elif self._is_optimal(penalty, coef, report) or left <= 0:
                return
            else:  # the changes were small and the conditions still fail, so ask for more
                state = SweepState(coef, self._view.residual(coef), np.zeros(1))
                small_enough = max(small_enough / 2, STRICTEST)

    def _change_weights(self, penalty: Penalty, coef: Array) -> Array:
        """A coefficient's change is measured by the KKT residual behind it, in allowances."""
        curvature = self._sd**2 + penalty.l2 * penalty.l2_weights
        allowances = optimality.allowances(penalty, self._errors(penalty, coef), self._slack)
        return np.asarray(curvature / allowances)

    def _errors(self, penalty: Penalty, coef: Array) -> Array:
        """The error allowed in each correlation. With no L1 threshold, y gives the scale."""
        y_sd = self._yy**0.5
        rounding = ESTIMATE_MARGIN * optimality.gradient_error(coef, self._sd, y_sd)
        unthresholded = rounding + UNTHRESHOLDED_SCALE * self._slack * y_sd
        return (
            np.where(penalty.l1 * penalty.l1_weights > 0, rounding, unthresholded) * self._sd + TINY
        )

    def _is_optimal(self, penalty: Penalty, coef: Array, report: np.void) -> bool:
        """Test the conditions on a fresh residual, and fill the report."""
        sd = self._sd
        state = self._view.evaluate(coef)
        report["loss"] = state.loss
        report["support"] = np.count_nonzero(coef)
        report["gap"] = optimality.duality_gap(
            penalty, coef, state.correlation, state.loss, sd, 0.0
        )
        errors = self._errors(penalty, coef)
        met = (
            optimality.violations(penalty, coef, state.correlation, sd, errors, self._slack).max()
            <= 0
        )
        objective = state.loss + penalty_value(penalty, coef)
        if met or (self._tol and report["gap"] <= allowed_gap(self._tol, objective, self._yy)):
            report["outcome"] = OPTIMAL
        return bool(report["outcome"] == OPTIMAL)
