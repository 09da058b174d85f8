"""Sparse dummies, solved by eliminating the largest factor, against LAPACK's SVD."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_near, reference

import fastreg
from fastreg._planning.routes import Plan, Route

BY_ELIMINATION = Plan((Route.ELIMINATION,), "a test forced it")


def panel(seed, n=300):
    """A few numbers, then three factors. One is nested in another, and a level is empty."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(59, size=n), rng.integers(12, size=n)
    numbers = rng.standard_normal((n, 2)) + np.array([0, 50])
    X = np.c_[numbers, np.eye(12)[second], np.eye(60)[first], np.eye(3)[second % 3]]
    return X, X @ rng.standard_normal(X.shape[1]) + rng.standard_normal(n), rng


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("l2", [0, 1e-3])
def test_the_answer_is_that_of_minimum_norm(form, intercept, weighted, l2):
    X, y, rng = panel(0)
    weights = rng.integers(4, size=len(y)) * 1.0 if weighted else None
    options = {"l2": l2, "weights": weights, "intercept": intercept}
    fit = fastreg.fit(form(X), np.c_[y, 2 * y], solver=BY_ELIMINATION, **options)
    assert_near(fit.coef[:, 1], 2 * reference(X, y, **options), 1e-10)
    dense = fastreg.fit(X, y, **options)
    assert (fit.loss[0], fit.intercept[0]) == pytest.approx((dense.loss, dense.intercept), 1e-10)
    assert l2 or fit.rank == dense.rank


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_and_offsets_change_nothing(unit):
    X, y, _ = panel(1)
    want = reference(X, y)
    X[:, 0] *= unit
    X[:, 1] += 1e6
    found = fastreg.fit(sp.csr_array(X), y, solver=BY_ELIMINATION).coef
    assert_near(found * np.r_[unit, np.ones(len(found) - 1)], want, 1e-9)


def test_a_dependence_that_is_not_exact_is_left_to_the_next_route():
    X, y, rng = panel(2)
    X[:, 0] = X[:, 2] + 1e-7 * rng.standard_normal(len(y))
    fit = fastreg.fit(sp.csr_array(X), y, solver=Plan((Route.ELIMINATION, Route.QR), ""))
    assert fit.solver == "qr"


def test_auto_eliminates_a_large_factor():
    rng = np.random.default_rng(3)
    levels = [np.arange(9000) % 3000, rng.integers(40, size=9000)]
    X = sp.hstack([sp.eye_array(level.max() + 1, format="csr")[level] for level in levels])
    y = rng.standard_normal(9000)
    fit = fastreg.fit(X, y)
    assert fit.route.startswith(Route.ELIMINATION)
    assert np.abs(X.T @ (y - fit.predict(X))).max() < 1e-11
    assert (fit.coef[:3000].sum(), fit.coef[3000:].sum()) == pytest.approx((0, 0), abs=1e-10)


@pytest.mark.parametrize("intercept", [True, False])
def test_one_factor_alone(intercept):
    level = np.arange(30) % 7
    X, y = np.eye(7)[level], np.sin(np.arange(30))
    fit = fastreg.fit(sp.csr_array(X), y, intercept=intercept, solver=BY_ELIMINATION)
    assert_near(fit.coef, reference(X, y, intercept=intercept), 1e-12)
