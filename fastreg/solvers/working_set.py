"""The engine behind every fit with an L1 penalty or bounds.

It solves a batch of penalties on a working set of columns, then checks them all against every
column in one pass. Columns that were wrongly left out join the set, and their penalties are redone.
"""

import numpy as np

from .. import memory
from .._types import Array
from ..data.selection import CovarianceSelection, Selection
from ..kernels import optimality, screening
from ..kernels.active_set import (
    CURVATURE,
    EXHAUSTED,
    GAP,
    ITERATIONS,
    LOSS,
    OPTIMAL,
    STALLED,
    STATUS,
    SUPPORT,
)
from ..problem import Controls, Problem, Solution
from ..progress import Progress
from .exact import Exact
from .ill_conditioned import PROVEN, solve_again
from .sweeps import Sweeps
from .unpenalised import Unpenalised

MAX_ITER = 100_000
# A solve on the Gram matrix has a relative error of about eps over its least scaled eigenvalue.
LEAST_CURVATURE = 1e-7
TIE = 1e-13  # an eigenvalue that is only rounding


def uses_every_column(problem: Problem, solves: int) -> bool:
    """Whether the whole Gram matrix costs less than the passes of a working set would."""
    data = problem.data
    if data.has_gram:
        return True
    if data.p > 2 * data.n and data.p > 64:
        return data.gram_seconds < 2e-4 * min(solves, 10) and data.p < 500
    if data.block is None and data.p > 1500:  # every chunk would send back a large matrix
        return False
    passes: float = 12 if solves == 1 else 60 if data.n > 1.5 * data.p else 20
    if CovarianceSelection.suits(data, data.p // 4):
        passes = 12
    elif data.sparse and data.block is not None:  # each solution checked has a dense residual
        passes = 12 + solves * (0.15 + 2e-8 * data.n / data.pass_seconds)
    return data.gram_seconds < max(passes * data.pass_seconds, 2e-4) and memory.fits(6 * data.p**2)


class WorkingSet:
    def __init__(self, problem: Problem, target: int, controls: Controls, solves: int) -> None:
        data = problem.data
        self.target, self.whole = target, uses_every_column(problem, solves)
        self.centred = centred = problem.centred(gram=self.whole)
        self.unpenalised = Unpenalised(problem, target)
        self.problem = problem = self.unpenalised.problem
        self.weights, self.y_sd = problem.penalty(1, 1), float(centred.yy[target]) ** 0.5
        self.max_iter = MAX_ITER if controls.max_iter is None else controls.max_iter
        self.tol, self.sweeps_stalled = controls.tol, False
        # Columns are added in numbers whose Gram matrix costs about as much as a pass.
        self.batch, self.growth = (
            (16, int((data.p * data.n / (data.n + 200)) ** 0.5) + 24)
            if data.resident
            else (25, 400)
        )
        self.exact, self.selection = Exact(self.y_sd), self._selection(solves)
        self.columns, self.coef, self.trend = np.empty(0, np.intp), np.empty(0), np.empty(0)
        self.outside = centred.sd > 0
        start = self._start(controls)
        self._add(np.arange(data.p) if self.whole else np.flatnonzero(start))
        self.coef = start[self.columns]
        # The latest correlations with their l1, and those that showed a column to be missing.
        self.seen: list[tuple[float, Array]] = [(np.inf, centred.xy[target])]
        self.missed = np.zeros(data.p)
        if self.coef.any() and not self.whole:
            self.seen = [(np.inf, self._check(self.coef[None])[0])]

    def _selection(self, solves: int) -> Selection | CovarianceSelection:
        data, centred = self.problem.data, self.centred
        # Covariances need X by rows, and one solve would not repay the conversion.
        by_rows = data.block is not None and data.block.X.by_rows
        if (solves > 1 or by_rows) and CovarianceSelection.suits(data, self.growth):
            return CovarianceSelection(data, centred.centre, centred.xy[self.target], self.y_sd**2)
        return Selection(data, centred.centre)

    def _start(self, controls: Controls) -> Array:
        start = np.zeros(self.problem.data.p)
        if controls.init is not None:
            given = controls.init[self.target, :-1] * (self.centred.sd > 0)
            # More non-zeros than rows would only slow an exact solve down.
            if (
                controls.history
                or controls.max_iter is not None
                or np.count_nonzero(given) <= self.problem.data.n
            ):
                start = given
        return np.clip(start, self.weights.low, self.weights.high) if self.problem.bounds else start

    def _add(self, columns: Array) -> None:
        self.columns, self.outside[columns] = np.concatenate([self.columns, columns]), False
        self.coef = np.concatenate([self.coef, np.zeros(len(columns))])
        self.trend = np.concatenate([self.trend, np.zeros(len(columns))])
        if self.whole or len(columns) == 0:
            return
        data, selection = self.problem.data, self.selection
        if not (isinstance(selection, Selection) or selection.suits(data, len(self.columns))):
            self.selection, columns = Selection(data, self.centred.centre), self.columns
        self.selection.add(columns)

    def _grow(self, l1: float) -> None:
        """Add the columns most likely to be in the support at `l1`."""
        (older_l1, older), (last_l1, last) = self.seen[0], self.seen[-1]
        stride = (
            min((last_l1 - l1) / (older_l1 - last_l1), 30) if np.inf > older_l1 > last_l1 else 0
        )
        # A wide margin saves passes, at the price of a larger set.
        near = l1 * (0.97 if stride and self.problem.data.resident else screening.NEAR)
        columns, urgencies = screening.candidates(
            self.weights,
            self.centred.sd,
            self.outside,
            older,
            last,
            float(stride),
            near,
            self.missed,
        )
        room = max(self.growth, int(np.count_nonzero(self.coef)))
        if len(columns) > room:
            columns = np.sort(columns[np.argpartition(-urgencies, room)[:room]])
        self._add(columns if len(columns) or len(self.columns) else np.arange(1))

    def _check(self, coefs: Array) -> Array:
        """For each solution, every column's correlation, then the mean residual and the loss."""
        return self.selection.evaluate(coefs, self.target, self.centred.y_centre[self.target])

    def _count_sound(self, coefs: Array, found: Array, l1: Array) -> int:
        """How many solutions in a row no outside column violates. Notes the columns that do."""
        sd = self.centred.sd
        level = 4 * optimality.gradient_error(coefs[-1], sd[self.columns], self.y_sd)
        return screening.first_violated(
            self.weights, sd, self.outside, found, l1, level, self.missed
        )

    def _prefers_sweeps(self) -> bool:
        """Whether the Gram matrix has outgrown the columns that it stands for."""
        matrix, size = self.selection.matrix, len(self.columns)
        if matrix is None or size <= 256 or self.sweeps_stalled:
            return False
        if self.problem.data.sparse:
            return size > 600 and size**2 > 6 * matrix.stored
        return size > 4 * matrix.n and (
            size > 4000 or int(np.count_nonzero(self.coef)) > max(4 * matrix.n, 300)
        )

    def _solve_inside(
        self, l1: Array, l2: Array, max_iter: int, max_features: int, reports: Array
    ) -> Array:
        columns, centred = self.columns, self.centred
        weights = self.weights.on(columns)
        if self._prefers_sweeps():
            assert self.selection.matrix is not None
            self.exact = Exact(self.y_sd)
            sweeps = Sweeps(self.problem, self.selection.matrix, columns, self.target, self.tol)
            limit = min(max_iter, sweeps.patience)
            coefs = sweeps.solve(
                weights, self.coef, l1, l2, limit, max_features, reports, self.trend
            )
            if limit == max_iter or reports[len(coefs) - 1, STATUS] == OPTIMAL:
                return coefs
            self.sweeps_stalled, self.coef = True, coefs[0].copy()
        gram = centred.gram if self.whole else self.selection.gram()
        assert gram is not None
        xy, sd = centred.xy[self.target, columns], centred.sd[columns]
        return self.exact.solve(
            gram, xy, sd, weights, self.coef, l1, l2, max_iter, max_features, reports
        )

    def _round(
        self, l1: Array, l2: Array, max_iter: int, max_features: int, reports: Array
    ) -> Array:
        """Solve these penalties on the working set, and return the solutions that are final."""
        if self.whole:
            return self._solve_inside(l1, l2, max_iter, max_features, reports)
        self._grow(l1[-1])
        coefs = self._solve_inside(l1, l2, max_iter, max_features, reports)
        found, l1 = self._check(coefs), l1[: len(coefs)]
        reports[: len(coefs), LOSS] = found[:, -1] - self.problem.intercept * found[:, -2] ** 2
        self.seen = [(l1[at], found[at]) for at in (max(len(l1) - 3, 0), -1)]
        sound = self._count_sound(coefs, found, l1)
        self.trend = coefs[-1] - coefs[-2] if sound == len(coefs) > 1 else np.zeros(len(self.coef))
        if sound < len(coefs):
            if reports[sound, ITERATIONS] >= max_iter:
                reports[sound, [STATUS, GAP]] = (
                    EXHAUSTED,
                    self._full_gap(coefs[sound], found[sound], l1[sound], l2[sound]),
                )
                sound += 1
            reports[sound + 1 :, ITERATIONS] = 0
            self.coef = coefs[min(sound, len(coefs) - 1)].copy()
        return coefs[:sound]

    def _expand(self, coef: Array) -> Array:
        full = np.zeros(self.problem.data.p)
        full[self.columns] = coef
        return full

    def _full_gap(self, coef: Array, found: Array, l1: float, l2: float) -> float:
        penalty = self.problem.penalty(l1, l2)
        return optimality.duality_gap(
            penalty, self._expand(coef), found, found[-1], self.centred.sd, 0.0
        )

    def iterate_once(self, l1: float, l2: float) -> Array:
        self._round(
            np.array([l1]), np.array([l2]), 1, self.problem.data.p + 1, np.zeros((1, SUPPORT + 1))
        )
        return self._expand(self.coef)

    def solve(self, l1: Array, l2: Array, max_features: int | None = None) -> Solution:
        """Solve at each penalty, best given from the largest down, until `max_features` are in."""
        p = self.problem.data.p
        coef, reports, done = np.zeros((len(l1), p)), np.zeros((len(l1), SUPPORT + 1)), 0
        limit = p + 1 if max_features is None else max_features
        batch = len(l1) if self.whole and p < 500 else self.batch
        with Progress("path" if len(l1) > 1 else "cd", len(l1)) as progress:
            while done < len(l1) and not (done and reports[done - 1, SUPPORT] >= limit):
                rows = slice(done, done + batch)
                final = self._round(l1[rows], l2[rows], self.max_iter, limit, reports[rows])
                coef[done : done + len(final), self.columns] = final
                done += len(final)
                progress.advance(len(final))
        solution = self._result(coef[:done], reports[:done], l1[:done], l2[:done])
        return self.unpenalised.share_out(solution)

    def _doubtful(self, reports: Array, solution: Solution, l1: Array, l2: Array) -> Array:
        """Which solutions the Gram matrix may be too coarse for."""
        curvature = reports[:, CURVATURE]
        shaky = (reports[:, STATUS] == OPTIMAL) & (curvature < LEAST_CURVATURE)
        # Tied columns leave the lasso many answers. Any will do, if the gap proves it.
        if shaky.any() and self.unpenalised.well_conditioned:
            objective = solution.loss + l1 * (np.abs(solution.coef) @ self.weights.l1_weights)
            shaky &= ~(
                (curvature < TIE) & (l1 > 0) & (l2 == 0) & (solution.gap <= PROVEN * objective)
            )
        return np.asarray(shaky | (reports[:, STATUS] == STALLED))

    def _result(self, coef: Array, reports: Array, l1: Array, l2: Array) -> Solution:
        problem, yy, columns = self.problem, self.y_sd**2, self.columns
        targets = np.full(len(coef), self.target)
        loss = reports[:, LOSS].copy()
        inside = coef[:, columns]
        scaled = np.abs(inside) * self.centred.sd[columns]
        size = yy + (scaled**2).sum(axis=1)
        from_moments = self.whole or CovarianceSelection.suits(problem.data, size=0)
        if from_moments and (cancelled := loss <= 1e-6 * size).any():
            loss[cancelled] = problem.losses(coef[cancelled], targets[cancelled])
        hidden = optimality.gap_error(scaled.sum(axis=1), self.y_sd)
        gap = np.where(np.isfinite(reports[:, GAP]), reports[:, GAP] + hidden, np.nan)
        fitted_centre = (inside * self.centred.centre[columns]).sum(axis=1)
        intercept = self.centred.y_centre[self.target] - fitted_centre
        iterations = reports[:, ITERATIONS].astype(np.intp)
        converged = reports[:, STATUS] == OPTIMAL
        solution = Solution(
            "cd", coef, intercept, np.maximum(loss, 0.0), iterations, converged, gap
        )
        doubtful = self._doubtful(reports, solution, l1, l2)
        solution.columns = None if self.whole or doubtful.any() else tuple(columns.tolist())
        if doubtful.any():
            rows = np.flatnonzero(doubtful).tolist()
            penalties = {row: problem.penalty(l1[row], l2[row]) for row in rows}
            solve_again(problem, self.target, columns, penalties, solution)
        if (reports[:, STATUS] == EXHAUSTED).any():
            solution.advice = (
                "Coordinate descent stopped short of the optimum "
                f"after {self.max_iter:,} iterations. Raise max_iter."
            )
        return solution
