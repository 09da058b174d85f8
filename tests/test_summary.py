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


@every_format
@pytest.mark.parametrize("robust", ["HC0", "HC1", "HC2", "HC3"])
def test_what_rests_on_a_row_of_leverage_one_has_no_robust_error(form, robust):
    X, y = problem(60, 3)
    alone = np.arange(60) == 7
    table = fastreg.summary(form(np.c_[X, alone]), y, robust=robust)
    assert table.identified.all() and np.isnan([table.se[4], table.p[4], *table.interval[4]]).all()
    assert "leverage one" in repr(table) and "leverage one" in table._repr_html_()
    want = fastreg.summary(X[~alone], y[~alone], robust=robust).se
    assert_allclose(table.se[:4], want * ((60 / 59) ** 0.5 if robust == "HC1" else 1))
    # As the reference level, that row carries the intercept and the other level too.
    reference = fastreg.summary(form(np.c_[X, ~alone]), y, robust=robust)
    assert list(np.isnan(reference.se)) == [True, False, False, False, True]
    assert np.isfinite(fastreg.summary(form(np.c_[X, alone]), y).se).all()


@every_format
@pytest.mark.parametrize("constant", [np.full(60, 2.5), np.eye(3)[np.arange(60) % 3]])
def test_r2_is_about_the_mean_if_the_columns_span_a_constant(form, constant):
    X, y = problem(60, 3)
    X, y, weights = np.c_[X, constant], y + 500, 1 + np.arange(60) % 4
    ours, theirs = (
        fastreg.summary(form(X), y, weights=weights, intercept=False),
        sm.WLS(y, X, weights).fit(),
    )
    assert_allclose([ours.r2, ours.adjusted_r2], [theirs.rsquared, theirs.rsquared_adj])
    assert not ours.uncentred and "uncentred" not in repr(ours)


def test_otherwise_the_table_says_uncentred():
    X, y = problem(60, 3)
    table = fastreg.summary(X + np.array([1e6, 0, 0]), y, intercept=False)
    assert table.uncentred and "uncentred" in repr(table)
    assert table.r2 == pytest.approx(1 - table.fit.loss / np.mean(y**2))


@pytest.mark.parametrize("robust", [False, True])
def test_a_constant_column_beside_the_intercept_takes_the_blame(robust):
    X, y = problem(60, 3)
    table, want = (fastreg.summary(A, y, robust=robust) for A in (np.c_[X, np.ones(60)], X))
    assert list(table.identified) == [True] * 4 + [False]
    assert_allclose([table.coef[:4], table.se[:4]], [want.coef, want.se])
