"""Paths on large sparse data, whose routes solve many penalties at once."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_near, violation

import fastreg
from bench import problems
from fastreg._planning.routes import Plan, Route


def dummies(seed):
    """Two factors, a numeric column, one that is nearly constant, and an empty one."""
    X, y = problems.one_hot(9001, 1200, factors=2, seed=seed)
    rng = np.random.default_rng(seed)
    extra = np.c_[rng.normal(size=9001) / 10, 50 + rng.normal(size=9001) / 10, np.zeros(9001)]
    return sp.hstack([X, sp.csr_array(extra)], "csr"), y + extra[:, 0], rng


OPTIONS = {
    "plain": lambda rng, n, p: {},
    "weights": lambda rng, n, p: {"weights": rng.integers(4, size=n)},
    "standardize": lambda rng, n, p: {"standardize": True},
    "bounds": lambda rng, n, p: {"bounds": (-0.2, np.inf)},
    "penalty weights": lambda rng, n, p: {"penalty_weights": np.r_[0, rng.uniform(0.5, 2, p - 1)]},
    "no intercept": lambda rng, n, p: {"intercept": False},
}


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize(("form", "l1_ratio"), [("csr", 1.0), ("csc", 0.5)])
def test_a_lasso_path_on_the_sparse_gram_matrix(name, form, l1_ratio):
    X, y, rng = dummies(len(name))
    X = X[:, : -2 if name == "no intercept" else None].asformat(form)
    options = OPTIONS[name](rng, *X.shape)
    path = fastreg.path(X, y, n_penalties=21, min_ratio=0.02, l1_ratio=l1_ratio, **options)
    assert path.route.startswith(Route.SPARSE_GRAM)
    assert len(path[0].support) == (name == "penalty weights")
    for fit in (path[1], path[12], path[20]):
        assert violation(X.toarray(), y, fit, **options) < 1e-8
        loss = np.average((fit.predict(X) - y) ** 2, weights=options.get("weights"))
        assert fit.loss == pytest.approx(loss, 1e-11)
        assert name == "penalty weights" or fit.gap < 1e-7 * fit.objective


def test_that_path_stops_at_max_features_and_hands_over_if_it_stalls():
    X, y, _ = dummies(0)
    sizes = np.count_nonzero(fastreg.path(X, y, max_features=50).coef, axis=1)
    assert sizes[-1] >= 50 > sizes[-2]
    powers = np.linspace(1, 2, len(y))[:, None] ** np.arange(1, 5)
    X = sp.hstack([X[:, :1200], sp.csr_array(powers)], "csr")
    y = y + 100 * np.sin(6 * powers[:, 0])
    path = fastreg.path(X, y, l1=np.geomspace(1e-2, 1e-5, 4))
    assert violation(X.toarray(), y, path[3]) < 1e-5


@pytest.mark.parametrize("name", OPTIONS)
def test_sweeps_in_lanes_on_the_columns(name):
    X, y = problems.sparse(300, 900, 0.03)
    options = OPTIONS[name](np.random.default_rng(0), *X.shape)
    plan = Plan((Route.WORKING_SET, Route.ANDERSON_CD), "a test forced it")
    path = fastreg.path(X, y, n_penalties=27, min_ratio=0.05, solver=plan, **options)
    assert Route.ANDERSON_CD in path.route
    assert max(violation(X.toarray(), y, fit, **options) for fit in path) < 3e-7


@pytest.mark.parametrize("shape", [(1500, 4000), (6000, 1500)])
@pytest.mark.parametrize("unit", [1, 1e3, 1e9])
@pytest.mark.parametrize("unpenalised", [0, 2])
def test_a_ridge_path_with_columns_apart(shape, unit, unpenalised):
    X, y = problems.sparse(*shape, 0.01)
    p = shape[1]
    X = X @ sp.diags_array(np.where(np.isin(np.arange(p), [1, 7]), unit, 1.0))
    weights = (np.arange(p) >= unpenalised) * 1.0
    path = fastreg.path(X, y, l2=np.geomspace(1, 1e-4, 30), penalty_weights=weights)
    assert path.route.startswith(Route.SHIFTED_CG)
    sd = np.sqrt((X * X).mean(axis=0))
    for fit in (path[0], path[29]):
        want = fastreg.fit(X, y, l2=fit.l2, penalty_weights=weights, solver="cholesky")
        assert_near(fit.coef * sd, want.coef * sd, 1e-9)
