"""What `summary` needs of a fit, before any test or interval is computed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg._api.absorbing import absorbed
from fastreg._api.building import build_fit
from fastreg._api.running import blas_for, warn_of_worst
from fastreg._data.factors import Factors
from fastreg._inputs.families import models_of
from fastreg._inputs.labels import Layout
from fastreg._inputs.rows import Rows
from fastreg._planning import planner
from fastreg._planning.costs import EXACT_CONDITION_COLUMNS
from fastreg._planning.routes import Route
from fastreg._planning.tolerances import EPS
from fastreg._solvers.direct.cholesky import solve_by_factor
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.direct.qr import accurate_factor
from fastreg._solvers.dispatch import solve
from fastreg._solvers.glm.fits import solve_model
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._solvers.solution import Solution, Status
from fastreg._solvers.variance.identification import identified_by, spans_constant
from fastreg._solvers.variance.robust import Errors, Fitted, robust_sampling
from fastreg._solvers.variance.sampling import Sampling, f_statistic
from fastreg._types import Array, dot
from fastreg.results import Fit


class Estimates(NamedTuple):
    fit: Fit
    covariance: Array  # of any intercept, and then each coefficient, identified or not
    sampling: Sampling
    identified: Array
    n: int
    dof: int
    total: float  # the mean square of y that R² compares the loss with
    condition: float
    overall_f: tuple[float, int]  # the statistic, and the number of slopes that it tests
    about_mean: bool = True  # whether `total` is its variance
    within_total: float | None = None  # the same, once any effects are absorbed


def classical_f(total: float, loss: float, slopes: int, dof: int) -> tuple[float, int]:
    if not (slopes and total):
        return np.nan, slopes
    return (max(total - loss, 0.0) / slopes / (loss / dof) if loss else np.inf), slopes


@np.errstate(all="ignore")
def estimate(problem: Problem, layout: Layout, errors: Errors) -> Estimates:
    with blas_for(problem):
        return _estimate(problem.with_gram(), layout, errors, None)


@np.errstate(all="ignore")
def estimate_within(rows: Rows, errors: Errors, effects: Factors) -> Estimates:
    """With fixed effects. The intercept of its fit is their mean."""
    data, before, converged = absorbed(rows, effects)
    problem = Problem(data, intercept=False, uses_gram=True)
    with blas_for(problem):
        estimates = _estimate(problem, rows.layout, errors, effects, converged)
    fit = estimates.fit
    intercept = before.mean[-1] - dot(before.mean[: len(fit.coef)], fit.coef)
    return estimates._replace(
        fit=replace(fit, intercept=float(intercept)),
        total=before.variance[-1],
        about_mean=True,
        within_total=estimates.total,
    )


def _estimate(
    problem: Problem,
    layout: Layout,
    errors: Errors,
    effects: Factors | None,
    is_settled: bool = True,
) -> Estimates:
    data = problem.data
    most_error = planner.most_error_of_covariance(problem.profile)
    factor, from_qr = accurate_factor(problem, 0.0, most_error=most_error)
    dof = _residual_dof(data.n, factor.rank + problem.intercept, effects)
    solution = _solution(problem, factor if from_qr is None else None)
    if not is_settled:
        solution.status[:] = Status.UNSETTLED_EFFECTS
    warn_of_worst([solution])

    fitted = Fitted(problem, factor, from_qr is None, solution.coef, dof, effects)
    fit = build_fit(problem, replace(layout, single=True), solution, 0.0, 0.0)
    return _with_errors(fit, fitted, errors, solution.loss[0] / dof)


@np.errstate(all="ignore")
def estimate_family(rows: Rows, problem: Problem, errors: Errors) -> Estimates:
    """The covariance is that of the working problem at the optimum, whose noise is known."""
    (model,) = models_of(problem, rows)
    with blas_for(problem):
        solution = solve_model(model, 0.0, 0.0, SolverOptions())
        warn_of_worst([solution])
        fit = build_fit(model.problem, replace(rows.layout, single=True), solution, 0.0, 0.0)
        exactly = replace(model, likelihood=model.likelihood._replace(least_variance=EPS))
        working, mean_variance = model.working_problem(exactly.state_at(model.point_of(solution)))
        working = working.with_gram()
        working.data.n = problem.data.n
        most_error = planner.most_error_of_covariance(working.profile)
        factor, from_qr = accurate_factor(working, 0.0, most_error=most_error)
        size = factor.rank + problem.intercept
        dof = (
            problem.data.n - size
            if errors.are_classical
            else _residual_dof(problem.data.n, size, None)
        )
        fitted = Fitted(working, factor, from_qr is None, solution.coef, dof, None)
        information = mean_variance * problem.data.weight * problem.data.weight_unit
        estimates = _with_errors(fit, fitted, errors, 1 / information)
        null = model.null
        if estimates.about_mean and not problem.intercept:
            null = replace(model, problem=replace(model.problem, intercept=True)).null
    return estimates._replace(total=null.loss * null.exists)


def _with_errors(fit: Fit, fitted: Fitted, errors: Errors, variance: float) -> Estimates:
    """`variance` is the classical one of each item of theta."""
    problem, factor, _, _, dof, effects = fitted
    p = problem.data.p
    whitening = factor.whitening(p)[factor.scale > 0]
    identified, null, noise = identified_by(problem, factor)
    sampling = Sampling(problem.centred.centre, variance, whitening, problem.intercept, null, noise)
    has_constant = not (problem.intercept or effects) and spans_constant(problem, factor)
    about_mean = problem.intercept or has_constant
    total = problem.statistics.variance[p] if about_mean else problem.centred.yy[0]
    if not errors.are_classical:
        sampling = robust_sampling(fitted, sampling, errors)
    if errors.are_classical and fit.family == "gaussian":
        overall_f = classical_f(total, fit.loss, factor.rank - has_constant, dof)
    else:
        overall_f = _wald_f(problem, sampling, has_constant)
    rows = slice(not problem.intercept, 1 + len(fit.coef))
    covariance = np.ascontiguousarray(sampling.covariance()[rows, rows])
    condition = _condition(factor, len(fit.coef))
    figures = problem.data.n, dof, total, condition, overall_f, about_mean
    return Estimates(fit, covariance, sampling, identified[rows], *figures)


def _residual_dof(n: int, coefficients: int, effects: Factors | None) -> int:
    """As in pyfixest, each factor after the first is taken to repeat only the constant."""
    levels = effects.total - len(effects.sizes) + 1 if effects else 0
    if (dof := n - coefficients - levels) < 1:
        fewer = "columns or absorbed levels" if effects else "columns"
        raise ValueError(
            f"Standard errors need more than the {n} rows that X has, or fewer {fewer}."
        )
    return dof


def _solution(problem: Problem, cholesky: Factor | None) -> Solution:
    if cholesky and (solution := solve_by_factor(problem, problem.centred, 0.0, cholesky)):
        return solution.ran(Route.CHOLESKY, "the standard errors need the Gram matrix")
    return solve(problem, 0.0, 0.0, SolverOptions())


def _wald_f(problem: Problem, sampling: Sampling, has_constant: bool) -> tuple[float, int]:
    """Wald's test that theta is zero, but for any constant that the columns span."""
    whitening = sampling.whitening
    assert whitening is not None
    theta = whitening @ problem.centred.xy[0]
    covariance = sampling.covariance_of_slopes()
    if has_constant:
        constant = whitening @ problem.statistics.mean[: problem.data.p]
        others = np.linalg.qr(constant[:, None], mode="complete")[0].T[1:]
        theta = others @ theta
        covariance = others @ covariance @ others.T
    statistic = f_statistic(theta, covariance, sampling.least_variance)
    return statistic if sampling.lone is None else np.nan, len(theta)


def _condition(factor: Factor, p: int) -> float:
    if factor.rank < p:
        return np.inf
    if p == 0:
        return 1.0
    if p > EXACT_CONDITION_COLUMNS:
        return factor.condition
    singular_values = np.linalg.svd(factor.L, compute_uv=False)
    return float(singular_values[0] / singular_values[-1])
