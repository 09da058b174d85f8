"""Choose among the robust covariances, and apply each one's small-sample correction.

With n rows, k coefficients and absorbed effects, and G clusters in the way that has fewer:

    HC1, Newey-West:  n / (n - k)
    clustered:        (n - 1) / (n - k) * G / (G - 1)

These are the defaults of statsmodels and pyfixest. For clusters, an effect that is nested in them
counts as one in k: its levels cost no freedom that the clusters have not lost already.
"""

from typing import NamedTuple

import numpy as np

from fastreg._data.factors import Factors
from fastreg._planning.planner import sums_scores_by_gram
from fastreg._planning.tolerances import EPS, TEN_DIGITS
from fastreg._solvers.direct.factor import Factor
from fastreg._solvers.problem import Problem
from fastreg._solvers.variance.clustered import clustered_scatter
from fastreg._solvers.variance.newey_west import newey_west_scatter
from fastreg._solvers.variance.sampling import Sampling
from fastreg._solvers.variance.sandwich import LEVERAGE_POWER, Leverage, meat_by_gram, meat_by_rows
from fastreg._solvers.variance.scores import Scores
from fastreg._types import Array


class Errors(NamedTuple):
    """Which standard errors. With none of these they are classical."""

    robust: str | None = None
    clusters: Factors | None = None
    lags: int | None = None

    @property
    def are_classical(self) -> bool:
        return self.robust is self.clusters is self.lags is None


class Fitted(NamedTuple):
    """A least-squares fit, of data from which any effects have been absorbed."""

    problem: Problem
    factor: Factor
    by_cholesky: bool
    coef: Array
    dof: int
    effects: Factors | None


def robust_sampling(fit: Fitted, classical: Sampling, errors: Errors) -> Sampling:
    problem = fit.problem
    n = problem.data.n
    assert classical.whitening is not None
    scores = Scores.of(problem, classical.whitening, fit.coef, fit.by_cholesky)
    if errors.clusters:
        nested = fit.effects.nested_in(errors.clusters) if fit.effects else []
        count = min(errors.clusters.sizes)
        correction = (n - 1) / (fit.dof + sum(nested) - len(nested)) * count / (count - 1)
        scatter = correction * clustered_scatter(problem, scores, errors.clusters)
        return _with_scatter(classical, scatter, fit)
    if errors.lags is not None:
        scatter = n / fit.dof * newey_west_scatter(problem, scores, errors.lags)
        return _with_scatter(classical, scatter, fit)
    assert errors.robust
    tolerance = float(np.clip(10 * fit.factor.error, TEN_DIGITS, 0.01))
    rule = Leverage(LEVERAGE_POWER[errors.robust], tolerance)
    by_gram = sums_scores_by_gram(problem.data.profile(), fit.by_cholesky)
    meat = problem.data.total(
        meat_by_gram if by_gram else meat_by_rows, scores, rule, by_row=_free_of_effects(fit)
    )
    lone = np.array([z / np.linalg.norm(z) for z in meat.lone if z.any()])
    return classical._replace(
        scatter=(n / fit.dof if errors.robust == "HC1" else 1.0) * meat.scatter,
        lone=lone if len(lone) else None,
        lone_share=tolerance,
    )


def _with_scatter(classical: Sampling, scatter: Array, fit: Fitted) -> Sampling:
    size = max(float(classical.scatter), np.abs(scatter.diagonal()).max())
    rounding = 10 * (fit.factor.error if fit.by_cholesky else fit.factor.error**2 + EPS)
    return classical._replace(scatter=scatter, least_variance=rounding * size)


def _free_of_effects(fit: Fitted) -> Array:
    """One less each row's leverage from an absorbed effect: its share of its level's weight."""
    weights = fit.problem.data.row_weights()
    if not fit.effects or len(fit.effects.sizes) > 1:
        return np.broadcast_to(1.0, len(weights))
    return np.asarray(1 - weights / fit.effects.totals(0, weights)[fit.effects.codes[0]])
