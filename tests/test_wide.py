"""Wide ridge and minimum-norm fits on awkward rows and columns, against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_near, peak_bytes, problem, reference
from scipy.sparse.linalg import lsqr

import fastreg

N, P = 9, 200
NEGLIGIBLE = Fraction(1, 10**40)


def exact_dual(X, y, l2, penalty_weights):
    """The coefficients and the left-out residuals. No penalty is the limit of a small one."""
    rational = np.vectorize(Fraction, otypes=[object])
    n, X = len(y), rational(X)
    scale = np.array([1 / (Fraction(w) or NEGLIGIBLE) for w in penalty_weights])
    K = X * scale @ X.T + 1 / NEGLIGIBLE**3
    K[range(n), range(n)] += n * (Fraction(l2) or NEGLIGIBLE)
    system = np.hstack([K, rational(np.eye(n))])
    for j in range(n):
        pivot_row = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot_row)
        system[j] = pivot_row
    dual = system[:, n:] @ rational(y)
    return (dual @ X * scale).astype(float), (dual / system[:, n:].diagonal()).astype(float)


def awkward(changes):
    X, y = problem(N, P, density=0.5)
    X, weights = np.round(X * 64) / 64, np.ones(P)
    if "timestamp" in changes:
        X[:, 0] = 1.7e9 + np.round(3e7 * np.sin(np.arange(N)))
    if "unpenalised" in changes:
        weights[[1, 2]] = 0
    if "dummies" in changes:
        X[:, 3:6], weights[3:6] = np.eye(3)[np.arange(N) % 3], 0
    if "repeated" in changes:
        X[0] = X[-1]
    if "combined" in changes:
        X[1] = (X[2] + X[3]) / 2
    if "near" in changes:
        X[4] = X[5] + 2.0**-16 * X[4]
    return X, y, weights


CHANGES = [
    "timestamp",
    "unpenalised",
    "dummies",
    "repeated",
    "near",
    "repeated combined",
    "timestamp repeated",
    "unpenalised dummies repeated",
    "timestamp repeated near",
]


@pytest.mark.parametrize("changes", CHANGES)
@pytest.mark.parametrize("l2", [0, 2.0**-30, 0.5])
def test_fits_paths_and_left_out_errors(changes, l2):
    X, y, weights = awkward(changes)
    weights = weights if l2 else np.ones(P)
    coef, left_out = exact_dual(X, y, l2, weights)
    sd = X.std(axis=0)
    for form in (X, sp.csr_array(X)):
        fit = fastreg.fit(form, y, l2=l2, penalty_weights=weights)
        assert_near(fit.coef * sd, coef * sd, 1e-9)
        assert fit.loss == pytest.approx(np.mean((fit.predict(X) - y) ** 2), rel=1e-8, abs=1e-18)
        if l2:
            grid = np.array([l2, l2 * N / (N - 1), 100])
            found = fastreg.cv(form, np.c_[y, -y], l2=grid, folds="loo", penalty_weights=weights)
            assert_near(found.path.coef[0, :, 0] * sd, coef * sd, 1e-9)
            assert_near(found.fold_error[:, 1, 1] ** 0.5, np.abs(left_out), 1e-7)


@pytest.mark.parametrize(("changes", "rank"), [("repeated", 7), ("repeated combined near", 6)])
def test_the_rank_counts_dependent_rows(changes, rank):
    assert fastreg.fit(*awkward(changes)[:2]).rank == rank


def test_rows_that_differ_only_in_a_column_of_tiny_units():
    X, y, weights = awkward("repeated")
    X[:, 7] = 2.0**-30 * np.arange(N)
    sd = X.std(axis=0)
    assert_near(fastreg.fit(X, y).coef * sd, exact_dual(X, y, 0, weights)[0] * sd, 1e-9)


def test_float32_rounding_of_a_low_rank_is_not_fitted():
    rng = np.random.default_rng(0)
    factors = rng.standard_normal((40, 3))
    X = factors @ rng.standard_normal((3, 300))
    y = factors.sum(axis=1) + rng.standard_normal(40)
    fit = fastreg.fit(X.astype("f"), y)
    assert fit.rank == 3
    assert_near(fit.coef, reference(X, y), 1e-5)


@pytest.mark.parametrize("changes", ["timestamp", "unpenalised"])
def test_weighted_left_out_errors_equal_refits(changes):
    X, y, penalty_weights = awkward(changes)
    options = {
        "l2": [0.1, 3.0],
        "penalty_weights": penalty_weights,
        "weights": 1 + np.arange(N) % 3,
    }
    pairs = [(np.delete(np.arange(N), row), [row]) for row in range(N)]
    refits = [fastreg.cv(X, y, folds=[pair], **options).error for pair in pairs]
    assert_near(fastreg.cv(X, y, folds="loo", **options).fold_error, refits, 1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: fastreg.fit(X, y),
        lambda X, y: fastreg.fit(X, y, solver="qr"),
        lambda X, y: fastreg.fit(X, y, l2=1e-14),
        lambda X, y: fastreg.fit(X, y, l2=1, penalty_weights=np.arange(X.shape[1]) > 0),
        lambda X, y: fastreg.cv(X, y, l2=[1e-14, 1], folds="loo"),
    ],
)
def test_sparse_data_with_a_repeated_row_stay_sparse(call):
    X = sp.random_array((200, 60_000), density=0.002, format="csr", rng=0)[np.r_[1, 1:200]]
    y = np.sin(np.arange(200))
    assert peak_bytes(lambda: call(X, y)) < 8 * 200 * 60_000 / 4


def test_dual_steps_on_tens_of_thousands_of_rows():
    X = sp.random_array((40_000, 60_000), density=1e-4, format="csr", rng=0)
    y = np.random.default_rng(0).normal(size=40_000)
    fit = fastreg.fit(X, y, l2=1e-4, intercept=False)
    assert fit.route.startswith("conjugate gradients on the row Gram matrix") and fit.n_iter < 40
    assert_near(fit.coef, lsqr(X, y, damp=2.0, atol=1e-14, btol=1e-14)[0], 1e-7)
