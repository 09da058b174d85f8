"""What `summary` needs of a fit, before any test or interval is computed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg._api.building import build_fit
from fastreg._api.running import blas_for, warn_of_worst
from fastreg._inputs.labels import Layout
from fastreg._planning.routes import Route
from fastreg._solvers.direct.cholesky import solve_by_factor
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.direct.identification import identified_by, spans_constant
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.direct.sandwich import covariance_of_estimates
from fastreg._solvers.dispatch import solve
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import Array
from fastreg.results import Fit


class Estimates(NamedTuple):
    fit: Fit
    covariance: Array  # of any intercept, and then each coefficient, identified or not
    identified: Array
    n: int
    dof: int
    total: float  # the mean square of y that R² compares the loss with
    condition: float
    about_mean: bool = True  # whether `total` is its variance


@np.errstate(all="ignore")
def estimate(problem: Problem, layout: Layout, robust: str | None) -> Estimates:
    with blas_for(problem):
        return _estimate(problem.with_gram(), layout, robust)


def _estimate(problem: Problem, layout: Layout, robust: str | None) -> Estimates:
    n = problem.data.n
    factor, from_qr = accurate_factor(problem, 0.0)
    if (dof := n - factor.rank - problem.intercept) < 1:
        raise ValueError(
            f"Standard errors need more than the {n} rows that X has, or fewer columns."
        )
    solution = solve_by_factor(problem, problem.centred, 0.0, factor) if from_qr is None else None
    if solution:
        solution.ran(Route.CHOLESKY, "the standard errors need the Gram matrix")
    else:
        solution = solve(problem, 0.0, 0.0, SolverOptions())
    warn_of_worst([solution])
    rows = slice(not problem.intercept, 1 + layout.p)
    identified = identified_by(problem, factor)[rows]
    covariance = covariance_of_estimates(problem, factor, solution, dof, robust)[rows, rows].copy()
    about_mean = problem.intercept or spans_constant(problem, factor)
    total = problem.statistics.variance[problem.data.p] if about_mean else problem.centred.yy[0]
    return Estimates(
        build_fit(problem, replace(layout, single=True), solution, 0.0, 0.0),
        covariance,
        identified,
        n,
        dof,
        total,
        _condition(factor, layout.p),
        about_mean,
    )


def _condition(factor: Factor, p: int) -> float:
    if factor.rank < p:
        return np.inf
    if p == 0:
        return 1.0
    singular_values = np.linalg.svd(factor.L, compute_uv=False)
    return float(singular_values[0] / singular_values[-1])
