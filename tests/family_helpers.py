"""Outcomes of each family, and independent checks of a fit to them."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import problem
from scipy.special import expit, xlogy

MEANS = {"binomial": expit, "poisson": np.exp}
every_family = pytest.mark.parametrize("family", MEANS)


def outcomes(family, n, p, seed=0, density=1.0):
    X, signal = problem(n, p, seed, density, noise=0)
    rng = np.random.default_rng(seed)
    mean = MEANS[family]((signal - signal.mean()) / signal.std())
    return X, (rng.random(n) < mean if family == "binomial" else rng.poisson(mean)) * 1.0


def deviance(family, y, mean):
    other = xlogy(1 - y, (1 - y) / (1 - mean)) if family == "binomial" else mean - y
    return 2 * (xlogy(y, y / mean) + other)


def violation(X, y, fit, weights=None, offset=0.0, intercept=True, **options):
    """The largest breach of the optimality conditions, as a share of l1, or else of the data."""
    X = X.toarray() if sp.issparse(X) else np.asarray(X, float)
    w = np.ones(len(y)) if weights is None else weights
    w, coef = w / w.sum(), fit.coef
    spread = np.sqrt(w @ (X - w @ X) ** 2)
    sd = spread if options.get("standardize") else 1.0
    factors = options.get("penalty_weights", 1.0)
    residual = y - MEANS[fit.family](X @ coef + fit.intercept + offset)
    slope = 2 * (w * residual) @ X - 2 * fit.l2 * factors * sd**2 * coef
    threshold = fit.l1 * factors * sd
    pull = slope - np.where(
        coef == 0, np.clip(slope, -threshold, threshold), threshold * np.sign(coef)
    )
    low, high = options.get("bounds", (-np.inf, np.inf))
    assert np.all((low <= coef) & (coef <= high)) and fit.converged
    pull[((coef == low) & (pull < 0)) | ((coef == high) & (pull > 0))] = 0
    size = np.sqrt(w @ y**2)
    scale = fit.l1 * sd if fit.l1 else size * np.sqrt(w @ X**2)
    return max(np.nanmax(np.abs(pull) / (scale + 1e-300)), intercept * abs(w @ residual) / size)
