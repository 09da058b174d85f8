"""What surrounds every solve: the state of NumPy and BLAS, the range of float64, and warnings."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._data.statistics import OutOfRangeError
from fastreg._errors import ConvergenceWarning
from fastreg._planning.planner import keeps_blas_on_one_thread
from fastreg._runtime.blas import held_to
from fastreg._runtime.thread_limits import capped_blas
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution

Rest = ParamSpec("Rest")
Result = TypeVar("Result")


def blas_for(problem: Problem) -> held_to:
    """The hold on BLAS's threads that suits this problem."""
    return capped_blas(one_thread=keeps_blas_on_one_thread(problem.profile))


def guarded(
    run: Callable[Concatenate[Problem, SolverOptions, Rest], Result],
) -> Callable[Concatenate[Problem, SolverOptions, Rest], Result]:
    """Silence NumPy, as solvers look for overflow themselves; and if X's squares do, rescale it."""

    @wraps(run)
    @np.errstate(all="ignore")
    def wrapper(
        problem: Problem, options: SolverOptions, /, *args: Rest.args, **kwargs: Rest.kwargs
    ) -> Result:
        with blas_for(problem):
            try:
                return run(problem, options, *args, **kwargs)
            except OutOfRangeError as error:
                # Other units would change the steps that a history records.
                if error.unit is None or options.needs_iterations:
                    raise
                unit = error.unit
            init = options.init and tuple(Point.of(unit * p.coef, p.offset) for p in options.init)
            return run(problem.in_units_of(unit), replace(options, init=init), *args, **kwargs)

    return wrapper


def warn_of_worst(solutions: list[Solution]) -> None:
    """Warn once, at the caller's own line, if any of these stopped short."""
    _, advice = max(solution.advice() for solution in solutions)
    if advice:
        warnings.warn(advice, ConvergenceWarning, stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    """The stack level of the first frame outside this package and its decorators."""
    frame = sys._getframe(1)
    depth = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(("fastreg.", "numpy.")):
        frame = frame.f_back
        depth += 1
    return depth
