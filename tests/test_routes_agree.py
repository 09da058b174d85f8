"""However `auto` gets there, the coefficients are the same, and the loss is theirs."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import FORMATS, assert_near, exact, problem, true_loss, violation
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import make_regression

import fastreg
from bench import problems

KINDS = {
    "plain": lambda X, rng: X,
    "repeated rows": lambda X, rng: X[rng.integers(len(X) // 2, size=len(X))],
    "common factor": lambda X, rng: 1e-3 * X + rng.standard_normal((len(X), 1)),
    "smooth": lambda X, rng: X.cumsum(axis=1),
    "units": lambda X, rng: X * 2.0 ** rng.integers(-6, 7, X.shape[1]),
}


@settings(max_examples=40)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(60, 8), (50, 50), (40, 230), (300, 255)]),
    kind=st.sampled_from(list(KINDS)),
    penalties=st.sampled_from([(0, 0), (0, 1e-9), (0, 1e-3), (1e-2, 0), (1e-7, 0), (1e-3, 1e-3)]),
)
def test_every_format_and_a_path_give_the_answer_of_a_single_fit(seed, shape, kind, penalties):
    rng, (l1, l2) = np.random.default_rng(seed), penalties
    X, y = problem(*shape, seed, density=0.8)
    X, weights = KINDS[kind](X, rng), rng.integers(1, 4, len(y)) if seed % 2 else None
    fits = [fastreg.fit(form(X), y, l1=l1, l2=l2, weights=weights) for form in FORMATS.values()]
    fits.append(fastreg.path(X, y, l1=[100 * l1, l1], l2=[100 * l2, l2], weights=weights)[1])
    for fit in fits:
        assert_near(fit.coef * X.std(axis=0), fits[0].coef * X.std(axis=0), 1e-7)
        assert fit.loss == pytest.approx(true_loss(fit, X, y, weights), 1e-7, 1e-18 * y.var())


@pytest.mark.parametrize("l2", [0, 1e-8, 1e-2])
@pytest.mark.parametrize("kind", ["repeated rows", "dummies", "wide"])
def test_conjugate_gradients_settle_the_coefficients(kind, l2):
    rng = np.random.default_rng(0)
    if kind == "dummies":
        X, y = problems.one_hot(6000, 1500, factors=3)
        X = X[:, rng.permutation(1500)]  # or elimination would take them
    else:
        X, y = problems.sparse(1500, 4000, density=0.01)
        X = X[rng.integers(1000, size=1500)] if kind == "repeated rows" else X
    fit, want = (fastreg.fit(A, y, l2=l2) for A in (X, X.toarray()))
    assert np.linalg.norm(fit.coef - want.coef) < 1e-8 * np.linalg.norm(want.coef)
    assert fit.solver == "cg" or (kind, l2) == ("repeated rows", 1e-8)


def test_sweeps_on_sparse_data_give_the_dense_answer():
    X, y = problem(600, 1500, density=0.02, noise=2)
    sparse, dense = (fastreg.path(A, y, n_penalties=12) for A in (sp.csr_array(X), X))
    assert violation(X, y, sparse[-1]) < 1e-7
    assert_near(sparse.coef, dense.coef, 1e-5)


def test_a_ridge_path_is_refined_where_it_is_ill_conditioned():
    X, y = make_regression(20, 20, bias=10, random_state=42)
    path = fastreg.path(X, y, l2=[1, 1e-13, 2e-18])
    for fit in path:
        assert_near(fit.coef, exact(X, y, fit.l2), 1e-10)


def spectra(columns):
    rng, t = np.random.default_rng(0), np.linspace(0, 1, columns)
    peaks = np.exp(-(((t - rng.random((12, 1))) / rng.uniform(0.03, 0.3, (12, 1))) ** 2))
    X = 1 + rng.random((60, 12)) @ peaks + 1e-5 * rng.standard_normal((60, columns))
    return X, rng.standard_normal(60)


@pytest.mark.parametrize("columns", [200, 600, 3000])
def test_a_tiny_penalty_on_similar_columns_reaches_the_optimum(columns):
    X, y = spectra(columns)
    l1 = 1e-9 * fastreg.path(X, y, n_penalties=1).l1[0]
    fit, flipped = fastreg.fit(X, y, l1=l1), fastreg.fit(X[::-1, ::-1], y[::-1], l1=l1)
    assert_near(fit.coef, flipped.coef[::-1], 1e-7)
    # A dual point from the support alone proves it: no other column may pass its threshold.
    A = X - X.mean(axis=0)
    dual = np.linalg.lstsq(A[:, fit.support].T, np.sign(fit.coef[fit.support]))[0]
    assert len(fit.support) == 59 and np.abs(dual @ A).max() < 1 + 1e-6


def test_without_rows_a_tiny_penalty_is_not_called_converged():
    X, y = spectra(200)
    with pytest.warns(fastreg.ConvergenceWarning, match="nearly dependent"):
        assert not fastreg.Moments().update(X, y).fit(l1=1e-10).converged


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_ridge_path_on_large_offsets_with_no_intercept(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((36, 40)) + 10 ** rng.uniform(0, 6, 40)
    y = X[:, :3].sum(axis=1) + rng.standard_normal(36)
    path = fastreg.path(X, y, l2=[1e-4, 1e-6], intercept=False)
    want = fastreg.fit(X, y, l2=1e-6, intercept=False, solver="qr").coef
    size = np.abs(X).mean(axis=0)
    assert np.linalg.norm((path.coef[1] - want) * size) < 1e-9 * np.linalg.norm(want * size)


@pytest.mark.parametrize("unit", [1e-7, 1e7])
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((6000, 2000), {}),
        ((6000, 2000), {"l2": 1e-4, "penalty_weights": np.arange(2001) > 0}),
        ((1500, 6000), {}),
        ((1500, 6000), {"l2": 1e-3}),
    ],
)
def test_conjugate_gradients_take_a_column_in_odd_units(shape, options, unit):
    X, y = problems.sparse(*shape, density=0.005)
    X = sp.hstack([unit * X[:, :1], X[:, 1:], X[:, 5:6]])
    fit, want = (fastreg.fit(A, y, **options) for A in (X, X.toarray()))
    assert fit.solver == "cg"
    sd = X.toarray().std(axis=0)
    assert np.linalg.norm((fit.coef - want.coef) * sd) < 1e-8 * np.linalg.norm(want.coef * sd)


@pytest.mark.parametrize("shape", [(4000, 1200), (1400, 4000)])
@pytest.mark.parametrize("options", [{}, {"standardize": True}, {"intercept": False}])
def test_a_sparse_ridge_path_from_one_run_of_conjugate_gradients(shape, options):
    X, y = problems.sparse(*shape, density=0.01)
    options = options | {"l2": [1e-12, 1, 1e-3, 0], "weights": np.arange(len(y)) % 7}
    path, want = (fastreg.path(A, y, **options) for A in (X, X.toarray()))
    assert path.route.startswith("one run of conjugate gradients")
    for at in range(3):
        assert_near(path.coef[at], want.coef[at], 1e-9)
    assert_near(path.loss, want.loss, 1e-10)
