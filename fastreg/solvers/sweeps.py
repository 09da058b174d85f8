"""Solve on a working set by sweeps, when its Gram matrix would cost more than its columns."""

import threading

import numpy as np

from .. import memory
from .._types import Array, frozen
from ..data import threads
from ..data.block import Matrix
from ..data.dense import MULTIPLY, Dense
from ..data.sparse import Sparse
from ..data.thread_limits import serial, thread_count
from ..kernels import optimality
from ..kernels.active_set import (
    CURVATURE,
    EXHAUSTED,
    GAP,
    ITERATIONS,
    LOSS,
    OPTIMAL,
    STATUS,
    SUPPORT,
)
from ..kernels.penalty import Penalty, penalty_value
from ..kernels.storage import Storage
from ..kernels.sweep import Columns, accelerated_sweeps, sweep
from ..problem import Problem
from .dual_newton import DualNewton
from .optimality import tolerated

# Sweeps stop when the optimality conditions hold to this share of the penalty.
VIOLATION = 1e-7
NEVER = 1 << 62


class Swept:
    """X, which holds `columns` of the data, as the `sweep` kernel reads it."""

    def __init__(self, problem: Problem, X: Matrix, columns: Array, target: int) -> None:
        centred, block = problem.centred(), problem.data.block
        assert block is not None
        self.X, self.centre, self.sd = X, centred.centre[columns], centred.sd[columns]
        self.y, self.root = block.y(target) - centred.y_centre[target], np.sqrt(block.weights)
        if isinstance(X, Sparse):
            storage, mean = X.column_major.lines, X.leftover(self.centre)
            if len(self.root):
                storage = storage._replace(data=frozen(storage.data * self.root[storage.indices]))
            self.columns = Columns(storage, mean, self.sd**2, 1 / problem.data.weight)
        else:
            self.columns = Columns(
                self._dense(X), np.zeros(X.p), self.sd**2, 1 / problem.data.weight
            )

    def _dense(self, X: Dense) -> Storage:
        if len(self.root) == 0:
            return (Dense(X.transposed_values().T) if X.by_rows else X).storage(self.centre)
        memory.require(X.stored, "A weighted copy of X", "Use the default solver.")
        lines = np.subtract(X.array.T, self.centre[:, None], order="C")
        lines *= self.root
        return Dense(lines.T).storage(np.zeros(X.p))

    def residual(self, coef: Array) -> Array:
        residual = (
            self.y - self.X.times(coef[None], self.centre)[0] if coef.any() else self.y.copy()
        )
        return residual * self.root if len(self.root) else residual


