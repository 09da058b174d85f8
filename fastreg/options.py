"""From the keywords that users pass to what solvers take."""

from typing import Any

import numpy as np

from . import checks
from ._types import Array
from .data.convert import real_array
from .data.source import Source
from .problem import Controls, Problem
from .results import Fit
from .solvers.auto import BY_NAME
from .solvers.base import Solver


def as_problem(
    data: Source, intercept: Any, standardize: Any, penalty_weights: Any, bounds: Any
) -> Problem:
    if penalty_weights is not None:
        values = checks.non_negative_array(penalty_weights, "penalty_weights")
        penalty_weights = checks.per_column(values, data.p, "penalty_weights")
    intercept = checks.flag(intercept, "intercept")
    standardize = checks.flag(standardize, "standardize")
    return Problem(
        data, intercept, standardize, penalty_weights, checks.bounds_pair(bounds, data.p)
    )


def as_solver(solver: Any) -> Solver:
    if isinstance(solver, Solver):
        return solver
    if isinstance(solver, str) and solver in BY_NAME:
        return BY_NAME[solver]
    raise ValueError(
        f"Unknown solver {solver!r}. Use one of {', '.join(BY_NAME)}, or a solver object."
    )


def as_controls(data: Source, tol: Any, max_iter: Any, init: Any, history: Any = False) -> Controls:
    if not (isinstance(history, str) and history == "loss"):
        history = checks.flag(history, 'history, unless it is "loss",')
    tol = None if tol is None else checks.non_negative(tol, "tol")
    init = None if init is None else _as_start(data, init)
    return Controls(tol, checks.optional_count(max_iter, "max_iter"), init, history)


def _as_start(data: Source, init: Any) -> Array:
    coef, intercept = (
        (init.coef, init.intercept) if isinstance(init, Fit) else (real_array(init, "init"), 0.0)
    )
    if coef.shape not in ((data.p,), (data.p, data.k)):
        raise ValueError(
            f"init needs one value for each of the {data.p} columns, but has shape {coef.shape}."
        )
    names = getattr(init, "feature_names", None)
    if names and data.names and set(names) == set(data.names):
        position = {name: at for at, name in enumerate(names)}
        coef = coef[[position[name] for name in data.names]]
    start = np.empty((data.k, data.p + 1))
    start[:, :-1], start[:, -1] = coef.T, intercept
    if not np.isfinite(start).all():
        raise ValueError("init contains NaN or infinity.")
    return start
