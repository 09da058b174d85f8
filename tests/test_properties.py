"""Invariants that every solver keeps in every format."""

import numpy as np
import pytest
from helpers import FORMATS, assert_near, every_format, problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg

SMOOTH = ["auto", "cholesky", "qr", "svd", "cg"]
SPARSE = ["auto", "gd", "sgd", "cd", fastreg.CoordinateDescent(working_set=False)]
every_solver = pytest.mark.parametrize(
    ("solver", "l1"), [(s, 0) for s in SMOOTH] + [(s, 0.2) for s in SPARSE], ids=str
)
seeds, forms = st.integers(0, 10**6), st.sampled_from(list(FORMATS.values()))


def draw(seed):
    rng = np.random.default_rng(seed)
    p = int(rng.integers(1, 9))
    return *problem(int(rng.integers(4 * p + 8, 70)), p, seed, density=0.8), rng


def tolerance(solver):
    return (
        1e-3
        if solver == "sgd"
        else 1e-9
        if solver in ("auto", "cholesky", "qr", "svd", "cd")
        else 1e-5
    )


@every_solver
@given(seed=seeds, form=forms)
def test_units_offsets_and_order(solver, l1, seed, form):
    X, y, rng = draw(seed)
    (n, p), unit = X.shape, 10.0 ** rng.integers(-9, 9)
    scale, rows, columns = 10.0 ** rng.integers(-8, 8, p), rng.permutation(n), rng.permutation(p)
    moved = ((X + 1e4 * rng.integers(-1, 2, p)) * scale)[rows][:, columns]
    options = {"solver": solver, "standardize": True, "l2": 0.1}
    want = fastreg.fit(X, y, l1=l1, **options)
    fit = fastreg.fit(form(moved), (y[rows] + 100) * unit, l1=l1 * unit, **options)
    assert_near(fit.coef * scale[columns] / unit, want.coef[columns], tolerance(solver))
    assert_allclose(fit.objective / unit**2, want.objective, 1e-7)


@every_solver
@given(seed=seeds, form=forms)
def test_a_weight_equals_repetition(solver, l1, seed, form):
    X, y, rng = draw(seed)
    counts = rng.integers(0, 4, len(y))
    options = {"solver": solver, "l1": l1, "l2": 0.05, "standardize": bool(seed % 2)}
    fit = fastreg.fit(form(X), y, weights=counts * 10.0 ** rng.integers(-200, 200), **options)
    assert_near(
        fit.coef,
        fastreg.fit(X.repeat(counts, axis=0), y.repeat(counts), **options).coef,
        tolerance(solver),
    )


@every_format
@given(seed=seeds)
def test_a_weight_equals_repetition_in_paths_and_cv(form, seed):
    X, y, rng = draw(seed)
    counts, labels = rng.integers(0, 4, len(y)) + (np.arange(len(y)) < 3), np.arange(len(y)) % 3
    options = {"n_penalties": 5, "l1_ratio": 0.8, "standardize": True, "min_ratio": 0.01}
    weighted = fastreg.cv(form(X), y, weights=counts, folds=labels, **options)
    repeated = fastreg.cv(
        X.repeat(counts, axis=0), y.repeat(counts), folds=labels.repeat(counts), **options
    )
    assert_near(weighted.path.coef, repeated.path.coef, 1e-9)
    assert_allclose([weighted.error, weighted.error_se], [repeated.error, repeated.error_se], 1e-8)


@pytest.mark.filterwarnings("ignore::fastreg.ConvergenceWarning")
@pytest.mark.parametrize("solver", SPARSE, ids=str)
@given(
    seed=seeds,
    form=forms,
    max_iter=st.sampled_from([0, 1, 3, 10, 200]),
    p=st.sampled_from([3, 30, 600]),
)
def test_converged_means_optimal_and_the_gap_is_a_bound(solver, seed, form, max_iter, p):
    rng = np.random.default_rng(seed)
    X, y = problem(25, p, seed, density=0.7)
    options = {
        "l1": rng.choice([0, 0.02, 1]),
        "l2": rng.choice([0, 0.1]),
        "bounds": [None, (0, np.inf), (-0.5, 0.5)][rng.integers(3)],
        "penalty_weights": np.arange(p) >= rng.integers(2),
    }
    fit = fastreg.fit(form(X), y, solver=solver, max_iter=max_iter, **options)
    best = fastreg.fit(X, y, **options)
    assert best.converged and fit.objective >= best.objective - 1e-11
    assert not fit.converged or fit.objective <= best.objective * (1 + 1e-7) + 1e-11
    assert fit.gap is None or fit.objective - best.objective <= fit.gap


@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
@given(seed=seeds, form=forms, shape=st.sampled_from([(40, 8), (12, 30)]))
def test_units_change_neither_rank_nor_fitted_values(solver, seed, form, shape):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((shape[0], 4)) @ rng.standard_normal((4, shape[1]))
    y = rng.standard_normal(shape[0])
    scaled = X * 10.0 ** rng.integers(-7, 7, shape[1])
    fit = fastreg.fit(form(scaled), y, solver=solver)
    assert fit.rank == 4
    assert_near(fit.predict(scaled), fastreg.fit(X[:, :4], y).predict(X[:, :4]), 1e-7)
