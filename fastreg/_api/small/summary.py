"""The estimates of a small least-squares fit, with their classical covariance."""

import numpy as np
from scipy.linalg import lapack

from fastreg._api.estimates import Estimates
from fastreg._api.small.fit import by_cholesky
from fastreg._api.small.problem import SmallProblem
from fastreg._kernels.small import workspace
from fastreg._kernels.small.least_squares import covariance_of_estimates
from fastreg._planning.planner import small_route
from fastreg._planning.tolerances import GRAM_ERROR, TEN_DIGITS
from fastreg._types import filled


def small_estimates(problem: SmallProblem) -> Estimates | None:
    """For an intercept and independent columns, whose factor is good to ten digits."""
    p = problem.p
    n = problem.rows
    dof = n - p - 1
    if not (problem.intercept and dof > 0 and small_route(problem.n, p, "auto", smooth=True)):
        return None
    work = np.empty(workspace.shape(p))
    fit = by_cholesky(problem, work, 0.0)
    if fit is None or not GRAM_ERROR * (fit.condition or np.inf) ** 2 < TEN_DIGITS:
        return None
    covariance = np.empty((p + 1, p + 1))
    scaled_gram = np.empty((p, p))
    covariance_of_estimates(work, fit.loss / dof, covariance, scaled_gram)
    eigenvalues = lapack.dsyev(scaled_gram.T, 0)[0]  # without the vectors
    condition = (eigenvalues.item(-1) / eigenvalues.item(0)) ** 0.5
    identified = filled(p + 1, True, bool)
    return Estimates(fit, covariance, identified, n, dof, work.item(p, p), condition)
