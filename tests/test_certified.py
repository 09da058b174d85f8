"""NIST's certified answers, on the problems that need no download."""

import numpy as np
import pytest
from helpers import exact

import fastreg

LONGLEY_INTERCEPT = -3482258.63459582
LONGLEY = [  # each coefficient, and its standard error
    (15.0618722713733, 84.9149257747669),
    (-0.358191792925910e-1, 0.334910077722432e-1),
    (-2.02022980381683, 0.488399681651699),
    (-1.03322686717359, 0.214274163161675),
    (-0.511041056535807e-1, 0.226073200069370),
    (1829.15146461355, 455.478499142212),
]
POWERS = np.arange(21.0)[:, None] ** np.arange(1, 6)


@pytest.mark.parametrize("solver", ["auto", "qr", "svd"])
@pytest.mark.parametrize("base", [1, 10], ids=["Wampler1", "Wampler2"])
def test_wampler(base, solver):
    y = np.array([sum(x**k * base ** (5 - k) for k in range(6)) / base**5 for x in range(21)])
    fit = fastreg.fit(POWERS, y, solver=solver)
    np.testing.assert_allclose([fit.intercept, *fit.coef], float(base) ** -np.arange(6), 1e-12)


@pytest.mark.parametrize("noise", [1e3, 1e5, 1e7])
def test_wampler_with_large_residuals(noise):
    """As in NIST's Wampler3 to Wampler5, with the answer from exact arithmetic."""
    y = 1 + POWERS.sum(axis=1) + noise * (-1.0) ** np.arange(21)
    np.testing.assert_allclose(fastreg.fit(POWERS, y).coef, exact(POWERS, y), 1e-12)


def test_longley():
    data = pytest.importorskip("statsmodels.datasets.longley").load_pandas()
    coef, standard_error = np.transpose(LONGLEY)
    fit = fastreg.fit(data.exog, data.endog)
    np.testing.assert_allclose([fit.intercept, *fit.coef], [LONGLEY_INTERCEPT, *coef], 1e-13)
    summary = fastreg.summary(data.exog, data.endog)
    np.testing.assert_allclose(summary.se[1:], standard_error, 1e-11)
