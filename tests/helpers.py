"""Problems, formats and independent answers that the tests share."""

import math
import tracemalloc
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

SHARED = Path(__file__).parents[2] / "shared" / "data"
PENALTIES = [{}, {"l2": 0.3}, {"l1": 0.2}, {"l1": 0.2, "l2": 0.3}]


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip("the public data sets are not beside the checkout")
    return SHARED / name


def problem(n, p, seed=0, density=1.0, noise=0.5):
    """Correlated columns with non-zero means, and a few true coefficients."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X[:, 1:] += 0.5 * X[:, :-1]
    X = (X + rng.uniform(-1, 1, p)) * (rng.random((n, p)) < density)
    truth = np.zeros(p)
    truth[:6] = [2, -1, 1.5, 0.5, -2, 1][:p]
    return X, X @ truth + 3 + noise * rng.standard_normal(n)


def as_dask(X, rows=23, sparse=False):
    import dask.array as da

    array = da.from_array(X, chunks=(rows, -1))
    return array.map_blocks(sp.csr_array, meta=sp.csr_array(X[:0])) if sparse else array


FORMATS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "csr": sp.csr_array,
    "csc": sp.csc_array,
    "dask": lambda X: as_dask(X, len(X) // 2 + 1),
    "dask-csr": lambda X: as_dask(X, len(X) // 2 + 1, sparse=True),
}
every_format = pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)


def exact(X, y, l2=0.0, weights=None):
    """Ridge coefficients, with an unpenalised intercept, in rational arithmetic."""
    to_fractions = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    w = to_fractions(np.ones(len(y)) if weights is None else weights)
    Z = to_fractions(np.column_stack([X, y]))
    Z = Z - (w @ Z) / w.sum()
    system = (Z.T * w @ Z)[:-1] / w.sum()
    p = len(system)
    system[range(p), range(p)] += Fraction(l2)
    for j in range(p):
        pivot_row = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot_row)
        system[j] = pivot_row
    return system[:, -1].astype(float)


def reference(X, y, l2=0.0, weights=None, intercept=True, penalty_weights=1.0):
    """Ridge or minimum-norm coefficients from LAPACK's SVD."""
    w = np.ones(len(y)) if weights is None else weights
    w = w / w.sum()
    X, y = (X - w @ X, y - w @ y) if intercept else (X, y)
    ridge = np.diag(np.sqrt(l2 * penalty_weights * np.ones(X.shape[1])))
    A, b = np.vstack([X * np.sqrt(w)[:, None], ridge]), np.r_[y * np.sqrt(w), np.zeros(len(ridge))]
    return np.linalg.lstsq(A, b, rcond=1e-12)[0]


def violation(
    X, y, fit, weights=None, penalty_weights=1.0, standardize=False, bounds=None, intercept=True
):
    """The largest breach of the optimality conditions, relative to l1 or else to the data."""
    X = X.toarray() if sp.issparse(X) else X
    w = np.ones(len(y)) if weights is None else weights
    w, coef = w / w.sum(), fit.coef
    sd = np.sqrt(w @ (X - w @ X) ** 2) if standardize else 1.0
    residual = y - X @ coef - fit.intercept
    slope = 2 * (w * residual) @ X - 2 * fit.l2 * penalty_weights * sd**2 * coef
    threshold = fit.l1 * penalty_weights * sd
    pull = np.where(
        coef == 0, slope - np.clip(slope, -threshold, threshold), slope - threshold * np.sign(coef)
    )
    low, high = bounds or (-np.inf, np.inf)
    assert np.all((low <= coef) & (coef <= high))
    pull[((coef == low) & (pull < 0)) | ((coef == high) & (pull > 0))] = 0
    return max(np.abs(pull).max(), abs(w @ residual) * intercept) / (
        fit.l1 or np.abs((w * y) @ X).max()
    )


def true_loss(fit, X, y, weights=None):
    """The loss of the fit's own coefficients. Each residual is summed with one rounding."""

    def halves(values):
        high = values * (2**27 + 1) - (values * (2**27 + 1) - values)
        return high, values - high

    products = [a * b for a in halves(X.astype(float)) for b in halves(fit.coef)]
    terms = np.column_stack([*products, np.full(len(y), fit.intercept), -y])
    return np.average(np.array([math.fsum(row) for row in terms.tolist()]) ** 2, weights=weights)


def peak_bytes(call):
    """The most memory that a call holds at once, after a first call has compiled its kernels."""
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def assert_near(got, want, tolerance):
    """The largest difference is within `tolerance` of the largest value."""
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())


def assert_is_own_fit(fits, at, X, y, weights=None, se=False, tolerance=1e-10, **options):
    """Row `at` of `fits` is what `fit` and `summary` give on these rows, less any with a gap."""
    import fastreg

    w = np.ones(len(y)) if weights is None else weights
    keep = ~np.isnan(X).any(axis=1) & ~np.isnan(y) & (w > 0)
    X, y, w = X[keep], y[keep], w[keep]
    want = fastreg.fit(X, y, weights=None if weights is None else w, **options)
    centred = options.get("intercept", True)
    Z, t = (X - X[-1], y - y[-1]) if centred else (X, y)
    Z, t = (Z - np.average(Z, 0, w), t - np.average(t, 0, w)) if centred else (Z, t)
    sd, y_sd = np.sqrt(np.average(Z * Z, 0, w)), np.sqrt(np.average(t * t, 0, w))
    size = max(np.abs(want.coef * sd).max(initial=0), y_sd)
    assert np.abs((fits.coef[at] - want.coef) * sd).max(initial=0) <= tolerance * size
    assert np.all(fits.coef[at][sd == 0] == want.coef[sd == 0])
    level = size * (1 + np.sum(np.abs(X[-1][sd > 0]) / sd[sd > 0])) + abs(want.intercept)
    assert abs(fits.intercept[at] - want.intercept) <= tolerance * level
    assert (
        abs(fits.loss[at] - want.loss)
        <= 10 * tolerance * want.loss + (1e-7 * size) ** 2 + (1e-15 * level) ** 2
    )
    if options.get("l1", 0) == options.get("l2", 0) == 0 and "bounds" not in options:
        assert fits.rank[at] == want.rank
    if se and len(y) > want.rank + centred:
        table = fastreg.summary(X, y, weights=w, robust=se is not True and se, **options)
        got = np.r_[fits.intercept_se[at], fits.se[at]][not centred :]
        np.testing.assert_allclose(
            got, table.se, 100 * tolerance, 1e-13 * level / sd[sd > 0].min(initial=1)
        )
    elif se:
        assert np.isnan(fits.se[at]).all()
