"""Solve at many penalties."""

from dataclasses import dataclass, replace

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._planning.planner import NEVER, plan_path
from fastreg._planning.routes import FAMILY, Plan, Route
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress
from fastreg._runtime.threads import slices
from fastreg._solvers.direct.spectral import Decomposition, decompose, solve_each
from fastreg._solvers.dispatch import solve
from fastreg._solvers.iterative.shifted_cg import solve_shifted
from fastreg._solvers.lasso.screen import OutgrownError
from fastreg._solvers.lasso.working_set import WorkingSet
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution
from fastreg._types import Array


@dataclass(frozen=True)
class Grid:
    """Pairs of penalties."""

    l1: Array
    l2: Array

    def __len__(self) -> int:
        return len(self.l1)

    def __getitem__(self, at: Array | slice) -> "Grid":
        return Grid(self.l1[at], self.l2[at])

    def descending(self) -> Array:
        """Positions from the most penalised to the least."""
        return np.lexsort((-self.l2, -self.l1))


@dataclass(frozen=True)
class PathSolver:
    """A plan, with the problem as the plan needs it."""

    problem: Problem
    plan: Plan
    options: SolverOptions

    @staticmethod
    def of(
        problem: Problem, options: SolverOptions, has_l1: bool, n_penalties: int
    ) -> "PathSolver":
        """Plan a path. Its penalties may depend on the pass that the plan starts with."""
        plan = plan_path(problem.profile, problem.task(options, has_l1, True, n_penalties))
        return PathSolver(problem.with_gram(plan.gram), plan, options)

    def solve(
        self, grid: Grid, max_features: int | None = None, ready: list[Decomposition] | None = None
    ) -> tuple[Grid, list[Solution]]:
        """The penalties that were reached, in the order given, and a solution for each target.

        `ready` holds decompositions for all of `grid`, if the caller has made them already.
        """
        data = self.problem.data
        values = len(grid) * data.p * data.k * (1 + (data.k > 1))  # several targets are copied once
        memory.require(
            values, "The path's coefficients", "Use fewer penalties, or fit them one at a time."
        )
        order = grid.descending()
        if ready:
            ready = [part._replace(served=np.argsort(order)[part.served]) for part in ready]
        solutions = self._solve_descending(grid[order], max_features, ready)
        reached = min(_length(solution, max_features) for solution in solutions)
        return in_given_order(grid, solutions, reached)

    def _solve_descending(
        self, grid: Grid, max_features: int | None, ready: list[Decomposition] | None
    ) -> list[Solution]:
        # With no penalty at all the answer is that of minimum norm, which takes a fit of its own.
        count = len(grid) if self.problem.bounds else int(np.count_nonzero(grid.l1 + grid.l2))
        route = self.plan.routes[0]
        if route is Route.ONE_BY_ONE or count == 0:
            return self._one_by_one(grid, max_features)
        if route is Route.SHIFTED_CG:
            heads = [] if ready else self._by_shifts(grid.l2[:count])
            if not heads:
                return self._instead()._solve_descending(grid, max_features, ready)
        elif FAMILY[route] == "eigen":
            heads = self._by_decompositions(grid.l2[:count], ready)
        else:
            targets = range(self.problem.data.k)
            try:
                heads = [self._by_working_set(grid[:count], t, max_features) for t in targets]
            except OutgrownError:
                return self._instead()._solve_descending(grid, max_features, ready)
        if count == len(grid) or any(len(head.coef) < count for head in heads):
            return heads
        tails = self._one_by_one(grid[count:], max_features)
        return [Solution.stack([head, tail]) for head, tail in zip(heads, tails, strict=True)]

    def _instead(self) -> "PathSolver":
        assert self.plan.instead is not None
        plan = self.plan.instead
        return PathSolver(self.problem.with_gram(plan.gram), plan, self.options)

    def _by_shifts(self, l2: Array) -> list[Solution]:
        """None at all, if any target's steps are too many."""
        solutions = []
        for target in range(self.problem.data.k):
            solution = solve_shifted(self.problem, l2, target, self.plan.max_passes or NEVER)
            if solution is None:
                return []
            solutions.append(solution.ran(Route.SHIFTED_CG, self.plan.reason))
        return solutions

    def _by_working_set(self, grid: Grid, target: int, max_features: int | None) -> Solution:
        engine = WorkingSet(self.problem, self.plan, target, self.options)
        return engine.solve(grid.l1, grid.l2, max_features).ran(
            self.plan.routes[0], self.plan.reason
        )

    def _by_decompositions(self, l2: Array, ready: list[Decomposition] | None) -> list[Solution]:
        parts = [
            part._replace(served=part.served[part.served < len(l2)])
            for part in ready or decompose(self.problem, self.plan, l2)
            if part.served.min() < len(l2)
        ]
        data = self.problem.data
        count = len(l2)
        solutions = []
        for some in slices(0, data.k, max(memory.CHUNK_VALUES // (count * data.p), 1)):
            firsts = count * np.arange(some.stop - some.start)  # a row for each target and penalty
            repeated = [
                part._replace(served=np.add.outer(firsts, part.served).ravel()) for part in parts
            ]
            targets = np.arange(some.start, some.stop).repeat(count)
            together = solve_each(repeated, np.tile(l2, len(firsts)), targets, self.plan.reason)
            solutions += [together.take(slice(first, first + count)) for first in firsts]
        return solutions

    def _one_by_one(self, grid: Grid, max_features: int | None) -> list[Solution]:
        """A fit for each penalty, each starting from the one before."""
        options = self.options
        if isinstance(options.solver, Plan):  # that was the plan of the path, not of its fits
            options = replace(options, solver="auto")
        fits = []
        with Progress("path", len(grid)) as progress:
            for l1, l2 in zip(grid.l1.tolist(), grid.l2.tolist(), strict=True):
                fit = solve(self.problem, l1, l2, options)
                fits.append(fit)
                options = replace(options, init=tuple(map(Point.of, fit.coef, fit.intercept)))
                progress.advance()
                if max_features and np.count_nonzero(fit.coef, axis=1).max() >= max_features:
                    break
        together = Solution.stack(fits)
        together.ran(Route.ONE_BY_ONE, together.reason)
        k = self.problem.data.k
        return [together.take(slice(target, None, k)) for target in range(k)]


def in_given_order(
    grid: Grid, solutions: list[Solution], reached: int
) -> tuple[Grid, list[Solution]]:
    """The first penalties from the largest down, and their solutions, in the order of `grid`."""
    order = grid.descending()[:reached]
    given = np.argsort(order)
    rows = slice(reached) if np.array_equal(given, np.arange(reached)) else given
    return grid[order[given]], [solution.take(rows) for solution in solutions]


def _length(solution: Solution, max_features: int | None) -> int:
    """How many of its rows count: up to the first whose support reaches `max_features`."""
    if max_features is None:
        return len(solution.coef)
    full = np.count_nonzero(solution.coef, axis=1) >= max_features
    return int(full.argmax()) + 1 if full.any() else len(full)
