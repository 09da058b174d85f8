"""The estimates of a small least-squares fit, with their classical covariance."""

import numpy as np
from scipy.linalg import lapack

from fastreg._api.estimates import Estimates, classical_f
from fastreg._api.small.fit import by_cholesky
from fastreg._api.small.problem import SmallProblem
from fastreg._kernels.rank import total_noise
from fastreg._kernels.small import workspace
from fastreg._kernels.small.least_squares import covariance_of_estimates
from fastreg._planning.planner import small_route
from fastreg._planning.tolerances import GRAM_ERROR, TEN_DIGITS
from fastreg._solvers.variance.identification import Identification, identification
from fastreg._solvers.variance.sampling import Sampling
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
    about_centre = np.empty((p + 1, p + 1))
    scaled_gram = np.empty((p, p))
    covariance_of_estimates(work, fit.loss / dof, covariance, about_centre, scaled_gram)
    eigenvalues = lapack.dsyev(scaled_gram.T, 0)[0]  # without the vectors
    square = eigenvalues.item(-1) / eigenvalues.item(0)
    if not GRAM_ERROR * square < TEN_DIGITS:
        return None
    centre = work[workspace.CENTRE, :p].copy()
    if fit.rank == p:
        identified = filled(p + 1, True, bool)
        sampling = Sampling(centre, about_centre)
    else:
        identified, null, null_noise = _identification(problem, work, centre)
        sampling = Sampling(centre, about_centre, null=null, null_noise=null_noise)
    condition = square**0.5 if fit.rank == p else np.inf
    total = work.item(p, p)
    overall = classical_f(total, fit.loss, fit.rank, dof)
    return Estimates(
        fit, covariance, sampling, identified, problem.rows, dof, total, condition, overall
    )


def _identification(problem: SmallProblem, work: Array, centre: Array) -> Identification:
    p = problem.p
    null = np.empty((0, p)) if problem.null is None else problem.null
    sd = np.sqrt(work.diagonal()[:p])
    noise = total_noise(sd, centre, p, problem.rounding, p**0.5, 0.0)  # type: ignore[arg-type]
    return identification(null, sd, centre, np.asarray(noise))
