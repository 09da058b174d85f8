"""One fit in which each target has penalties of its own."""

from dataclasses import replace

import numpy as np

from fastreg._planning.planner import plan_per_target
from fastreg._planning.routes import FAMILY
from fastreg._solvers.direct.spectral import decompose, solve_each
from fastreg._solvers.dispatch import solve
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution
from fastreg._types import Array


def solve_per_target(problem: Problem, l1: Array, l2: Array, options: SolverOptions) -> Solution:
    """One decomposition serves all ridge targets. Others are fitted in groups of equal penalty."""
    pairs, groups = np.unique(np.column_stack([l1, l2]), axis=0, return_inverse=True)
    if len(pairs) == 1:
        return solve(problem, float(l1[0]), float(l2[0]), options)
    task = problem.task(options, bool(l1.any()), bool(l2.any()), len(pairs))
    plan = plan_per_target(problem.profile, task)
    problem = problem.with_gram(plan.gram or problem.uses_gram)
    by_spectrum = (l2 > 0) & (FAMILY.get(plan.routes[0]) == "eigen")
    members = [np.flatnonzero(groups == group) for group in np.unique(groups[~by_spectrum])]
    parts = [_solve_some(problem, some, l1, l2, options) for some in members]
    if len(some := np.flatnonzero(by_spectrum)):
        members.insert(0, some)
        parts.insert(0, solve_each(decompose(problem, plan, l2[some]), l2[some], some, plan.reason))

    back = np.argsort(np.concatenate(members))
    solution = Solution.stack(parts).take(back)
    if solution.history:
        solution.history = [solution.history[at] for at in back]
    return solution


def _solve_some(
    problem: Problem, targets: Array, l1: Array, l2: Array, options: SolverOptions
) -> Solution:
    statistics = problem.statistics.on_targets(targets)
    data = problem.data.on_targets(targets, statistics, gram_given=problem.uses_gram)
    init = options.init and tuple(options.init[target] for target in targets)
    first = targets[0]
    return solve(problem.on(data), float(l1[first]), float(l2[first]), replace(options, init=init))
