"""The compiled core gives the answers of the general route, or hands the problem over to it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import assert_near, problem, reference, true_loss, violation
from hypothesis import given, settings
from hypothesis import strategies as st

import fastreg

CHANGES = {
    "none": lambda X: X,
    "by columns": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "float32": lambda X: X.astype("f"),
    "units": lambda X: X * np.geomspace(1e-3, 1e4, X.shape[1]),
    "offset": lambda X: X + 1e6,
    "constant": lambda X: np.c_[X, np.full(len(X), 0.1)],
    "rare dummy": lambda X: np.c_[X, np.arange(len(X)) == 3],
    "correlated": lambda X: X + 20 * X[:, :1],
}


def general(function, X, y, **options):
    """Giving names keeps a call from the core."""
    result = function(X, y, feature_names=range(X.shape[1]), **options)
    assert "core" not in getattr(result, "route", "")
    return result


@st.composite
def cases(draw):
    seed = draw(st.integers(0, 10**6))
    X, y = problem(*draw(st.sampled_from([(25, 1), (40, 2), (131, 7), (700, 19)])), seed)
    X = CHANGES[draw(st.sampled_from(list(CHANGES)))](X)
    (n, p), rng = X.shape, np.random.default_rng(seed)
    choices = {
        "weights": rng.integers(0, 4, n),
        "standardize": True,
        "penalty_weights": rng.choice([0.0, 0.5, 2.0], p),
        "bounds": draw(st.sampled_from([(0, np.inf), (-1, 0.5), (np.full(p, 0.01), None)])),
    }
    return X, y, {name: choices[name] for name in draw(st.sets(st.sampled_from(list(choices))))}


@settings(max_examples=120)
@given(cases(), st.sampled_from([(0, 0), (0, 0.3), (0.1, 0), (0.01, 0.2)]))
def test_a_fit_equals_that_of_the_general_route(case, penalties):
    X, y, options = case
    options |= dict(zip(("l1", "l2"), penalties, strict=True))
    fit, want = fastreg.fit(X, y, **options), general(fastreg.fit, X, y, **options)
    scale = X.astype(float).std(axis=0) + 1e-9
    np.testing.assert_allclose(fit.coef * scale, want.coef * scale, 0, 1e-9 * y.std())
    assert fit.objective == pytest.approx(want.objective, 1e-10)
    assert fit.loss == pytest.approx(true_loss(fit, X, y, options.get("weights")), 1e-8)
    assert (fit.solver, fit.rank, fit.gap is None) == (want.solver, want.rank, want.gap is None)


@settings(max_examples=60)
@given(cases(), st.sampled_from([{}, {"l1_ratio": 0.5}, {"max_features": 2}, {"l2": 0.1}]))
def test_cross_validation_equals_that_of_the_general_route(case, grid):
    X, y, options = case
    options |= grid | {"n_penalties": 13}
    found, want = fastreg.cv(X, y, **options), general(fastreg.cv, X, y, **options)
    assert_near(found.path.l1, want.path.l1, 1e-7)
    assert_near(found.path.objective, want.path.objective, 1e-7)
    assert_near(found.fold_error, want.fold_error, 1e-6)
    assert_near(found.error_se, want.error_se, 1e-5)


@settings(max_examples=60)
@given(cases(), st.sampled_from(["cg", "gd", "sgd", "cd"]), st.sampled_from([0, 0.1]))
def test_the_descent_solvers_come_within_their_gap(case, solver, l1):
    X, y, options = case
    options |= {"l1": 0, "bounds": None} if solver == "cg" else {"l1": l1}
    fit, best = (fastreg.fit(X, y, l2=0.01, solver=name, **options) for name in (solver, "auto"))
    assert fit.converged and fit.solver == solver
    assert fit.objective - best.objective <= 2e-8 * best.objective
    assert fit.gap is None or fit.objective - best.objective <= fit.gap + 1e-13 * best.objective
    assert fit.loss == pytest.approx(true_loss(fit, X, y, options.get("weights")), 1e-8)


@pytest.mark.parametrize("change", ["none", "by columns", "units", "offset", "constant"])
@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fastreg.fit(X, y, l2=0.1, standardize=True),
        lambda X, y: fastreg.fit(X, y, bounds=(0, np.inf)),
        lambda X, y: fastreg.fit(pd.DataFrame(X), pd.Series(y), l1=0.1),
        lambda X, y: fastreg.fit(X, np.c_[y, -y], l1=0.1),
        *(lambda X, y, s=s: fastreg.fit(X, y, solver=s) for s in ("cg", "gd", "sgd", "cd")),
        fastreg.path,
        lambda X, y: fastreg.cv(X, y).best,
    ],
)
def test_ordinary_small_problems_stay_in_the_core(call, change):
    X, y = problem(100, 5)
    result = call(CHANGES[change](X), y)
    assert "compiled core" in result.route
    assert not result.coef.flags.writeable
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_a_wide_lasso():
    X, y = problem(30, 200)
    fit = fastreg.fit(X, y, l1=0.05)
    assert "compiled core" in fit.route
    assert violation(X, y, fit) < 1e-9


def test_what_the_core_cannot_settle_is_handed_over():
    X, y = problem(60, 4)
    twins = np.c_[X, X[:, 0]]
    assert_near(fastreg.fit(twins, y).coef, reference(twins, y), 1e-12)
    shared = fastreg.fit(twins, y, l1=0.1, penalty_weights=[0, 1, 1, 1, 0])
    assert shared.coef[0] == pytest.approx(shared.coef[4])
    for solver in ("cd", "gd", "cg"):
        exact_fit = fastreg.fit(X, X.sum(axis=1), solver=solver)
        assert exact_fit.loss == pytest.approx(true_loss(exact_fit, X, X.sum(axis=1)), 0.1, 1e-28)
    assert_near(fastreg.fit(X * 1e-170, y).coef * 1e-170, reference(X, y), 1e-12)
    rising = fastreg.path(X, y, l1=[0.01, 0.1])
    assert_near(rising.coef[::-1], fastreg.path(X, y, l1=[0.1, 0.01]).coef, 1e-10)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_table_equals_that_of_statsmodels(weighted):
    X, y = problem(80, 6)
    weights = 1.0 + np.arange(80) % 3 if weighted else None
    table = fastreg.summary(X + 10, y, weights=weights, level=0.9)
    assert "compiled core" in table.fit.route
    want = sm.WLS(y, sm.add_constant(X + 10), 1.0 if weights is None else weights).fit()
    np.testing.assert_allclose(table.covariance, want.cov_params(), 1e-8)
    np.testing.assert_allclose(table.p, want.pvalues, 1e-7)
    np.testing.assert_allclose(table.interval, want.conf_int(0.1), 1e-9)
    assert table.adjusted_r2 == pytest.approx(want.rsquared_adj)
    usual = general(fastreg.summary, X + 10, y, weights=weights)
    assert (table.condition, table.sigma) == pytest.approx((usual.condition, usual.sigma))


DEPENDENT = {
    "repeated": lambda X: np.c_[X, X[:, 1]],
    "total": lambda X: np.c_[np.round(64 * X), np.round(64 * X).sum(axis=1)],
    "dummies": lambda X: np.c_[
        np.eye(3)[np.arange(len(X)) % 3], X, np.eye(4)[np.arange(len(X)) % 4]
    ],
    "scaled and constant": lambda X: np.c_[4 * X[:, 0], np.ones(len(X)), X, X[:, 0]],
}


@pytest.mark.parametrize("change", DEPENDENT.values(), ids=DEPENDENT)
@pytest.mark.parametrize("weights", [None, np.arange(90) % 5])
def test_the_core_settles_exactly_dependent_columns(change, weights):
    X, y = problem(90, 4)
    X = change(X)
    table, usual = (
        fastreg.summary(X, y, weights=weights),
        general(fastreg.summary, X, y, weights=weights),
    )
    assert "compiled core" in table.fit.route
    assert_near(
        table.fit.coef, reference(X, y, weights=None if weights is None else 1.0 * weights), 1e-12
    )
    assert_near(table.coef, usual.coef, 1e-12)
    assert (table.fit.rank, table.dof, table.condition) == (usual.fit.rank, usual.dof, np.inf)
    np.testing.assert_array_equal(table.identified, usual.identified)
    np.testing.assert_allclose(table.covariance, usual.covariance, 1e-9, 1e-18)


def test_a_dependence_that_fails_in_one_light_row_is_none():
    X, y = problem(90, 4)
    X = np.c_[X, X[:, 0] + (np.arange(90) == 5)]
    assert fastreg.fit(X, y, weights=np.where(np.arange(90) == 5, 1e-16, 1)).rank == 5
