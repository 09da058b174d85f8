"""Which solver runs, and why."""

from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

import numpy as np

from .. import memory
from ..data.dense import MULTIPLY
from ..errors import UnsuitableSolverError
from ..problem import Controls, Problem, Solution
from .accurate_cg import solve_accurately
from .base import DirectSolver, Solver
from .cholesky import Cholesky
from .conjugate_gradient import ConjugateGradient
from .coordinate_descent import CoordinateDescent
from .dual_conjugate import solve_dual
from .gradient_descent import GradientDescent
from .minibatch import MiniBatch
from .qr import QR, SVD
from .wide import DualCholesky, is_wide, reduce_columns

CG_PASSES = 100  # what conjugate gradients are expected to take


class NormalEquations(DirectSolver):
    """Cholesky on the smaller side of X."""

    name = "cholesky"

    def solve_smooth(self, problem: Problem, l2: float) -> Solution:
        if is_wide(problem) and not problem.data.has_gram:
            try:
                return DualCholesky().solve_smooth(problem, l2)
            except UnsuitableSolverError:
                if l2 == 0 or problem.data.p > 2 * problem.data.n + 100:
                    raise
        return Cholesky().solve_smooth(problem, l2)


class Orthogonal(DirectSolver):
    """QR or SVD. A wide ridge problem is first reduced to about as many columns as rows."""

    method: ClassVar[QR] = QR()
    name = "qr"

    def solve_smooth(self, problem: Problem, l2: float) -> Solution:
        if l2 == 0 or not is_wide(problem) or problem.data.p < 200:
            return self.method.solve_smooth(problem, l2)
        reduction = reduce_columns(problem)
        return reduction.expand(
            self.method.solve_smooth(reduction.problem, l2), np.arange(problem.data.k)
        )


class Singular(Orthogonal):
    method = SVD()
    name = "svd"


class Auto(Solver):
    name = "auto"

    def solve(self, problem: Problem, l1: float, l2: float, controls: Controls) -> Solution:
        if l1 > 0 or problem.bounds:
            return CoordinateDescent().solve(problem, l1, l2, controls)
        if controls.needs_iterations:
            return self._with_iterations(problem, l2, controls)
        passes = direct_cost(problem)
        if passes > CG_PASSES:
            # Past the cost of a direct solve, switching to one at most doubles the time.
            solution = _iterate(problem, l2, controls, passes)
            if solution.converged.all() or passes == np.inf:
                return solution
        with suppress(UnsuitableSolverError):
            return NormalEquations().solve_smooth(problem, l2)
        return Orthogonal().solve_smooth(problem, l2)

    def _with_iterations(self, problem: Problem, l2: float, controls: Controls) -> Solution:
        """Conjugate gradients. Unless they are cut short, a direct solve has the last word.

        They may end at another minimiser than the shortest, or stall on ill-conditioned data.
        """
        scaled = l2 > 0 or not is_wide(problem)
        found = ConjugateGradient(scaled).solve(problem, 0.0, l2, controls)
        if controls.tol == 0 or (controls.max_iter is not None and not found.converged.all()):
            return found
        exact = self.solve(problem, 0.0, l2, Controls(controls.tol))
        return replace(exact, solver=found.solver, n_iter=found.n_iter, history=found.history)


def direct_cost(problem: Problem) -> float:
    """A direct solve in passes: zero if it is surely best, infinite if it cannot fit."""
    data = problem.data
    if data.has_gram:
        return 0.0
    if is_wide(problem) and data.block is not None:
        size, seconds = data.n, data.block.X.outer_seconds
    else:
        size, seconds = data.p, data.gram_seconds
    if not memory.fits(5 * size**2):
        return np.inf
    seconds += MULTIPLY * size**3 / 3
    return (
        0.0 if seconds < 0.02 or (data.block and not data.sparse) else seconds / data.pass_seconds
    )


def _iterate(problem: Problem, l2: float, controls: Controls, direct_passes: float) -> Solution:
    """Conjugate gradients, ending at the minimum-norm answer. Any `tol` is on the objective."""
    unique = bool(l2 and problem.ridge(l2).all())
    last_resort, tol = direct_passes == np.inf, controls.tol
    max_iter = controls.max_iter if last_resort else int(direct_passes)
    limit = ConjugateGradient.default_max_iter if max_iter is None else max_iter
    if unique and is_wide(problem):
        solution = solve_dual(problem, l2, tol, limit)
        if solution.converged.all() or max_iter is not None:
            return solution
    if tol is None:
        return solve_accurately(problem, l2, limit, last_resort)
    return ConjugateGradient(scaled=unique).solve(problem, 0.0, l2, Controls(tol, limit))


BY_NAME: dict[str, Solver] = {
    solver.name: solver
    for solver in (
        Auto(),
        NormalEquations(),
        Orthogonal(),
        Singular(),
        ConjugateGradient(),
        GradientDescent(),
        MiniBatch(),
        CoordinateDescent(),
    )
}
