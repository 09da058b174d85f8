"""The working-set engine and paths, against the optimality conditions and other libraries."""

import itertools

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from helpers import (
    assert_near,
    every_format,
    exact,
    problem,
    reference,
    shared,
    true_loss,
    violation,
)
from numpy.testing import assert_allclose
from sklearn.linear_model import Lasso

import fastreg


def assert_optimal(X, y, path, tolerance=1e-7, **options):
    assert path.converged.all()
    assert max(violation(X, y, fit, **options) for fit in path) < tolerance


@every_format
@pytest.mark.parametrize("shape", [(200, 12), (40, 900), (150, 150)])
@pytest.mark.parametrize("l1_ratio", [None, 0.5])
def test_paths_are_optimal(form, shape, l1_ratio):
    X, y = problem(*shape, density=0.7)
    path = fastreg.path(form(X), y, l1_ratio=l1_ratio, n_penalties=30)
    assert_optimal(X, y, path)
    assert not path.coef[0].any() and path.coef[1].any()
    assert_allclose(path.l1[-1] / path.l1[0], 1e-3 if shape[0] > shape[1] else 1e-2)
    assert_allclose(path.loss, np.mean((path.predict(X) - y[:, None]) ** 2, axis=0), 1e-9)
    assert np.all(path.gap < 1e-7 * path.objective)
    assert_allclose(
        fastreg.fit(form(X), y, l1=path.l1[20], l2=path.l2[20]).objective, path.objective[20], 1e-10
    )


@every_format
@pytest.mark.parametrize("shape", [(100, 10), (40, 600)])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_option_together(form, shape, intercept):
    X, y = problem(*shape, density=0.8)
    rng, p = np.random.default_rng(0), shape[1]
    options = {
        "weights": rng.integers(0, 3, len(y)),
        "penalty_weights": np.r_[0, 0, rng.uniform(0.5, 2, p - 2)],
        "bounds": (np.r_[-np.inf, -0.5, 0, 0.1, np.full(p - 4, -1)], np.r_[np.inf, np.ones(p - 1)]),
        "standardize": True,
        "intercept": intercept,
    }
    path = fastreg.path(form(X), y, n_penalties=15, **options)
    assert_optimal(X, y, path, **options)
    assert set(path[0].support) <= {0, 1, 3}
    assert not np.allclose(
        fastreg.fit(X, y, l1=0.999 * path.l1[0], **options).coef[2:], path.coef[0, 2:]
    )


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("p", [30, 700])
def test_ties_and_supports_that_reach_n(seed, p):
    X, y = problem(24, p, seed)
    X = np.column_stack(
        [X, X[:, :8], -X[:, :3], np.eye(4)[np.arange(24) % 4], X[:, 0] + X[:, 2], np.ones(24)]
    )
    path = fastreg.path(X, y, min_ratio=1e-6, n_penalties=40)
    assert_optimal(X, y, path, 1e-6)
    assert violation(X, y, fastreg.fit(X, y, l1=path.l1[-1])) < 1e-6


