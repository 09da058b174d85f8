"""What every solver offers."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ..errors import UnsuitableSolverError
from ..problem import Controls, Problem, Solution


class Solver(ABC):
    name: ClassVar[str]

    @abstractmethod
    def solve(self, problem: Problem, l1: float, l2: float, controls: Controls) -> Solution:
        """Solve for every target, or raise `UnsuitableSolverError`."""

    def require_smooth(self, problem: Problem, l1: float) -> None:
        if l1 > 0 or problem.bounds:
            raise UnsuitableSolverError(
                f'solver="{self.name}" cannot handle {"an l1 penalty" if l1 else "bounds"}. '
                'Use solver="auto" or "cd".'
            )


class DirectSolver(Solver):
    def solve(self, problem: Problem, l1: float, l2: float, controls: Controls) -> Solution:
        self.require_smooth(problem, l1)
        if controls.needs_iterations:
            raise UnsuitableSolverError(
                f'solver="{self.name}" has no iterations, which history and tol=0 ask for. '
                'Use solver="auto", "cg", "gd" or "cd".'
            )
        return self.solve_smooth(problem, l2)

    @abstractmethod
    def solve_smooth(self, problem: Problem, l2: float) -> Solution:
        """Solve least squares or ridge."""
