"""The descent solvers: textbook forms against plain NumPy, and defaults against auto."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PENALTIES, as_dask, assert_near, every_format, problem
from numpy.testing import assert_allclose

import fastreg
from fastreg import CoordinateDescent, GradientDescent, MiniBatch, baselines

ITERATIVE = ["gd", "sgd", "cd", CoordinateDescent(working_set=False)]


def plain_steps(X, y, step, batch, epochs, l1=0, l2=0, weights=None):
    w = np.ones(len(y)) if weights is None else weights / weights.mean()
    coef = np.zeros(X.shape[1])
    intercept = 0.0
    for start in list(range(0, len(y), batch)) * epochs:
        rows = slice(start, start + batch)
        residual = w[rows] * (X[rows] @ coef + intercept - y[rows])
        coef = coef - step * (2 * residual @ X[rows] / len(residual) + 2 * l2 * coef)
        coef = np.sign(coef) * np.maximum(np.abs(coef) - step * l1, 0)
        intercept = intercept - 2 * step * residual.mean()
    return np.r_[coef, intercept]


@every_format
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (50, 19), (9, 300), (12_007, 27), (2100, 530)])
def test_loss_and_gradient(form, shape):
    X, y = problem(*shape, density=0.7)
    rng = np.random.default_rng(0)
    coef, w = rng.standard_normal(shape[1]), rng.random(shape[0])
    value, gradient = fastreg.loss_and_gradient(form(X), y, coef, l2=0.3, weights=w)
    residual = X @ coef - y
    assert_allclose(value, np.average(residual**2, weights=w) + 0.3 * coef @ coef, 1e-12)
    assert_near(gradient, 2 * (w * residual) @ X / w.sum() + 0.6 * coef, 1e-12)


@every_format
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("shape", [(60, 5), (10, 90), (700, 900)])
def test_textbook_gradient_descent(form, penalty, shape):
    X, y = problem(*shape, density=0.5)
    weights = np.linspace(1, 3, len(y))
    fit = fastreg.fit(
        form(X), y, solver=GradientDescent(1e-3), max_iter=7, tol=0, weights=weights, **penalty
    )
    assert_near(
        [*fit.coef, fit.intercept],
        plain_steps(X, y, 1e-3, len(y), 7, weights=weights, **penalty),
        1e-12,
    )
    assert fit.n_iter == 7


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("penalty", [{}, {"l2": 0.3}, {"l1": 0.02}, {"l1": 0.02, "l2": 0.3}])
@pytest.mark.parametrize(("p", "density"), [(9, 0.8), (900, 0.004)])
def test_textbook_mini_batches(form, penalty, p, density):
    X, y = problem(203, p, density=density)
    weights, solver = np.linspace(1, 3, len(y)), MiniBatch(4, 0.01, shuffle=False)
    fit = fastreg.fit(form(X), y, solver=solver, max_iter=3, tol=0, weights=weights, **penalty)
    assert_near(
        [*fit.coef, fit.intercept], plain_steps(X, y, 0.01, 4, 3, weights=weights, **penalty), 1e-11
    )


@every_format
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("shape", [(60, 5), (10, 190)])
def test_textbook_sweeps(form, penalty, shape):
    X, y = problem(*shape, density=0.5)
    weights, solver = 1 + np.arange(len(y)) % 2, CoordinateDescent(working_set=False)
    fit = fastreg.fit(form(X), y, solver=solver, max_iter=3, tol=0, weights=weights, **penalty)
    X, y = X.repeat(weights, axis=0), y.repeat(weights)
    want = baselines.coordinate_descent(X - X.mean(0), y - y.mean(), max_iter=3, tol=0, **penalty)
    assert_near(fit.coef, want, 1e-11)


@every_format
@pytest.mark.parametrize("solver", ITERATIVE)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_defaults_reach_the_optimum_on_unscaled_data(form, solver, penalty):
    X, y = problem(300, 5, density=0.6)
    X, y = X * [1000, 1, 0.01, 1, 5] + [0, 0, 0, 1e7, 0], y + 1000
    options = {"weights": np.r_[1e4, 0, np.ones(298)], **penalty}
    fit, best = fastreg.fit(form(X), y, solver=solver, **options), fastreg.fit(X, y, **options)
    assert fit.converged
    assert_allclose(fit.objective, best.objective, 2e-8)
    assert fit.gap is None or fit.objective - best.objective <= fit.gap + 1e-12


@pytest.mark.parametrize("solver", [*ITERATIVE, MiniBatch(batch_size=1)])
def test_bounds_and_wide_data(solver):
    X, y = problem(40, 300, density=0.02)
    options = {"l1": 0.01, "l2": 0.01, "bounds": (-0.1, 0.8), "intercept": False}
    fit = fastreg.fit(sp.csr_array(X), y, solver=solver, **options)
    assert_allclose(fit.objective, fastreg.fit(X, y, **options).objective, 2e-8)


@pytest.mark.parametrize("solver", [*ITERATIVE, "cg", "auto"])
@pytest.mark.parametrize("shape", [(50, 4), (20, 600)])
def test_history_precedes_each_update(solver, shape):
    X, y = problem(*shape)
    init = np.full(shape[1], 0.1)
    fit = fastreg.fit(
        X, y, l2=0.2, intercept=False, solver=solver, tol=0, max_iter=30, init=init, history=True
    )
    history = fit.history
    assert history.coef.shape == history.gradient.shape == (30, shape[1])
    assert_allclose(history.coef[0], init)
    for row in (0, 3, 29):
        value, gradient = fastreg.loss_and_gradient(X, y, history.coef[row], l2=0.2)
        assert_allclose(history.objective[row], value, 1e-8)
        assert_allclose(history.gradient[row], gradient, atol=1e-9)
    assert fastreg.fit(X, y, l2=1, solver=solver, history="loss").history.coef is None


def test_history_does_not_change_the_answer_of_auto():
    X, y = problem(50, 3)
    X = np.column_stack([X, 10 * X[:, 0], X[:, 1] + 1e-9 * y])
    assert_allclose(fastreg.fit(X, y, history=True).coef, fastreg.fit(X, y).coef)


def test_history_of_many_targets():
    X, y = problem(50, 4)
    fit = fastreg.fit(X, np.column_stack([y, X[:, 0]]), solver="gd", history=True)
    assert fit.history.coef.shape == (fit.n_iter, 4, 2)


def test_a_fit_goes_on_from_another():
    X, y = problem(50, 4)
    options = {"solver": GradientDescent(0.01), "tol": 0}
    resumed = fastreg.fit(
        X, y, max_iter=5, init=fastreg.fit(X, y, max_iter=5, **options), **options
    )
    assert_allclose(resumed.predict(X), fastreg.fit(X, y, max_iter=10, **options).predict(X), 1e-12)


@pytest.mark.parametrize("kind", [GradientDescent, MiniBatch])
@pytest.mark.parametrize("max_iter", [5, 5000])
def test_divergence_suggests_a_step_that_works(kind, max_iter):
    X, y = problem(200, 4)
    with pytest.raises(fastreg.DivergenceError, match="Use step=") as caught:
        fastreg.fit(10 * X, y, solver=kind(step=0.02), max_iter=max_iter, tol=0)
    fit = fastreg.fit(10 * X, y, solver=kind(step=caught.value.step), max_iter=3000, tol=0)
    assert fit.loss < 1.3 * fastreg.fit(X, y).loss


@pytest.mark.parametrize("solver", [*ITERATIVE, "cg"])
def test_stopping_short_warns(solver):
    X, y = problem(80, 40)
    with pytest.warns(fastreg.ConvergenceWarning, match="max_iter") as caught:
        fit = fastreg.fit(X, y, l2=1e-3, solver=solver, max_iter=1)
    assert not fit.converged
    assert caught[0].filename == __file__
    assert fit.objective - fastreg.fit(X, y, l2=1e-3).objective <= fit.gap


@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
@pytest.mark.parametrize("solver", [*ITERATIVE, "cg"])
@pytest.mark.parametrize("closeness", [1e-5, 1e-8, 1e-11])
def test_a_small_gradient_is_not_taken_for_convergence(solver, closeness):
    X, y = problem(100, 2)
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    fit = fastreg.fit(X, y, solver=solver, max_iter=300)
    assert not fit.converged or fit.objective < fastreg.fit(X, y).objective * (1 + 1e-6)


@pytest.mark.parametrize("solver", [*ITERATIVE, "cg"])
def test_dependent_columns_converge(solver):
    X, y = problem(90, 2)
    X = np.column_stack([X, np.eye(3)[np.arange(90) % 3]])
    assert_allclose(fastreg.fit(X, y, solver=solver).loss, fastreg.fit(X, y).loss, 1e-8)


@pytest.mark.parametrize("storage", ["dask", "map"])
def test_mini_batches_on_sorted_rows_out_of_core(storage, tmp_path):
    X, y = problem(60_000, 40)
    X, y = X[np.argsort(y)], np.sort(y)
    np.save(tmp_path / "X.npy", X)
    stored = as_dask(X, 6000) if storage == "dask" else np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(fastreg.fit(stored, y, solver="sgd").loss, fastreg.fit(X, y).loss, 1e-7)


def test_the_seed_decides_the_shuffle():
    X, y = problem(100, 3)
    a, b, c = (
        fastreg.fit(X, y, solver=MiniBatch(8, 0.01, seed=seed), tol=0, max_iter=2).coef
        for seed in (1, 1, 2)
    )
    assert np.array_equal(a, b) and not np.array_equal(a, c)
