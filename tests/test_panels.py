"""Clustered and Newey-West errors, absorbed effects, F tests and intervals, against statsmodels."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from helpers import FORMATS, exact, problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.stats.sandwich_covariance import cov_cluster_2groups

import fastreg
from fastreg._planning import costs
from fastreg._runtime import memory

N = 400
rng = np.random.default_rng(0)
firm = rng.permutation(np.r_[np.arange(40).repeat(2), rng.integers(0, 40, N - 80)])
year = rng.integers(0, 9, N)
product = rng.integers(0, 5, N)
state = firm // 4
X, y = problem(N, 3)
X[:, 0] += rng.normal(size=40)[firm]
y = y + rng.normal(size=40)[firm] + rng.normal(size=9)[year] + X[:, 1] * rng.normal(size=N)
WEIGHTS = rng.uniform(0.2, 3, N)
weighted_or_not = pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
every_format = pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)


def dummies(*factors):
    """Of full rank: the first factor keeps every level."""
    blocks = [codes[:, None] == np.unique(codes)[at > 0 :] for at, codes in enumerate(factors)]
    return np.hstack(blocks) * 1.0


def model(weights, *effects, X=X, y=y):
    design = np.column_stack([X, dummies(*effects)]) if effects else sm.add_constant(X)
    return sm.WLS(y, design, 1.0 if weights is None else weights)


@every_format
@weighted_or_not
def test_one_way_clusters(form, weights):
    table = fastreg.summary(form(X), y, weights=weights, cluster=firm)
    want = model(weights).fit(cov_type="cluster", cov_kwds={"groups": firm}, use_t=True)
    assert_allclose(table.covariance, want.cov_params(), rtol=1e-9)
    assert_allclose([table.p, *table.interval.T], [want.pvalues, *want.conf_int().T], rtol=1e-8)
    assert_allclose([table.f.statistic, table.f.p], [want.fvalue, want.f_pvalue], rtol=1e-8)
    assert (table.n_clusters, table.test_dof, table.dof) == (40, 39, N - 4)


@every_format
@weighted_or_not
def test_two_way_clusters(form, weights, monkeypatch):
    monkeypatch.setattr(costs, "CLUSTER_SUMS", 120)  # so that Dask takes several passes
    table = fastreg.summary(form(X), y, weights=weights, cluster=[firm, year])
    plain = cov_cluster_2groups(model(weights).fit(), firm, year, use_correction=False)[0]
    assert_allclose(table.covariance, plain * (N - 1) / (N - 4) * 9 / 8, rtol=1e-9)
    assert (table.n_clusters, table.test_dof) == ((40, 9), 8)


def test_labels_of_every_kind():
    want = fastreg.summary(X, y, cluster=[firm, year], absorb=[firm, year]).se
    frame = pd.DataFrame({"firm": [f"f{code}" for code in firm], "year": year + 0.5})
    dates = frame.assign(year=pd.to_datetime(year, unit="D"))
    wider = frame.astype({"firm": pd.CategoricalDtype(["unused", *frame.firm.unique()])})
    as_polars = pl.from_pandas(frame)
    declared = as_polars.cast({"firm": pl.Categorical})
    odd = frame.assign(firm=[f"é\0{code}" for code in firm], year=["x" * 9 * k + "!" for k in year])
    for labels in (
        frame,
        odd,
        dates,
        wider,
        as_polars,
        declared,
        as_polars.to_arrow(),
        frame.values,
    ):
        assert_allclose(fastreg.summary(X, y, cluster=labels, absorb=labels).se, want)


@every_format
@weighted_or_not
@pytest.mark.parametrize("lags", [0, 4, 230, N - 1])
def test_newey_west(form, weights, lags):
    table = fastreg.summary(form(X), y, weights=weights, lags=lags)
    settings = {"maxlags": lags, "use_correction": True}
    want = model(weights).fit(cov_type="HAC", cov_kwds=settings, use_t=True)
    assert_allclose(table.covariance, want.cov_params(), rtol=1e-8)
    assert_allclose([*table.p, table.f], [*want.pvalues, want.fvalue], rtol=1e-6)


@every_format
@weighted_or_not
@pytest.mark.parametrize("effects", [[firm], [year, firm], [year, firm, product]], ids="123")
def test_absorbing_equals_a_fit_on_dummies(form, weights, effects):
    table = fastreg.summary(form(X), y, weights=weights, absorb=effects)
    want = model(weights, *effects).fit()
    assert table.names == ("x0", "x1", "x2") and table.dof == want.df_resid
    assert_allclose([table.coef, table.se], [want.params[:3], want.bse[:3]], rtol=1e-11)
    assert_allclose([table.r2, table.adjusted_r2], [want.rsquared, want.rsquared_adj])
    without_X = model(weights, *effects, X=X[:, :0]).fit()
    assert table.within_r2 == pytest.approx(1 - want.ssr / without_X.ssr)
    assert table.f == pytest.approx(want.compare_f_test(without_X)[0])
    assert np.average(y - table.fit.predict(X), weights=weights) == pytest.approx(0, abs=1e-12)
    for robust in ["HC0", "HC1", "HC2", "HC3"][: 4 if len(effects) == 1 else 2]:
        table = fastreg.summary(form(X), y, weights=weights, absorb=effects, robust=robust)
        assert_allclose(table.se, model(weights, *effects).fit(cov_type=robust).bse[:3], rtol=1e-9)


@every_format
def test_within_data_too_large_to_hold(form, monkeypatch):
    data = np.column_stack([X, state * 0.1, np.tile(X, 3) ** np.arange(2, 11) / 1e3])
    options = {"absorb": [firm, year], "cluster": state, "weights": WEIGHTS}
    want = fastreg.summary(data, y, **options)
    monkeypatch.setattr(memory, "SCRATCH", 1000)
    monkeypatch.setattr(memory, "CHUNK_VALUES", 1000)
    assert_allclose(fastreg.summary(form(data), y, **options).se, want.se, rtol=1e-7)


@pytest.mark.parametrize(
    ("cluster", "nested"), [(firm, 39), (state, 39), (product, 0), ([firm, year], 39 + 8)]
)
def test_effects_nested_in_clusters_cost_no_freedom(cluster, nested):
    table = fastreg.summary(X, y, absorb=[firm, year], cluster=cluster)
    on_dummies = fastreg.summary(np.c_[X, dummies(firm, year)], y, intercept=False, cluster=cluster)
    assert_allclose(table.se**2 * (table.dof + nested), on_dummies.se[:3] ** 2 * table.dof)


def test_singletons_are_dropped_until_none_is_left():
    # The first new row is alone in its firm. Each of the next two is alone once it is gone.
    firms, years = np.r_[firm, 50, 51, 51], np.r_[year, 20, 20, 0]
    more_X, more_y = np.vstack([X, X[:3] * 9]), np.r_[y, 5, 6, 7]
    table = fastreg.summary(more_X, more_y, absorb=[firms, years], cluster=firms)
    assert (table.n, table.n_singletons, table.n_dropped, table.n_clusters) == (N, 3, 0, 40)
    assert_allclose(table.se, fastreg.summary(X, y, absorb=[firm, year], cluster=firm).se)
    more_X[-1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN or a missing value, first in row 402"):
        fastreg.summary(more_X, more_y, absorb=[firms, years])


def test_a_weight_of_zero_or_a_missing_label_drops_its_row():
    is_kept = (firm != 3) & (np.arange(N) % 7 > 0)
    want = fastreg.summary(X[is_kept], y[is_kept], absorb=year[is_kept], cluster=firm[is_kept])
    by_weight = fastreg.summary(X, y, weights=is_kept, absorb=year, cluster=firm)
    labels = pd.Series(firm.astype(str)).where(is_kept)
    by_label = fastreg.summary(X, y, absorb=year, cluster=labels, missing="drop")
    assert_allclose([by_weight.se, by_label.se], [want.se] * 2)
    assert (by_weight.n_clusters, by_label.n_dropped) == (39, np.sum(~is_kept))
    with pytest.raises(ValueError, match=r'cluster has a missing value.*missing="drop"'):
        fastreg.summary(X, y, cluster=labels)


@given(st.integers(0, 99), st.sampled_from([float, np.float32]), st.sampled_from([1, 1e-8, 1e8]))
def test_absorbed_columns_are_not_identified(seed, dtype, unit):
    rng = np.random.default_rng(seed)
    founded, prices = rng.normal(1950, 20, 40)[firm], rng.normal(2000, 3, 9)[year]
    # The first is absorbed by one effect and the second by both. The third is with the last.
    extra = np.column_stack([founded, prices - founded, X[:, 2] + founded / 1000]) * unit
    data = np.column_stack([extra, X]).astype(dtype)
    table = fastreg.summary(data, y, absorb=[firm, year], cluster=firm, weights=WEIGHTS)
    want = fastreg.summary(data[:, 3:], y, absorb=[firm, year], cluster=firm, weights=WEIGHTS)
    assert table.identified.tolist() == [False, False, False, True, True, False]
    assert_allclose(table.se[3:5], want.se[:2], rtol=1e-9 if dtype is float else 1e-5)
    assert table.dof == want.dof and repr(table).count("not identified") == 4


@pytest.mark.parametrize(("links", "third"), [(60, False), (700, False), (700, True)])
def test_barely_connected_effects(links, third):
    """Each worker moves once, to the next firm of a chain. The truth is known by construction."""
    rng = np.random.default_rng(links)
    worker = np.arange(links).repeat(4)
    employer = worker + np.tile([0, 0, 1, 1], links)
    effects = [worker, employer] + [rng.integers(0, 4, 2 * links).repeat(2)] * third
    within = rng.normal(size=(2 * links, 1, 3)) * np.array([[1], [-1]])  # sums to zero in each job
    within = within.reshape(-1, 3)
    data = within + sum(rng.normal(size=(links + 1, 3)).cumsum(axis=0)[codes] for codes in effects)
    table = fastreg.summary(data[:, :2], data[:, 2], absorb=effects, robust="HC0")
    want = sm.OLS(within[:, 2], within[:, :2]).fit(cov_type="HC0")
    assert_allclose([table.coef, table.se], [want.params, want.bse], rtol=1e-10)


def test_effects_that_dwarf_the_rest():
    whole = np.round(X * 64) + rng.integers(0, 9, (40, 3))[firm] * 2.0**28 + year[:, None] * 2.0**27
    table = fastreg.summary(whole, y, absorb=[firm, year], cluster=firm)
    want = fastreg.summary(np.round(X * 64), y, absorb=[firm, year], cluster=firm)
    assert_allclose([table.coef, table.se], [want.coef, want.se], rtol=1e-10)


def test_effects_beside_categories_or_alone():
    frame = pd.DataFrame(X).assign(year=pd.Categorical(year))
    table = fastreg.summary(frame, y, absorb=firm, lags=3)
    want = fastreg.summary(X, y, absorb=[firm, year], lags=3)
    assert len(table.names) == 3 + 8
    assert_allclose(table.se[:3], want.se)
    alone = fastreg.summary(X[:, :0], y, absorb=firm, cluster=year)
    assert alone.r2 == pytest.approx(model(None, firm, X=X[:, :0]).fit().rsquared)


@pytest.mark.parametrize("errors", [{}, {"robust": True}, {"cluster": firm}, {"lags": 2}])
def test_a_level_far_from_zero_changes_nothing(errors):
    near = np.round(X * 1024) / 1024
    far, want = (fastreg.summary(near + level, y, **errors) for level in (2.0**32, 0))
    assert_allclose([*far.se[1:], far.f], [*want.se[1:], want.f], rtol=1e-9)
    assert_allclose(far.predict(near[:9] + 2.0**32).se, want.predict(near[:9]).se, rtol=1e-5)
    assert far.f_test(["x0", "x2"]) == pytest.approx(want.f_test(["x0", "x2"]), 1e-9)


def test_ill_conditioned_columns():
    x = np.arange(N) / 512 + 3
    powers, orthogonal = x[:, None] ** np.arange(1, 6), np.polynomial.legendre.legvander(x - 3.4, 5)
    got, want = (fastreg.summary(A, y, cluster=firm) for A in (powers, orthogonal[:, 1:]))
    assert_allclose(got.coef[1:], exact(powers, y), rtol=1e-9)
    assert_allclose([got.t[-1], got.f], [want.t[-1], want.f], rtol=1e-6)
    assert got.f_test(got.names[1:]) == pytest.approx(want.f, 1e-6)
    assert_allclose(got.predict(powers).se, want.predict(orthogonal[:, 1:]).se, rtol=1e-6)


@every_format
@weighted_or_not
@pytest.mark.parametrize("intercept", [True, False])
def test_intervals_and_tests(form, weights, intercept):
    table = fastreg.summary(form(X), y, weights=weights, level=0.9, intercept=intercept)
    table = pickle.loads(pickle.dumps(table))
    design = sm.add_constant(X) if intercept else X
    want = sm.WLS(y, design, 1.0 if weights is None else weights).fit()
    frame = want.get_prediction(design, weights=weights).summary_frame(alpha=0.1)
    assert_allclose(table.predict(form(X), weights=weights).to_frame(), frame, rtol=1e-9)
    assert_allclose(table.predict(X[0]).interval, frame.iloc[0, 2:4])
    assert_allclose([table.f.statistic, table.f.p], [want.fvalue, want.f_pvalue], rtol=1e-9)
    R = np.random.default_rng(1).normal(size=(2, len(table.coef)))
    for got, theirs in [
        (table.f_test(R), want.f_test(R)),
        (table.f_test(np.vstack([R, R[0] + R[1]]), [1, 2, 3]), want.f_test((R, [1, 2]))),
        (table.f_test({"x0": 1, "x2": -1}), want.f_test("x1 = x3")),
        (table.f_test(["x1", "x2"]), want.f_test("x2 = 0, x3 = 0")),
    ]:
        assert_allclose([got.statistic, got.p], [theirs.fvalue, theirs.pvalue], rtol=1e-8)
    assert pickle.loads(pickle.dumps(table.f)).dof == (3, table.dof)


@pytest.mark.parametrize("errors", [{}, {"robust": "HC1"}, {"cluster": firm}])
def test_dependent_columns(errors):
    data = np.column_stack([X, X[:, 0] * 2, np.full(N, 7.0)])
    table, want = (fastreg.summary(A, y, **errors) for A in (data, X))
    assert table.f == pytest.approx(want.f) and table.f.dof == want.f.dof
    assert table.f_test({"x0": 1, "x3": 2}) == pytest.approx(want.t[1] ** 2)
    assert table.f_test("intercept") == pytest.approx(want.t[0] ** 2)
    with pytest.raises(ValueError, match=r"\['x0'\] are not identified"):
        table.f_test(["x0", "x1"])
    new = data[:3] + np.eye(5)[[1, 0, 4]]
    assert_allclose(table.predict(new).se, [want.predict(new[0, :3]).se, np.nan, np.nan])


@pytest.mark.parametrize("errors", [{}, {"cluster": firm}])
def test_the_overall_f_spares_a_constant_that_the_columns_span(errors):
    table = fastreg.summary(np.c_[X, dummies(product)], y, intercept=False, **errors)
    assert table.f == pytest.approx(
        fastreg.summary(np.c_[X, dummies(product)[:, 1:]], y, **errors).f
    )


def test_too_few_clusters_for_a_joint_test():
    table = fastreg.summary(X, y, cluster=firm % 3)
    assert np.isnan(table.f) and np.isnan(table.f.p) and "slopes" not in repr(table)
    assert table.f_test("x0").p == pytest.approx(2 * stats.t.sf(abs(table.t[1]), 2))


def test_the_table_says_what_was_done():
    frame = pd.DataFrame({"firm": np.r_[99, firm[1:]], "year": year})
    data = pd.DataFrame({"x": np.r_[X[:-2, 0], np.nan, np.nan], "kind": pd.Categorical(product)})
    table = fastreg.summary(data, y, absorb=frame, cluster=frame.firm, missing="drop")
    for text in (repr(table), table._repr_html_()):
        for words in [
            "clustered standard errors",
            "Dropped: 2 rows with a missing value, 1 singleton",
            "Absorbed effects: firm (40 levels), year (9 levels)",
            "Clusters: firm (40 clusters), so tests have 39 degrees of freedom",
            "Reference levels: kind[0]",
            f"within {table.within_r2:.4f}",
        ]:
            assert words in text
    assert "Newey-West standard errors with 4 lags" in repr(fastreg.summary(X, y, lags=4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cluster": firm, "lags": 2}, "cluster and lags contradict"),
        ({"cluster": firm, "robust": True}, "robust and cluster contradict"),
        ({"lags": 0, "robust": "HC1"}, "robust and lags contradict"),
        ({"cluster": np.zeros(N)}, "at least two clusters"),
        ({"cluster": [firm, np.zeros(N)]}, "at least two clusters"),
        ({"cluster": [firm, year, state]}, "one column of labels or two"),
        ({"cluster": firm[1:]}, "a label for each of the 400 rows"),
        ({"cluster": "firm"}, "as a column of a frame does"),
        ({"lags": N}, "fewer than the 400 rows"),
        ({"lags": -1}, "whole number"),
        ({"absorb": np.arange(N)}, "Each row is alone"),
        ({"absorb": [np.arange(N) // 2, (np.arange(N) + 1) // 2 % 200]}, "absorbed levels"),
        ({"absorb": [firm, year], "robust": True}, 'Use robust="HC1"'),
        ({"absorb": firm, "weights": np.zeros(N)}, "all zero"),
        ({"absorb": pd.Series(firm)[::-1], "weights": pd.Series(WEIGHTS)}, "index"),
    ],
)
def test_errors(options, message):
    with pytest.raises(ValueError, match=message):
        fastreg.summary(X, y, **options)


def test_errors_of_tests_and_predictions():
    table = fastreg.summary(X, y)
    for restrictions, value, message in [
        (["x9"], 0, "no coefficients with these names"),
        (np.eye(3), 0, "each of the table's 4 rows"),
        ([], 0, "Its shape"),
        (np.zeros(4), 0, "not all zeros"),
        (["x0", "x0"], [1, 2], "contradict"),
    ]:
        with pytest.raises(ValueError, match=message):
            table.f_test(restrictions, value)
    with pytest.raises(ValueError, match="Absorbed effects have no standard errors"):
        fastreg.summary(X, y, absorb=firm).predict(X)


def test_tens_of_thousands_of_levels():
    rng = np.random.default_rng(0)
    effects = [rng.integers(0, size, 40_000).repeat(2) for size in (9000, 5000, 7)]
    within = (rng.normal(size=(40_000, 1, 2)) * np.array([[1], [-1]])).reshape(-1, 2)
    data = within + sum(rng.normal(size=(9000, 2))[codes] for codes in effects)
    table = fastreg.summary(data[:, 0], data[:, 1], absorb=effects, robust="HC0")
    want = sm.OLS(within[:, 1], within[:, 0]).fit(cov_type="HC0")
    assert_allclose([table.coef, table.se], [want.params, want.bse], rtol=1e-10)


def test_the_index_of_any_column_of_labels_is_checked():
    with pytest.raises(ValueError, match="index"):
        fastreg.summary(X, pd.Series(y), absorb=[firm, pd.Series(year)[::-1]])


def test_a_variance_that_must_cancel_is_unknown():
    table = fastreg.summary(pd.Categorical(product), y, cluster=product)
    assert np.isnan([*table.se, table.f, *table.predict([0, 1]).se]).all()
    assert "no variance" in repr(table)
    alone = pd.Categorical(np.r_[9, product[1:]])
    for errors in ({"lags": 2}, {"cluster": firm}):
        table = fastreg.summary(alone, y, intercept=False, **errors)
        assert np.isnan(table.se).tolist() == [False] * 5 + [True]


def test_an_absorbed_float32_column_under_uneven_weights():
    rng = np.random.default_rng(110)
    effects = rng.integers(0, 6, (100, 2))
    data = np.c_[rng.normal(size=100), rng.normal(size=6)[effects].sum(axis=1)].astype("f")
    target = data[:, 0] + rng.normal(size=100)
    table = fastreg.summary(data, target, weights=np.exp(3 * rng.normal(size=100)), absorb=effects)
    assert table.identified.tolist() == [True, False]
