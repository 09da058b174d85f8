"""Rounding is not fitted, real terms are not dropped, and the loss is that of the coefficients."""

import numpy as np
import pytest
from helpers import assert_near, every_format, exact, reference, true_loss
from numpy.testing import assert_allclose

import fastreg

every_solver = pytest.mark.parametrize("solver", ["auto", "qr", "svd"])


def z_scores(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def parts_and_total(rng, n=500, mean=300.0):
    parts = mean + rng.standard_normal((n, 3))
    return z_scores(np.c_[parts, parts.sum(axis=1)])


def cubic_in_the_year(rng, n=1000):
    year = rng.integers(1990, 2025, n).astype(float)
    return (year[:, None] ** [1, 2, 3]).astype("f"), z_scores(year) ** 3


def shortest(X, y, cut=1e-5):
    """The minimum-norm coefficients once the directions under `cut` are dropped."""
    X = X.astype(float)
    return np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=cut)[0]


@every_format
@every_solver
@pytest.mark.parametrize(("mean", "dtype"), [(300, "d"), (3e4, "d"), (0, "f")])
def test_inherited_rounding_is_not_fitted(form, solver, mean, dtype):
    rng = np.random.default_rng(0)
    X = parts_and_total(rng, mean=mean).astype(dtype)
    y = X[:, 0] + rng.standard_normal(len(X))
    fit = fastreg.fit(form(X), y, solver=solver)
    assert fit.rank == 3
    assert_near(fit.coef, shortest(X, y), 1e-6)
    assert fit.loss == pytest.approx(true_loss(fit, X, y), 1e-11)


def test_inherited_rounding_in_every_function():
    rng = np.random.default_rng(0)
    X = parts_and_total(rng)
    y = X[:, 0] + rng.standard_normal(len(X))
    beside = np.c_[X, rng.standard_normal(len(X))]
    for coef in [
        fastreg.path(X, y, l2=[1, 0.1, 0]).coef[2],
        fastreg.cv(X, y, l2=[0], folds="loo").best.coef,
        fastreg.fit(beside, y, l1=99, penalty_weights=[0, 0, 0, 0, 1]).coef[:4],
        fastreg.fit(beside, y, l2=1e12, penalty_weights=[0, 0, 0, 0, 1]).coef[:4],
        fastreg.summary(X, y).coef[1:],
    ]:
        assert_near(coef, shortest(X, y), 1e-8)
    assert not fastreg.summary(X, y).identified[1:].any()
    assert_near(fastreg.fit(X, X[:, 0]).coef, shortest(X, X[:, 0]), 1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_heavy_tails_and_weights_do_not_make_rounding_look_real(seed):
    rng = np.random.default_rng(seed)
    parts = rng.lognormal(0, 2, (300, 3)).astype("f")
    X = np.c_[parts, parts.sum(axis=1)]
    y = X[:, 3] * rng.lognormal(0, 1, 300)
    assert fastreg.fit(X, y).rank == 3
    X, weights = parts_and_total(rng, 300), rng.lognormal(0, 2, 300)
    assert fastreg.fit(X, rng.standard_normal(300), weights=weights).rank == 3


@pytest.mark.parametrize("seed", range(6))
def test_non_negative_shares_that_sum_to_one_stay_modest(seed):
    rng = np.random.default_rng(seed)
    X = rng.dirichlet(np.ones(4), 300).astype("f")
    y = X[:, 0] + 0.1 * rng.standard_normal(300)
    fit = fastreg.fit(X, y, bounds=(0, np.inf))
    assert fit.coef.max() < 2 and fit.loss == pytest.approx(fastreg.fit(X, y).loss, 1e-6)


@every_format
@every_solver
def test_a_real_term_under_the_stored_rounding_is_kept(form, solver):
    rng = np.random.default_rng(0)
    X, signal = cubic_in_the_year(rng)
    y = signal + 0.1 * rng.standard_normal(len(X))
    fit = fastreg.fit(form(X), y, solver=solver)
    assert fit.rank == 3
    assert_allclose(fit.coef, exact(X, y), 1e-9)
    assert_allclose(fastreg.summary(form(X), y).se, fastreg.summary(X.astype(float), y).se, 1e-6)


@every_solver
def test_each_direction_and_each_target_decides_for_itself(solver):
    rng = np.random.default_rng(0)
    cubic, signal = cubic_in_the_year(rng)
    parts, dummies = parts_and_total(rng, 1000, 0), np.eye(3)[np.arange(1000) % 3]
    X = np.c_[parts, dummies, cubic].astype("f")
    noise = parts[:, 0] + 0.1 * rng.standard_normal(1000)
    Y = np.c_[noise, signal + noise, -noise]
    together = fastreg.fit(X, Y, solver=solver)
    alone = [fastreg.fit(X, y, solver=solver) for y in Y.T]
    assert [together.rank, *(fit.rank for fit in alone)] == [8, 7, 8, 7]
    assert_allclose(together.coef.T, [fit.coef for fit in alone], 1e-6, 1e-7)
    assert_allclose(together.coef[:4, 1], shortest(parts, noise), atol=0.03)
    assert together.coef[4:7, 1].sum() == pytest.approx(0, abs=1e-6)
    assert together.loss[1] < 1.01 * fastreg.fit(X.astype(float), Y[:, 1]).loss


@every_solver
@pytest.mark.parametrize("waves", [3, 30, 150])
def test_the_loss_is_that_of_the_coefficients_and_near_the_optimum(solver, waves):
    rng = np.random.default_rng(0)
    x = np.sort(rng.random(1000))
    X = (np.maximum(x[:, None] - np.arange(260) / 260, 0) ** 3).astype("f")
    y = np.sin(waves * x) + 0.3 * rng.standard_normal(1000)
    fit, best = fastreg.fit(X, y, solver=solver), fastreg.fit(X.astype(float), y)
    assert fit.loss == pytest.approx(true_loss(fit, X, y), 1e-9)
    dropped = best.rank - fit.rank
    assert (fit.loss / best.loss - 1) * (1000 - best.rank) < dropped + 6 * (
        2 * dropped
    ) ** 0.5 + 1e-6


@every_solver
def test_with_no_rows_to_spare_a_doubtful_direction_is_dropped(solver):
    rng = np.random.default_rng(0)
    X = (rng.standard_normal((12, 4)) @ rng.standard_normal((4, 30))).astype("f")
    y = rng.standard_normal(12)
    fit = fastreg.fit(X, y, solver=solver)
    assert fit.rank == 4
    assert_near(fit.coef, shortest(X, y), 1e-5)


@pytest.mark.parametrize("l2", [1e-18, 1e-12, 1e-8])
@every_format
def test_repeated_rows_of_wide_data_under_a_tiny_ridge(form, l2):
    rng = np.random.default_rng(0)
    distinct, which = rng.random((30, 260)), np.r_[np.arange(30), rng.integers(30, size=40)]
    y, weights = rng.standard_normal(70), np.r_[np.ones(30), np.arange(40) % 3]
    totals = np.bincount(which, weights)
    # The smallest ridges change no digit that is compared, but would cost the reference some.
    want = reference(distinct, np.bincount(which, weights * y) / totals, l2 * (l2 > 1e-10), totals)
    X = form(distinct[which])
    assert_near(fastreg.fit(X, y, l2=l2, weights=weights).coef, want, 1e-9)
    assert_near(fastreg.path(X, y, l2=[1, l2], weights=weights).coef[1], want, 1e-9)
