"""The estimates of a small least-squares fit, with their classical covariance."""

import numpy as np
from scipy.linalg import lapack

from fastreg._api.estimates import Estimates
from fastreg._api.small.fit import by_cholesky
from fastreg._api.small.problem import SmallProblem
from fastreg._kernels.rank import total_noise
from fastreg._kernels.small import workspace
from fastreg._kernels.small.least_squares import covariance_of_estimates
from fastreg._planning.planner import small_route
from fastreg._planning.tolerances import GRAM_ERROR, TEN_DIGITS
from fastreg._solvers.direct.identification import identified_terms
from fastreg._types import Array, filled


def small_estimates(problem: SmallProblem) -> Estimates | None:
    """For a fit with an intercept, whose factor is good to ten digits."""
    p = problem.p
    if not (problem.intercept and small_route(problem.n, p, "auto", smooth=True)):
        return None
    work = np.empty(workspace.shape(p))
    fit = by_cholesky(problem, work, 0.0)
    if fit is None or fit.rank is None or (dof := problem.rows - fit.rank - 1) < 1:
        return None
    covariance = np.empty((p + 1, p + 1))
    scaled_gram = np.empty((p, p))
    covariance_of_estimates(work, fit.loss / dof, covariance, scaled_gram)
    eigenvalues = lapack.dsyev(scaled_gram.T, 0)[0]  # without the vectors
    square = eigenvalues.item(-1) / eigenvalues.item(0)
    if not GRAM_ERROR * square < TEN_DIGITS:
        return None
    identified = filled(p + 1, True, bool) if fit.rank == p else _identified(problem, work)
    condition = square**0.5 if fit.rank == p else np.inf
    return Estimates(fit, covariance, identified, problem.rows, dof, work.item(p, p), condition)


def _identified(problem: SmallProblem, work: Array) -> Array:
    p = problem.p
    null = np.empty((0, p)) if problem.null is None else problem.null
    sd = np.sqrt(work.diagonal()[:p])
    centre = work[workspace.CENTRE, :p]
    noise = total_noise(sd, centre, p, problem.rounding, p**0.5, 0.0)  # type: ignore[arg-type]
    return identified_terms(null, sd, centre, np.asarray(noise))
