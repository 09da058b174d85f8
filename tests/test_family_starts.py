"""Newton's method for a family: the compiled core, and the general route from far-off starts."""

import numpy as np
import pytest
import scipy.sparse as sp
from family_helpers import every_family, outcomes, violation
from helpers import assert_near
from hypothesis import given
from hypothesis import strategies as st

import fastreg
from fastreg._planning import costs

OPTIONS = {
    "l1": 0.02,
    "l2": 0.05,
    "weights": np.arange(200.0) % 4,
    "offset": np.sin(np.arange(200)),
    "standardize": True,
    "penalty_weights": np.array([0.0, 1, 2, 1]),
    "bounds": (-0.2, 5),
}


@pytest.fixture
def general_route(monkeypatch):
    monkeypatch.setattr(costs, "SMALL_FAMILY_VALUES", 0)


@every_family
@given(st.sets(st.sampled_from(sorted(OPTIONS))), st.sampled_from("CF"), st.integers(0, 99))
def test_the_core_agrees_with_the_general_route(family, names, order, seed):
    X, y = outcomes(family, 200, 4, seed)
    X = np.asarray(X * [1, 30, 0.1, 1] + [0, 0, 0, 1e4], order=order)
    options = {name: OPTIONS[name] for name in names}
    fit = fastreg.fit(X, y, family=family, **options)
    general = fastreg.fit(X, y, family=family, solver="cd", **options)
    assert "compiled core" in fit.route and "compiled core" not in general.route
    assert_near(fit.coef, general.coef, 1e-8)
    assert (fit.loss, fit.objective) == pytest.approx((general.loss, general.objective), 1e-8)


def test_the_core_leaves_bad_weights_to_be_refused():
    X, y = outcomes("binomial", 50, 2)
    for weights in np.zeros(50), np.r_[-1e-3, np.ones(49)]:
        with pytest.raises(ValueError, match="weights"):
            fastreg.fit(X, y, family="binomial", weights=weights)


@every_family
@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize(("p", "l1", "l2"), [(3, 0.01, 0), (130, 0.03, 0), (3, 0, 0.1)])
def test_a_large_offset_with_no_intercept(general_route, family, form, p, l1, l2):
    """The null model is then absurd, and must not set the scale of any tolerance."""
    X, y = outcomes(family, 300, p)
    X[:, 0] = 100 + X[:, 0] / 10
    options = {"offset": np.full(300, 40.0), "intercept": False}
    fit = fastreg.fit(form(X), y, family=family, l1=l1, l2=l2, **options)
    assert violation(X, y, fit, **options) < 1e-6


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("size", [0.3, 1.0, 300.0])
def test_a_wild_start_on_wide_counts(seed, size):
    """Rejected points have huge weights, which must not reach a Hessian."""
    X, y = outcomes("poisson", 40, 150, seed)
    rng = np.random.default_rng(seed)
    options = {"offset": 8 * rng.normal(size=40), "intercept": False}
    fit = fastreg.fit(X, y, family="poisson", l1=0.1, init=size * rng.normal(size=150), **options)
    assert violation(X, y, fit, **options) < 1e-6


def test_bounds_that_force_an_overflow_are_refused():
    X, y = outcomes("poisson", 100, 3)
    with pytest.raises(ValueError, match="overflows"):
        fastreg.fit(1e4 * X, y, family="poisson", l2=1.0, bounds=(0.1, 1), init=np.ones(3))
