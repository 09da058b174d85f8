"""A Gram matrix in low precision only preconditions, so the answers are those of an exact one."""

import numpy as np
import pytest

import fastreg
from fastreg._kernels.linalg import integer_gram
from fastreg._kernels.linalg.pack import Operand

SHAPES = {"float32": (3001, 263), "integers": (2311, 333)}


def problem(n, p, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.3 * rng.normal(size=(n, 1)) + 5
    return X, X[:, :9].sum(axis=1) + rng.normal(size=n), rng


def exact(X, y, weights=None):
    root = np.sqrt(np.ones(len(y)) if weights is None else weights)
    centred = X - np.average(X, axis=0, weights=weights)
    target = y - np.average(y, weights=weights)
    return np.linalg.lstsq(centred * root[:, None], target * root, rcond=1e-12)[0]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", SHAPES)
@pytest.mark.parametrize("change", ["plain", "weights", "dummies", "outlier", "constant", "factor"])
def test_the_answer_has_twelve_digits(kind, order, change):
    X, y, rng = problem(*SHAPES[kind])
    weights = rng.integers(0, 4, len(y)) if change == "weights" else None
    if change == "dummies":
        X = (X > 5.5) * 1.0
    X[17, 3] *= 1e4 if change == "outlier" else 1
    X[:, 5] *= change != "constant"
    X += 3 * (change == "factor") * rng.normal(size=(len(y), 1))
    fit = fastreg.fit(np.asarray(X, order=order), y, weights=weights)
    assert kind in fit.route.split(", because")[0]
    want = exact(X, y, weights)
    np.testing.assert_allclose(fit.coef, want, rtol=0, atol=2e-12 * np.abs(want).max())
    loss = np.average((y - fit.predict(X)) ** 2, weights=weights)
    assert fit.loss == pytest.approx(loss, rel=1e-12)
    assert fit.rank == X.shape[1] - (change == "constant")


@pytest.mark.parametrize("l1", [0, 1e-3])
@pytest.mark.parametrize("unit", [1e-30, 1e-60, 1e-170, 1e30, 1e170])
@pytest.mark.parametrize("kind", SHAPES)
def test_a_column_in_extreme_units_keeps_its_coefficient(kind, unit, l1):
    X, y, _ = problem(*SHAPES[kind])
    units = np.r_[unit, np.ones(X.shape[1] - 1)]
    if l1 and not 1e-100 < unit < 1e100:
        units[1:] = unit**0.5
    want = fastreg.fit(X, y, l1=l1, standardize=l1 > 0).coef
    try:
        found = fastreg.fit(X * units, y, l1=l1, standardize=l1 > 0).coef * units
    except ValueError as error:
        assert not 1e-100 < unit < 1e100 and "escale" in str(error)
    else:
        np.testing.assert_allclose(found, want, rtol=0, atol=1e-9)


@pytest.mark.parametrize("balanced", [False, True])
def test_rounding_to_integers_hides_no_dependence(balanced):
    rng = np.random.default_rng(1)
    level = np.arange(4096) % 512 if balanced else rng.permutation(np.arange(4096) % 333)
    X = np.eye(level.max() + 1)[level]
    y = rng.normal(size=len(X))
    fit = fastreg.fit(X, y)
    assert fit.rank == X.shape[1] - 1
    np.testing.assert_allclose(fit.coef, exact(X, y), rtol=0, atol=1e-11)


@pytest.mark.parametrize("n", [1, 37, 1024, 2100])
def test_integer_products_are_within_their_bound(n):
    X = np.random.default_rng(n).standard_cauchy((n, 41))
    X[:, 0] = 1.0  # every value rounds the same way, and its sum of squares is the largest
    A = Operand(X, True, np.zeros(41), np.empty(0))
    sums = np.zeros((44, 44))
    integer_gram.integer_gram(A, A._replace(row_shift=np.empty(0)), np.empty(0), (0, n), sums)
    norms = np.linalg.norm(X, axis=0)
    errors = np.tril(sums[:41, :41] - X.T @ X) / np.outer(norms, norms)
    assert np.abs(errors).max() < 2.001 * integer_gram.ROUNDING
