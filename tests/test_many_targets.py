"""Many targets: a penalty for each, any dtype or sparse, and no full copies."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import assert_near, every_format, peak_bytes, problem, reference
from sklearn import linear_model

import fastreg
from fastreg import estimators


@pytest.fixture(autouse=True)
def blas_takes_small_products(monkeypatch):
    monkeypatch.setattr("fastreg._planning.costs.MANY_ROWS_FOR_BLAS", 48)


def targets(n, p, k, density=1.0):
    X, y = problem(n, p, density=density)
    rng = np.random.default_rng(1)
    return X, y[:, None] * rng.uniform(-1, 1, k) + rng.standard_normal((n, k))


@every_format
@pytest.mark.parametrize("shape", [(50, 6), (12, 30)])
@pytest.mark.parametrize(
    ("l1", "l2"),
    [(0, [0.1, 0, 3, 0.1]), ([0.2, 0, 0.05, 0.2], 0), ([0, 0.1, 0.2, 0], [1, 0, 2, 3])],
)
def test_a_penalty_for_each_target(form, shape, l1, l2):
    X, Y = targets(*shape, 4)
    options = {"weights": 1 + np.arange(len(Y)) % 3, "standardize": True}
    fit = fastreg.fit(form(X), Y, l1=l1, l2=l2, **options)
    np.testing.assert_array_equal(fit.l2, l2)
    for t, (own_l1, own_l2) in enumerate(np.broadcast(l1, l2)):
        alone = fastreg.fit(X, Y[:, t], l1=own_l1, l2=own_l2, **options)
        assert_near(fit.coef[:, t], alone.coef, 1e-8)
        figures = fit.intercept[t], fit.loss[t], fit.objective[t]
        assert figures == pytest.approx((alone.intercept, alone.loss, alone.objective), abs=1e-8)


def test_ridge_targets_share_one_pass_and_moments_take_them_too():
    X, Y = targets(200, 20, 30)
    l2 = np.geomspace(1e-3, 10, 30)
    want = np.column_stack([reference(X, y, own) for y, own in zip(Y.T, l2, strict=True)])
    fit = fastreg.fit(X, Y, l2=l2)
    assert fit.passes == 1
    assert_near(fit.coef, want, 1e-11)
    assert_near(fastreg.Moments().update(X, Y).fit(l2=l2).coef, want, 1e-11)


def test_each_target_keeps_its_own_start_and_history():
    X, Y = targets(40, 3, 3)
    l2, init = [2, 0, 2], np.arange(9.0).reshape(3, 3)
    options = {"solver": fastreg.GradientDescent(0.01), "max_iter": 4, "tol": 0, "history": True}
    fit = fastreg.fit(X, Y, l2=l2, init=init, **options)
    for t in range(3):
        alone = fastreg.fit(X, Y[:, t], l2=l2[t], init=init[:, t], **options)
        assert_near(fit.history.coef[..., t], alone.history.coef, 1e-12)


def test_penalties_are_matched_to_the_names_of_targets():
    X, Y = targets(30, 3, 2)
    frame = pd.DataFrame(Y, columns=["a", "b"])
    for l2 in ({"b": 2, "a": 1}, pd.Series({"b": 2, "a": 1}), pd.Series([1, 2])):
        np.testing.assert_array_equal(fastreg.fit(X, frame, l2=l2).l2, [1, 2])
    for l2, cause in [
        ({"a": 1}, "no value for these targets"),
        ({"a": 1, "b": 1, "c": 1}, "y does not have"),
        ([1, 2, 3], "each of the 2 targets"),
        ([1, -2], "non-negative"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fastreg.fit(X, frame, l2=l2)
    with pytest.raises(ValueError, match="l2"):
        fastreg.fit(X, Y[:, 0], l2=[1, 2])


KINDS_OF_Y = {
    "float32": lambda Y: Y.astype("f"),
    "int8 by columns": lambda Y: np.asfortranarray(Y, np.int8),
    "csr": sp.csr_array,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
}


@pytest.mark.parametrize("kind", KINDS_OF_Y.values(), ids=KINDS_OF_Y)
@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(1100, 50), (50, 70)])
def test_targets_as_users_hold_them(kind, form, shape):
    X, Y = targets(*shape, 60, density=0.5)
    Y = np.round(Y) * (np.abs(Y) > 2)
    Y[:, 1] += 100
    weights = np.arange(len(Y)) % 3
    want = np.column_stack([reference(X, y, 0.1, weights * 1.0) for y in Y.T[:3]])
    fit = fastreg.fit(form(X), kind(Y), l2=0.1, weights=weights)
    assert_near(fit.coef[:, :3], want, 1e-11)
    residuals = Y - (X @ fit.coef + fit.intercept)
    assert_near(Y - fit.predict(form(X)), residuals, 1e-11)
    assert_near(fit.loss, np.average(residuals**2, 0, weights), 1e-10)
    assert_near(fit.score(form(X), kind(Y)), fit.score(X, Y), 1e-11)
    for options in ({"solver": "qr"}, {"l1": 1.0}):
        ours, plain = (fastreg.fit(form(X), y, **options) for y in (kind(Y[:, :9]), Y[:, :9]))
        assert_near(ours.coef, plain.coef, 1e-8)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_bad_value_among_many_targets_is_placed(form):
    X, Y = targets(100, 60, 60)
    fit = fastreg.fit(X, Y, l1=100)
    Y[7, 55] = X[3, 4] = np.nan
    with pytest.raises(ValueError, match="row 3, column 4"):
        fit.predict(form(X))
    with pytest.raises(ValueError, match=r"y contains.*row 7, column 55"):
        fastreg.fit(np.nan_to_num(X), form(Y))


@pytest.mark.parametrize("kind", ["float32", "csr"])
@pytest.mark.parametrize("form", [lambda X: X.astype("f"), sp.csr_array], ids=["float32", "csr"])
def test_no_full_copy_is_made(kind, form):
    X, Y = targets(60_000, 48, 400, density=0.1)
    X, Y = form(X), KINDS_OF_Y[kind](Y * (np.abs(Y) > 3))
    whole = 8 * 60_000 * 400
    assert peak_bytes(lambda: fastreg.fit(X, Y, l2=0.1)) < whole / 2
    fit = fastreg.fit(X, Y, l2=0.1)
    assert peak_bytes(lambda: fit.predict(X)) < 1.1 * whole


@pytest.mark.parametrize("shape", [(80, 10), (15, 40)])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [{"alpha_per_target": True}, {}, {"cv": 3}, {"cv": 3, "scoring": "neg_mean_squared_error"}],
)
def test_ridge_cv_agrees_with_scikit_learn(shape, weighted, options):
    X, Y = targets(*shape, 5)
    weights = 1000.0 + 500 * (np.arange(len(Y)) % 3) if weighted else None
    ours, theirs = (
        module.RidgeCV(np.geomspace(0.1, 1e5, 9), **options).fit(X, Y, weights)
        for module in (estimators, linear_model)
    )
    np.testing.assert_array_equal(ours.alpha_, theirs.alpha_)
    assert_near(ours.best_score_, theirs.best_score_, 1e-8)
    assert_near(ours.coef_, theirs.coef_, 1e-8)