@pytest.mark.parametrize("name", ["leukemia", "gasoline", "diamonds", "california"])
def test_real_data(name):
    data = np.load(shared(f"{name}.npz"))
    X, y = data["X"] / data["X"].std(0), data["y"]
    path = fastreg.path(X, y)
    assert_optimal(X, y, path, 1e-6)
    theirs = Lasso(path.l1[30] / 2, tol=1e-12, max_iter=10**6).fit(X, y)
    assert_near(fastreg.fit(X, y, l1=path.l1[30]).coef, theirs.coef_, 1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_large_supports_are_swept(weighted):
    X, y = problem(600, 1500, density=0.02, noise=2)
    options = {"weights": np.linspace(0, 2, 600) if weighted else None}
    path, dense = (fastreg.path(A, y, n_penalties=12, **options) for A in (sp.csr_array(X), X))
    assert len(path[-1].support) > 300
    assert np.all(path.objective - dense.objective <= path.gap)
    assert_allclose(path.objective, dense.objective, 1e-7)
    fit = fastreg.fit(X[:40], y[:40], l1=1e-4, l2=0.1)
    assert len(fit.support) > 500 and violation(X[:40], y[:40], fit) < 1e-6


@pytest.mark.parametrize("shape", [(200, 30), (30, 400), (900, 500)])
def test_non_negative_least_squares(shape):
    X, y = problem(*shape)
    fit = fastreg.fit(X, y, bounds=(0, np.inf), intercept=False)
    assert_allclose(fit.loss, scipy.optimize.nnls(X, y)[1] ** 2 / len(y), 1e-10, 1e-20)


@every_format
@pytest.mark.parametrize("degree", [3, 4, 5])
def test_bounds_on_raw_powers_of_the_year(form, degree):
    year = np.arange(1990.0, 2025.0)
    X, y = year[:, None] ** np.arange(1, degree + 1), np.sin(year / 7)
    want = exact(X, y)
    bounds = np.where(want > 0, 0, -np.inf), np.where(want > 0, np.inf, 0)
    assert_allclose(fastreg.fit(form(X), y, bounds=bounds).loss, fastreg.fit(X, y).loss, 1e-3)
    assert_allclose(fastreg.fit(form(X), y, l1=1e-30).loss, fastreg.fit(X, y).loss, 1e-3)


def test_against_every_sign_pattern():
    X, y = problem(25, 5)
    A, b = X - X.mean(0), y - y.mean()
    best = np.inf
    for signs in map(np.array, itertools.product([-1, 0, 1], repeat=5)):
        S = A[:, signs != 0]
        coef = np.linalg.solve(S.T @ S, S.T @ b - 25 * 0.4 * signs[signs != 0])
        best = min(best, np.mean((S @ coef - b) ** 2) + 0.8 * np.abs(coef).sum())
    assert_allclose(fastreg.fit(X, y, l1=0.8).objective, best, 1e-13)


@pytest.mark.parametrize("shape", [(60, 8), (30, 700)])
@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_penalties_come_back_in_the_order_given(shape, solver):
    X, y = problem(*shape)
    l1, l2 = [0.1, 1, 0, 0.5, 0.1], [0.2, 0, 0.3, 0.1, 0.01]
    path = fastreg.path(X, y, l1=l1, l2=l2, solver=solver)
    assert (list(path.l1), list(path.l2)) == (l1, l2)
    assert_allclose(
        path.objective,
        [fastreg.fit(X, y, l1=a, l2=b).objective for a, b in zip(l1, l2, strict=True)],
        1e-9,
    )


def test_a_path_may_end_at_least_squares():
    X, y = problem(20, 50)
    for options in [{"l1": [1, 0.1, 0]}, {"l2": [1, 0.1, 0]}]:
        assert_near(fastreg.path(X, y, **options).coef[-1], reference(X, y), 1e-10)


@pytest.mark.parametrize("shape", [(100, 30), (40, 900)])
def test_max_features(shape):
    X, y = problem(*shape)
    counts = np.count_nonzero(fastreg.path(X, y, max_features=10).coef, axis=1)
    assert counts[-1] >= 10 > counts[:-1].max()


def test_warm_starts():
    X, y = problem(60, 900)
    cold = fastreg.fit(X, y, l1=0.05)
    assert fastreg.fit(X, y, l1=0.05, init=cold).n_iter < cold.n_iter / 3
    assert_near(fastreg.fit(X, y, l1=0.05, init=np.ones(900)).coef, cold.coef, 1e-9)


def test_many_targets():
    X, y = problem(50, 20)
    Y = np.column_stack([y, X[:, 7] - y])
    path = fastreg.path(X, Y, n_penalties=9)
    assert path.coef.shape == (9, 20, 2) and path.predict(X).shape == (50, 9, 2)
    assert_near(path[5].coef[:, 1], fastreg.fit(X, Y[:, 1], l1=path.l1[5]).coef, 1e-10)


@every_format
@pytest.mark.parametrize("shape", [(80, 9), (25, 260)])
@pytest.mark.parametrize("kind", ["plain", "units", "unpenalised", "dependent"])
def test_ridge_paths_equal_fits(form, shape, kind):
    X, y = problem(*shape, density=0.7)
    options = {"weights": np.arange(len(y)) % 3}
    if kind == "units":
        X[:, :3] *= [1e7, 1e-5, 1e3]
    if kind == "unpenalised":
        options["penalty_weights"] = np.arange(shape[1]) > 1
    if kind == "dependent":
        X[:, 1] = X[:, 0]
    path = fastreg.path(form(X), y, l2=np.geomspace(1e6, 1e-6, 7), **options)
    for at, l2 in enumerate(path.l2):
        fit = fastreg.fit(X, y, l2=l2, **options)
        assert_near(path.coef[at] * X.std(0), fit.coef * X.std(0), 1e-7)
        assert_allclose(path.objective[at], fit.objective, 1e-7)


@pytest.mark.parametrize("options", [{}, {"bounds": (-0.01, 1)}, {"standardize": True}])
@pytest.mark.parametrize("shape", [(120, 700), (500, 330)])
def test_a_large_factor_serves_several_ridge_penalties(shape, options):
    X, y = problem(*shape, noise=5)
    options = {**options, "penalty_weights": np.r_[0, 0, np.linspace(0.5, 2, shape[1] - 2)]}
    path = fastreg.path(X, y, l1_ratio=0.1, **options)
    assert len(path[-20].support) > 200
    assert_optimal(X, y, path, **options)


@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": np.arange(60) % 3, "intercept": False},
        {"penalty_weights": np.arange(900) > 3},
        {"penalty_weights": np.arange(900) > 3, "bounds": (-99, 99)},
    ],
)
def test_a_wide_elastic_net_on_columns_with_a_common_factor(form, options):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 900)) + 3 * rng.normal(size=(60, 1))
    y = X @ rng.normal(size=900)
    fit = fastreg.fit(form(X), y, l1=1e-3, l2=1e-2, **options)
    assert len(fit.support) > 600
    assert fit.converged and violation(X, y, fit, **options) < 1e-6


