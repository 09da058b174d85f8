"""The automatic lasso grid, on columns in any units."""

import numpy as np
import pytest
from helpers import every_format
from numpy.testing import assert_allclose
from sklearn import linear_model

import fastreg
from fastreg import estimators


def in_units(n, p, units, effects=None):
    """The first columns have these units, and each adds as much to y as the others."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    y = X[:, : len(units)] @ (effects or np.ones(len(units))) + 0.1 * rng.standard_normal(n)
    X[:, : len(units)] *= units
    return X, y


@every_format
@pytest.mark.parametrize(
    ("shape", "units"),
    [
        ((300, 5), [1e4, 1, 1, 1, 1]),
        ((300, 2), [1e6, 1]),
        ((300, 5), [1e8, 1e4, 1e4, 1e4, 1]),
        ((100, 700), [1e4, 1, 1, 1, 1]),
        ((100, 700), [1e8, 1e4, 1, 1, 1]),
    ],
)
def test_cross_validation_reaches_the_narrow_columns(form, shape, units):
    X, y = in_units(*shape, units)
    best = fastreg.cv(form(X), y, n_penalties=40).best
    assert best.score(X, y) > 0.99 and set(range(len(units))) <= set(best.support)


def test_narrow_columns_enter_even_if_the_wide_one_explains_nearly_all():
    X, y = in_units(300, 4, [1e4, 1, 1, 1], effects=[1e5, 1, 1, 1])
    for path in (fastreg.path(X, y), fastreg.Moments().update(X, y).path()):
        assert len(path) == 100 and not path.coef[0].any()
        assert_allclose(path.coef[-1, 1:], 1, 0.05)


@pytest.mark.parametrize(
    ("units", "options", "depth"),
    [
        ([9, 1, 1, 1, 1], {}, 1e-3),
        ([1, 1, 1, 1, 1e-6], {}, 1e-3),
        ([1e4, 1, 1, 1, 1], {"standardize": True}, 1e-3),
        ([1e4, 1, 1, 1, 1], {"penalty_weights": [1e4, 1, 1, 1, 1]}, 1e-3),
        ([1e4, 1, 1, 1, 1], {"min_ratio": 0.05}, 0.05),
    ],
)
def test_otherwise_the_grid_is_the_usual_one(units, options, depth):
    l1 = fastreg.path(*in_units(300, 5, units), **options).l1
    assert l1[-1] / l1[0] == pytest.approx(depth)


def test_the_estimators_keep_the_grid_of_scikit_learn():
    X, y = in_units(300, 5, [1e4, 1, 1, 1, 1])
    assert_allclose(*(module.LassoCV().fit(X, y).alphas_ for module in (estimators, linear_model)))


def test_the_ridge_grid_reaches_a_column_in_tiny_units():
    X, y = in_units(400, 30, [1e-6])
    assert fastreg.cv(X, y, l2="auto").best.loss < 0.02
