"""Coordinate descent: plain cyclic sweeps, or the working-set engine."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._types import Array
from ..data.dense import READ
from ..data.threads import SLICE
from ..kernels.penalty import Penalty
from ..kernels.storage import GramColumns
from ..kernels.sweep import Columns, sweep
from ..problem import Controls, Problem, Solution
from .iterative import Iteration, IterativeSolver
from .sweeps import Swept
from .working_set import WorkingSet


@dataclass(frozen=True)
class CoordinateDescent(IterativeSolver):
    """Coordinate descent with soft-thresholding, also named ``"cd"``.

    Parameters
    ----------
    working_set : bool, default True
        Work on a growing set of columns, and finish each iteration with an exact solve on the
        support. If false, an iteration is one cyclic sweep over all columns, and nothing more.
    """

    working_set: bool = True

    name: ClassVar[str] = "cd"
    default_tol: ClassVar[float] = 1e-12
    default_max_iter: ClassVar[int] = 100_000

    def solve(self, problem: Problem, l1: float, l2: float, controls: Controls) -> Solution:
        if not self.working_set or controls.needs_iterations:
            return super().solve(problem, l1, l2, controls)
        engines = (
            WorkingSet(problem, target, controls, solves=problem.data.k)
            for target in range(problem.data.k)
        )
        return Solution.stack([engine.solve(np.array([l1]), np.array([l2])) for engine in engines])

    def wants_gram(self, problem: Problem, iterations: int) -> bool:
        data = problem.data
        if self.working_set:
            return False
        # Sweeps need whole columns, run on one thread, and would copy a matrix stored by rows.
        copying = 6 if data.block is not None and (data.block.X.by_rows or len(data.weights)) else 0
        return not data.resident or problem.prefers_gram(2 * iterations + 2 * copying)

    def begin(self, problem: Problem, penalty: Penalty, target: int, init: Array) -> Iteration:
        return (_Rounds if self.working_set else _Sweeps)(problem, penalty, target, init)


class _Sweeps(Iteration):
    def __init__(self, problem: Problem, penalty: Penalty, target: int, init: Array) -> None:
        super().__init__(problem, penalty, target, init, centred=True)
        centred, block, p = problem.centred(), self.data.block, self.data.p
        self.mean = 0.0
        if centred.gram is not None:
            self.columns = Columns(GramColumns(centred.gram), np.zeros(p), centred.sd**2, 1.0)
            self.residual = self.evaluation()[:p].copy()
            self.seconds = READ * p**2 + 2e-8 * p
        else:
            assert block is not None
            swept = Swept(problem, block.X, np.arange(p), target)
            self.columns, self.residual = swept.columns, swept.residual(self.point[:-1])

    def step(self, count: int) -> None:
        p, coef, residual = self.data.p, self.point[:-1], self.residual
        visits = max(min(int(p * SLICE / self.seconds), 1 << 16), 1)  # to columns, in one call
        for start in range(0, count * p, visits):
            order = np.arange(start, min(start + visits, count * p)) % p
            self.mean, _ = sweep(
                self.columns, self.penalty, order, coef, residual, self.mean, self.columns.spread
            )
        self._evaluation = None


class _Rounds(Iteration):
    """The working-set engine one iteration at a time, so that each can be recorded."""

    def __init__(self, problem: Problem, penalty: Penalty, target: int, init: Array) -> None:
        controls = Controls(init=np.tile(init, (problem.data.k, 1)), history=True)
        self.engine = WorkingSet(problem, target, controls, solves=1)
        super().__init__(problem, penalty, target, init, centred=True)
        self.seconds += 1e-4

    def step(self, count: int) -> None:
        for _ in range(count):
            self.point[:-1] = self.engine.iterate_once(self.penalty.l1, self.penalty.l2)
        self._evaluation = None