def dummies(levels, n=1500):
    rng = np.random.default_rng(2)
    X = np.hstack([np.eye(count)[rng.integers(count, size=n)] for count in levels])
    truth = rng.normal(size=X.shape[1]) * (rng.random(X.shape[1]) < 0.05)
    return X, X @ truth + rng.normal(size=n)


@every_format
@pytest.mark.parametrize("levels", [(2, 8, 40), (2, 8, 490)])
def test_unpenalised_dummies_get_the_shortest_coefficients(form, levels):
    X, y = dummies(levels)
    penalty_weights = np.arange(X.shape[1]) >= 10
    path = fastreg.path(form(X), y, penalty_weights=penalty_weights, n_penalties=30)
    assert_optimal(X, y, path, penalty_weights=penalty_weights)
    for fit in (path[0], path[-1]):
        assert_near(fit.coef[:10], reference(X[:, :10], y - X[:, 10:] @ fit.coef[10:]), 1e-9)


@pytest.mark.parametrize("held", ["bounded", "moments"])
def test_dependent_columns_do_not_drift_apart_along_a_path(held):
    X, y = dummies((2, 8, 490))
    options = {"penalty_weights": np.arange(500) >= 10}
    if held == "bounded":
        options["bounds"] = (-50, np.inf)
        path = fastreg.path(X, y, **options)
    else:
        path = fastreg.Moments().update(X, y).path(**options)
    assert_optimal(X, y, path, **options)
    assert np.abs(path.coef).max() < 10


@pytest.mark.parametrize("apart", [1e-2, 1e-5, 1e-7, 1e-9, 1e-11])
@pytest.mark.parametrize("seed", [0, 8])
def test_near_twins_in_a_support_that_reaches_n(apart, seed):
    X, y = problem(450, 1000, seed, density=0.03)
    y = y + X @ np.random.default_rng(seed).normal(size=1000)
    X[:, 500:] = X[:, :500] + apart * X[:, 500:]
    path = fastreg.path(X, y, n_penalties=30, min_ratio=1e-4, max_iter=500)
    assert_optimal(X, y, path, 1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"l1": 0.002},
        {"l1": 0.3, "l2": 0.1, "intercept": False},
        {"l1": 0.01, "standardize": True, "weights": np.arange(900) % 3},
        {"bounds": (0, np.inf)},
    ],
)
def test_a_float32_gram_matrix_gives_the_float64_answer(options):
    X, y = problem(900, 270)
    X = (X + 100) * np.geomspace(0.1, 10, 270) if options.get("intercept", True) else X
    fit = fastreg.fit(X, y, **options)
    assert "float32" in fit.route.partition("because")[0]
    exact_gram = fastreg.fit(X, y, max_iter=10**5, **options)
    assert_near(fit.coef * X.std(axis=0), exact_gram.coef * X.std(axis=0), 1e-9)
    assert fit.loss == pytest.approx(true_loss(fit, X, y, options.get("weights")), rel=1e-12)
    assert fit.gap is None or fit.gap < 1e-9 * fit.objective


def test_near_twins_are_not_left_to_a_float32_gram_matrix():
    X, y = problem(900, 140)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    fit = fastreg.fit(X, y, l1=1e-8)
    assert fit.route.endswith("could not prove an accurate answer")
    assert violation(X, y, fit) < 1e-2


def test_a_working_set_gives_way_when_most_columns_enter():
    X, y = problem(1500, 700)
    assert fastreg.fit(X, y, l1=0.5).route.startswith("a working set")
    fit = fastreg.fit(X, y, l1=0.001)
    assert fit.route.endswith("too many columns entered for a working set to pay")
    assert violation(X, y, fit) < 1e-8


def test_wide_non_negative_least_squares_that_fit_exactly():
    X, noise = problem(40, 400)
    y = X[:, ::20].sum(axis=1) + 0.01 * noise
    fit = fastreg.fit(X, y, bounds=(0, np.inf), intercept=False)
    assert fit.coef.min() == 0
    assert_near(fit.predict(X), y, 1e-10)