class Sweeps(Swept):
    def __init__(
        self, problem: Problem, X: Matrix, columns: Array, target: int, tol: float | None
    ) -> None:
        super().__init__(problem, X, columns, target)
        self.weights = problem.data.weights
        self.tol = tol
        self.yy = float(problem.centred().yy[target])
        self.violation = min(VIOLATION, tol or 1)
        self.abandoned = threading.Event()
        # Counts of sweeps that cost about as much as Newton's method, and as an exact solve.
        sweep_seconds = X.pass_seconds + 1e-8 * X.p
        newton_seconds = 8 * (X.outer_seconds + MULTIPLY * X.n**3 / 6) + 1e-3
        self.newton_after = (
            int(newton_seconds / sweep_seconds)
            if X.p > 2 * X.n and memory.fits(8 * X.n**2)
            else NEVER
        )
        exact_seconds = X.gram_seconds + 4 * MULTIPLY * X.p**3
        self.patience = (
            2000 + int(exact_seconds / sweep_seconds) if memory.fits(8 * X.p**2) else NEVER
        )

    def solve(
        self,
        weights: Penalty,
        coef: Array,
        l1: Array,
        l2: Array,
        max_iter: int,
        max_features: int,
        reports: Array,
        trend: Array,
    ) -> Array:
        """As `Exact.solve`, but it also ends at a penalty that `max_iter` cuts short.

        `trend` is the last change of `coef` along the path, to start from.
        A sweep cannot be shared out, so each thread takes one of the next few penalties.
        """
        coefs, done, width = np.empty((len(l1), len(coef))), 0, min(thread_count(), 4)

        def settle(start: int, stop: int) -> None:
            for at in range(done + start, done + stop):
                ahead = coef + (at + 1 - done) * trend
                coefs[at] = np.clip(
                    np.where(ahead * coef > 0, ahead, 0.0), weights.low, weights.high
                )
                penalty = weights._replace(l1=float(l1[at]), l2=float(l2[at]))
                self._solve_one(penalty, coefs[at], max_iter, reports[at])

        while done < len(l1):
            count = min(width, len(l1) - done)
            try:
                threads.run(settle, count, 0.01, multiple=1)
            except BaseException:
                self.abandoned.set()  # Ctrl-C reaches only this thread
                raise
            latest = reports[done : done + count]
            ends = (latest[:, SUPPORT] >= max_features) | (latest[:, STATUS] != OPTIMAL)
            count = int(ends.argmax()) + 1 if ends.any() else count
            done += count
            coef[:] = coefs[done - 1]
            trend = coefs[done - 1] - coefs[done - 2] if done > 1 else trend
            if ends.any():
                reports[done:] = 0
                break
        return coefs[:done]

    @np.errstate(all="ignore")
    @serial()
    def _solve_one(self, penalty: Penalty, coef: Array, max_iter: int, report: Array) -> None:
        """Sweeps crawl on correlated columns. Where it applies, Newton's method then takes over."""
        loose = (penalty.l2_weights == 0) & (self.sd > 0) & (penalty.low < penalty.high)
        bounded = np.isfinite(penalty.low) | np.isfinite(penalty.high)
        if penalty.l2 > 0 and self.newton_after < max_iter and not (loose & bounded).any():
            self._settle(penalty, coef, self.newton_after, report)
            if report[STATUS] == OPTIMAL:
                return
            root = np.sqrt(self.columns.share) * (
                self.root if len(self.root) else np.ones(self.X.n)
            )
            newton = DualNewton(
                self.X, self.centre, root, root * self.y, penalty, np.flatnonzero(loose)
            )
            coef[:] = newton.solve(coef, self.abandoned)
        self._settle(penalty, coef, max_iter, report)

    def _settle(self, penalty: Penalty, coef: Array, max_iter: int, report: Array) -> None:
        pair, mean, everything = np.tile(self.residual(coef), (2, 1)), 0.0, np.arange(len(coef))
        at_once, enough = max(int(threads.SLICE / self.X.pass_seconds), 10), 1.0
        curvature = self.sd**2 + penalty.l2 * penalty.l2_weights
        report[STATUS], report[CURVATURE] = EXHAUSTED, 1.0
        while not self.abandoned.is_set():
            errors = self._errors(penalty, coef)
            allowed = optimality.allowances(penalty, errors, self.violation)
            unrest, strictness = 0.0, curvature / allowed
            if report[ITERATIONS] < max_iter:
                mean, unrest = sweep(
                    self.columns, penalty, everything, coef, pair[0], mean, strictness
                )
                report[ITERATIONS] += 1
            if unrest > 2 * enough and report[ITERATIONS] < max_iter:
                count = min(at_once, max_iter - int(report[ITERATIONS]))
                goal = max(enough, unrest / 100)
                operands = self.columns, penalty, np.flatnonzero(coef), coef, pair, mean, strictness
                mean, _, done = accelerated_sweeps(*operands, goal, count)
                report[ITERATIONS] += done
            elif self._assess(penalty, coef, report) or report[ITERATIONS] >= max_iter:
                return
            else:
                pair[0], mean, enough = self.residual(coef), 0.0, max(enough / 2, 1e-3)

    def _errors(self, penalty: Penalty, coef: Array) -> Array:
        """The error allowed in each correlation. With no L1 threshold, y gives the scale."""
        y_sd, thresholded = self.yy**0.5, penalty.l1 * penalty.l1_weights > 0
        rounding = 4 * optimality.gradient_error(coef, self.sd, y_sd)
        level = np.where(thresholded, rounding, rounding + 1e-4 * self.violation * y_sd)
        return np.asarray(level * self.sd + 1e-300)

    def _assess(self, penalty: Penalty, coef: Array, report: Array) -> bool:
        found = (
            self.X.evaluate(frozen(self.y), self.weights, self.centre, np.append(coef, 0.0))
            * self.columns.share
        )
        report[LOSS], report[SUPPORT] = found[-1], np.count_nonzero(coef)
        report[GAP] = optimality.duality_gap(penalty, coef, found, found[-1], self.sd, 0.0)
        errors = self._errors(penalty, coef)
        met = (
            optimality.violations(penalty, coef, found, self.sd, errors, self.violation).max() <= 0
        )
        objective = found[-1] + penalty_value(penalty, coef)
        if met or (self.tol and report[GAP] <= tolerated(self.tol, objective, self.yy)):
            report[STATUS] = OPTIMAL
        return bool(report[STATUS] == OPTIMAL)
