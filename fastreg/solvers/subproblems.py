"""Two ways to solve on a working set: exactly on its Gram matrix, or by sweeps over its columns."""

import numpy as np

from .. import memory
from .._types import Array
from ..data.block import Matrix
from ..data.sparse import Sparse, compressed
from ..data.threads import SLICE
from ..kernels import active_set
from ..kernels import penalty as penalties
from ..kernels.active_set import (
    EXHAUSTED,
    GAP,
    ITERATIONS,
    LOSS,
    OPTIMAL,
    PIVOT,
    STATUS,
    SUPPORT,
)
from ..kernels.cholesky import SPARE_ROWS
from ..kernels.penalty import Penalty
from ..kernels.sweep import Columns, accelerated_sweeps, sweep
from ..problem import Problem
from .optimality import tolerated

# Sweeps stop when the optimality conditions hold to this share of the penalty.
DENSE_VIOLATION, SPARSE_VIOLATION = 1e-7, 1e-5


class Exact:
    """The state of the active-set kernel, which keeps its factor as columns are added."""

    def __init__(self, y_sd: float) -> None:
        self.y_sd, self.L, self.members = y_sd, np.empty((0, 0)), np.empty(0, np.intp)
        self.factored_l2 = np.zeros(1)

    def solve(
        self,
        gram: Array,
        xy: Array,
        sd: Array,
        penalty: Penalty,
        coef: Array,
        l1: Array,
        l2: Array,
        max_iter: int,
        max_features: int,
        reports: Array,
    ) -> Array:
        """A row of coefficients for each penalty reached. `coef` is the start, and moves along."""
        state, coefs, done = (
            self._state(gram, xy, sd, penalty, coef),
            np.empty((len(l1), len(coef))),
            0,
        )
        while done < len(l1) and not (done and reports[done - 1, SUPPORT] >= max_features):
            rest = slice(done, len(l1))
            done += active_set.follow(
                state,
                penalty,
                l1[rest],
                l2[rest],
                max_iter,
                max_features,
                coefs[rest],
                reports[rest],
            )
        self.members = state.members[: state.members[-1]]
        return coefs[:done]

    def _state(
        self, gram: Array, xy: Array, sd: Array, penalty: Penalty, coef: Array
    ) -> active_set.ActiveSet:
        size, held = len(coef), len(self.members)
        if size > self.L.shape[1]:
            kept, self.L = self.L[:held, :held], np.zeros((len(gram) + SPARE_ROWS, len(gram)))
            self.L[:held, :held] = kept
        members, is_member = np.empty(size + 1, np.intp), np.zeros(size, bool)
        members[:held], members[-1], is_member[self.members] = self.members, held, True
        scratch = np.empty((7, size))
        return active_set.ActiveSet(
            gram,
            xy,
            sd,
            self.y_sd,
            coef,
            scratch[6],
            self.L,
            members,
            is_member,
            self.factored_l2,
            np.empty(size + 1, np.intp),
            scratch,
        )


def columns_and_residual(
    problem: Problem, X: Matrix, columns: Array, target: int, coef: Array
) -> tuple[Columns, Array, float]:
    """What `sweep` needs of X, which holds `columns`: the operand, the residual, and its mean."""
    centred, block = problem.centred(), problem.data.block
    assert block is not None
    centre, root = centred.centre[columns], np.sqrt(block.weights)
    residual = block.y(target) - centred.y_centre[target]
    if coef.any():
        residual -= X.times(coef[None], centre)[0]
    if isinstance(X, Sparse):
        X = X.column_major
        storage, mean = X.lines, X.leftover(centre)
        if len(root):
            storage = storage._replace(data=compressed(X.matrix).data * root[storage.indices])
    else:
        if X.by_rows or len(root):
            memory.require(X.stored, "A copy of X by columns", "Use the default solver.")
            lines = np.empty((X.p, X.n))
            X = X.columns(np.arange(X.p), out=lines)
            if len(root):
                lines -= centre[:, None]
                lines *= root
                centre = np.zeros(X.p)
        storage, mean = X.storage(centre), np.zeros(X.p)
    residual = residual * root if len(root) else residual
    return Columns(storage, mean, centred.sd[columns] ** 2, 1 / problem.data.weight), residual, 0.0


class Sweeps:
    """For a support so large that its Gram matrix would cost more than its columns."""

    def __init__(
        self, problem: Problem, X: Matrix, columns: Array, target: int, tol: float | None
    ) -> None:
        self.problem, self.X, self.columns, self.target, self.tol = problem, X, columns, target, tol
        self.sd, self.yy = problem.centred().sd[columns], float(problem.centred().yy[target])
        self.centre = problem.centred().centre[columns]
        self.violation = min(SPARSE_VIOLATION if problem.data.sparse else DENSE_VIOLATION, tol or 1)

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
        """As `Exact.solve`. `trend` is the last change of `coef` along the path, to start from."""
        coefs = []
        for at, report in enumerate(reports):
            start, penalty = coef.copy(), weights._replace(l1=float(l1[at]), l2=float(l2[at]))
            ahead = coef + trend
            coef[:] = np.clip(np.where(ahead * coef > 0, ahead, 0.0), penalty.low, penalty.high)
            self._settle(penalty, coef, max_iter, report)
            trend = coef - start if at or trend.any() else trend
            coefs.append(coef.copy())
            if report[SUPPORT] >= max_features:
                break
        return np.array(coefs)

    def _settle(self, penalty: Penalty, coef: Array, max_iter: int, report: Array) -> None:
        data, residual, mean = columns_and_residual(
            self.problem, self.X, self.columns, self.target, coef
        )
        pair, everything = np.stack([residual, residual]), np.arange(len(coef))
        at_once, enough = max(int(SLICE / self.X.pass_seconds), 10), np.inf
        report[STATUS], report[PIVOT] = EXHAUSTED, 1.0
        while True:
            if report[ITERATIONS] < max_iter:
                mean, progress = sweep(data, penalty, everything, coef, pair[0], mean)
                count = min(at_once, max_iter - int(report[ITERATIONS]) - 1)
                enough = min(enough, progress) / 100
                mean, _, done = accelerated_sweeps(
                    data, penalty, np.flatnonzero(coef), coef, pair, mean, enough, count
                )
                report[ITERATIONS] += 1 + done
            if self._assess(penalty, coef, report) or report[ITERATIONS] >= max_iter:
                return

    def _assess(self, penalty: Penalty, coef: Array, report: Array) -> bool:
        data, block = self.problem.data, self.problem.data.block
        assert block is not None
        point = np.append(coef, self.problem.centred().y_centre[self.target])
        found = (
            self.X.evaluate(block.y(self.target), block.weights, self.centre, point) / data.weight
        )
        level = penalties.rounding_of_correlations(coef, self.sd, self.yy**0.5)
        report[LOSS], report[SUPPORT] = found[-1], np.count_nonzero(coef)
        report[GAP] = penalties.duality_gap(penalty, coef, found[:-2], found[-1], self.sd, level)
        pulls = np.abs(penalties.pulls(penalty, coef, found[:-2], self.sd))
        met = np.all(
            pulls <= level * self.sd + self.violation * penalty.l1 * penalty.l1_weights / 2
        )
        objective = found[-1] + penalties.penalty_value(penalty, coef)
        if met or (self.tol and report[GAP] <= tolerated(self.tol, objective, self.yy)):
            report[STATUS] = OPTIMAL
        return bool(report[STATUS] == OPTIMAL)
