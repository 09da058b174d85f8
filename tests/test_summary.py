"""The least-squares table against statsmodels and NIST."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from helpers import every_format, problem, shared
from numpy.testing import assert_allclose

import fastreg
from bench.races import nist


@every_format
@pytest.mark.parametrize("robust", [False, "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("intercept", [True, False])
def test_against_statsmodels(form, robust, intercept):
    X, y = problem(90, 7, density=0.8)
    weights = np.arange(90) % 4 * 1.5
    ours = fastreg.summary(
        form(X), y, weights=weights, robust=robust, intercept=intercept, level=0.9
    )
    kept, design = weights > 0, sm.add_constant(X) if intercept else X
    theirs = sm.WLS(y[kept], design[kept], weights[kept]).fit(
        cov_type=robust or "nonrobust", use_t=True
    )
    for got, want in [
        (ours.coef, theirs.params),
        (ours.se, theirs.bse),
        (ours.t, theirs.tvalues),
        (ours.p, theirs.pvalues),
        (ours.interval, theirs.conf_int(0.1)),
        (ours.covariance, theirs.cov_params()),
        (
            [ours.r2, ours.adjusted_r2, ours.dof],
            [theirs.rsquared, theirs.rsquared_adj, theirs.df_resid],
        ),
    ]:
        assert_allclose(got, want, 1e-8)


@pytest.mark.parametrize("name", nist.NAMES)
def test_certified_standard_errors(name):
    data = nist.read(shared("nist"), name)
    table = fastreg.summary(data.X, data.y, intercept=data.intercept)
    assert nist.digits(table.se, data.se) >= (6.5 if name == "Filip" else 10)


@pytest.mark.parametrize("robust", [False, True])
def test_flags_what_the_data_cannot_identify(robust):
    X, y = problem(60, 3)
    dummies = np.eye(3)[np.arange(60) % 3]
    table = fastreg.summary(np.column_stack([X, dummies]), y, robust=robust)
    assert list(table.identified) == [False, True, True, True, False, False, False]
    assert_allclose(
        table.se[1:4],
        fastreg.summary(np.column_stack([X, dummies[:, 1:]]), y, robust=robust).se[1:4],
    )
    assert np.isnan(table.p[4]) and "not identified" in repr(table)
    twins = fastreg.summary(np.column_stack([X, X[:, 0], np.zeros(60)]), y, robust=robust)
    assert list(twins.identified) == [True, False, True, True, False, False]


def test_names_stay_text():
    X, y = problem(30, 2)
    table = fastreg.summary(pd.DataFrame(X, columns=["<b>size</b>", "a & b"]), y)
    assert "<b>size</b>" in repr(table)
    assert "&lt;b&gt;size" in table._repr_html_() and "<b>" not in table._repr_html_()


def test_too_few_rows():
    with pytest.raises(ValueError, match="rows"):
        fastreg.summary(*problem(4, 3))
