"""Solve at many penalties."""

from dataclasses import dataclass, replace

import numpy as np

from .. import memory
from .._types import Array
from ..problem import Controls, Problem, Solution
from ..progress import Progress
from .auto import CG_PASSES, Auto, direct_cost
from .base import Solver
from .coordinate_descent import CoordinateDescent
from .spectral import Decompositions, spectra
from .working_set import WorkingSet, uses_every_column


@dataclass(frozen=True)
class Grid:
    l1: Array
    l2: Array

    def __len__(self) -> int:
        return len(self.l1)

    def __getitem__(self, at: Array | slice) -> "Grid":
        return Grid(self.l1[at], self.l2[at])

    def descending(self) -> Array:
        """Positions from the most penalised to the least."""
        return np.lexsort((-self.l2, -self.l1))


def is_smooth(problem: Problem, grid: Grid) -> bool:
    return not grid.l1.any() and problem.bounds is None


def has_spectrum(problem: Problem, grid: Grid, solver: Solver, controls: Controls) -> bool:
    """Whether one decomposition is the way to solve these penalties."""
    if not (isinstance(solver, Auto) and is_smooth(problem, grid)) or controls.needs_iterations:
        return False
    return direct_cost(problem) < CG_PASSES * max(len(grid) / 10, 1)  # it costs ten direct solves


def wants_gram(problem: Problem, lasso: bool, count: int) -> bool:
    """Whether a path of this kind will use the whole Gram matrix."""
    if lasso or problem.bounds:
        return uses_every_column(problem, count)
    return problem.data.p < problem.data.n and direct_cost(problem) < CG_PASSES


def solve_path(
    problem: Problem,
    grid: Grid,
    solver: Solver,
    controls: Controls,
    max_features: int | None = None,
    decompositions: Decompositions | None = None,
) -> tuple[Grid, list[Solution]]:
    """The penalties that were reached, in the order given, and a solution for each target."""
    data, order = problem.data, grid.descending()
    way_out = "Use fewer penalties, or fit them one at a time."
    memory.require(
        len(grid) * data.p * data.k * (1 + (data.k > 1)), "The path's coefficients", way_out
    )
    solutions = _solve_descending(
        problem, grid, order, solver, controls, max_features, decompositions
    )
    reached = min(len(solution.coef) for solution in solutions)
    for solution in solutions if max_features else []:
        full = np.flatnonzero(np.count_nonzero(solution.coef, axis=1) >= max_features)
        reached = min(reached, *(full[:1] + 1), reached)
    given = np.argsort(order[:reached])
    rows = slice(reached) if np.array_equal(given, np.arange(reached)) else given
    return grid[order[:reached][given]], [solution.take(rows) for solution in solutions]


def _solve_descending(
    problem: Problem,
    grid: Grid,
    order: Array,
    solver: Solver,
    controls: Controls,
    max_features: int | None,
    decompositions: Decompositions | None,
) -> list[Solution]:
    ordered, targets = grid[order], range(problem.data.k)
    # With no penalty at all the answer is that of minimum norm, which takes a direct solver.
    direct = ordered.l1 + ordered.l2 == 0 if problem.bounds is None else np.zeros(len(grid), bool)
    count = len(grid) - int(direct.sum())
    engine = isinstance(solver, Auto) or solver == CoordinateDescent()
    if count > 1 and has_spectrum(problem, grid, solver, controls):
        rank = np.argsort(order)
        found = decompositions or [(s, order[at]) for s, at in spectra(problem, ordered.l2[:count])]
        found = [(s, at[rank[at] < count]) for s, at in found if (rank[at] < count).any()]
        back = np.argsort(rank[np.concatenate([at for _, at in found])])
        rows = slice(None) if (np.diff(back) == 1).all() else back
        heads = [
            Solution.stack([s.solve(grid.l2[at], t) for s, at in found]).take(rows) for t in targets
        ]
    elif count and engine and not is_smooth(problem, grid) and not controls.needs_iterations:
        l1, l2 = ordered.l1[:count], ordered.l2[:count]
        heads = [
            WorkingSet(problem, t, controls, count * len(targets)).solve(l1, l2, max_features)
            for t in targets
        ]
    else:
        return _one_by_one(problem, ordered, solver, controls, max_features)
    if count == len(grid) or any(len(head.coef) < count for head in heads):
        return heads
    tails = _one_by_one(problem, ordered[count:], solver, controls, max_features)
    return [Solution.stack([head, tail]) for head, tail in zip(heads, tails, strict=True)]


def _one_by_one(
    problem: Problem, grid: Grid, solver: Solver, controls: Controls, max_features: int | None
) -> list[Solution]:
    fits = []
    with Progress("path", len(grid)) as progress:
        for l1, l2 in zip(grid.l1, grid.l2, strict=True):
            fits.append(fit := solver.solve(problem, float(l1), float(l2), controls))
            controls = replace(controls, init=np.column_stack([fit.coef, fit.intercept]))
            progress.advance()
            if max_features and np.count_nonzero(fit.coef, axis=1).max() >= max_features:
                break
    together, k = Solution.stack(fits), problem.data.k
    return [together.take(slice(target, None, k)) for target in range(k)]
