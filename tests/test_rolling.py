"""Each rolling fit equals `fit` on its window, whatever came before it."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from helpers import assert_is_own_fit, assert_near, exact, problem
from statsmodels.regression.rolling import RollingOLS

import fastreg
from fastreg._planning.routes import Route


def window_of(at, window, groups=None, times=None):
    rows = np.arange(at + 1)
    rows = rows if groups is None else rows[groups[rows] == groups[at]]
    if window is None:
        return rows
    return rows[-window:] if times is None else rows[times[rows] > times[at] - window]


def check(
    X, y, window, where=None, groups=None, times=None, half_life=None, weights=None, **options
):
    """Roll, and compare some rows with `fit`. The rest of the options go to both."""
    se, tolerance = options.pop("se", False), options.pop("tolerance", 1e-10)
    given = {"groups": groups, "times": times, "half_life": half_life, "weights": weights}
    fits = fastreg.rolling(X, y, window, missing="drop", se=se, **given, **options)
    usable = ~np.isnan(X.sum(axis=1) + y) & (True if weights is None else weights > 0)
    is_penalised = options.get("l1") or options.get("l2")
    least = max(options.get("intercept", True) + (0 if is_penalised else X.shape[1]), 1)
    for at in np.linspace(0, len(y) - 1, 41).astype(int) if where is None else where:
        rows = window_of(at, window, groups, times)
        assert fits.n[at] == usable[rows].sum()
        if fits.n[at] < least or (window and times is None and len(rows) < window):
            assert np.isnan([*fits.coef[at], fits.intercept[at], fits.loss[at], fits.r2[at]]).all()
            continue
        own = None if weights is None else weights[rows]
        if half_life:
            age = np.maximum(np.flatnonzero(usable[rows])[-1] - np.arange(len(rows)), 0)
            own = 0.5 ** (age / half_life) * (1 if own is None else own)
        assert_is_own_fit(fits, at, X[rows], y[rows], own, se, tolerance, **options)
    return fits


@pytest.mark.parametrize("window", [5, 8, 61, 256, 300, 1100, None])
@pytest.mark.parametrize("p", [1, 3])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_window_equals_its_fit(window, p, intercept):
    X, y = problem(3000, p)
    fits = check(X, y, window, se=True, intercept=intercept)
    assert Route.EACH_ALONE not in fits.route


def test_every_row_against_statsmodels():
    X, y = problem(1500, 2)
    for window in (40, 700):
        fits = fastreg.rolling(X, y, window, se=True)
        theirs = RollingOLS(y, sm.add_constant(X), window).fit()
        np.testing.assert_allclose(np.c_[fits.intercept, fits.coef], theirs.params, 1e-9)
        np.testing.assert_allclose(np.c_[fits.intercept_se, fits.se], theirs.bse, 1e-9)
        np.testing.assert_allclose(fits.r2, theirs.rsquared, 1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_any_mix_of_options(seed):
    rng = np.random.default_rng(seed)
    n, p = rng.integers(50, 2500), rng.choice([1, 2, 5, 12])
    X, y = problem(n, p, seed)
    X += rng.choice([0, 1e4])
    X[rng.random(X.shape) < rng.choice([0, 0.02])] = np.nan
    y[rng.integers(n) :][: rng.choice([0, 30, 700])] = np.nan
    pick = lambda *choices: choices[rng.integers(len(choices))]  # noqa: E731
    half_life = pick(None, None, 7.5, 200)
    options = pick({}, {"se": half_life is None}, {"l2": 0.1}, {"l1": 0.1}, {"bounds": (-1, 1)})
    with warnings.catch_warnings(action="ignore", category=fastreg.ConvergenceWarning):
        check(
            X,
            y,
            pick(None, 30, 90, 600),
            groups=pick(None, rng.integers(3, size=n), np.arange(n) // 400),
            times=pick(None, None, np.cumsum(rng.poisson(rng.exponential(size=n) ** 2))),
            half_life=half_life,
            weights=pick(None, rng.integers(4, size=n) * 1.0),
            tolerance=1e-10 if "l1" not in options and "bounds" not in options else 1e-8,
            **options,
        )


@pytest.mark.parametrize("window", [20, 250, 900])
@pytest.mark.parametrize("spoilt", ["X", "y", "both"])
def test_an_outlier_leaves_no_trace(window, spoilt):
    X, y = problem(2600, 3)
    clean = fastreg.rolling(X + 1e8, y + 1e8, window)
    X, y = X + 1e8, y + 1e8
    X[1024, 1] += 1e12 * (spoilt != "y")
    y[1024] -= 1e12 * (spoilt != "X")
    fits = check(X, y, window, [1023, 1024, 1025, 1023 + window, 1024 + window, 2599])
    assert_near(fits.coef[1024 + window :], clean.coef[1024 + window :], 1e-12)
    np.testing.assert_array_equal(fits.coef[:1024], clean.coef[:1024])
    assert_near(fits.coef[-1], exact(X[-window:], y[-window:]), 1e-12)


@pytest.mark.parametrize("window", [30, 700])
def test_flat_and_dependent_stretches_stay_in_the_kernels(window):
    X, y = problem(4000, 4)
    X[500:1500, 0] = 0.1
    X[2000:3000, 2] = 2 * X[2000:3000, 1] - X[2000:3000, 3] + 7
    edges = [499 + window, 498 + window, 1499, 1500, 1999 + window, 2999, 3000]
    fits = check(X, y, window, edges, se=True)
    assert Route.EACH_ALONE not in fits.route
    assert fits.rank[edges].tolist() == [3, 4, 3, 4, 3, 3, 4]


@pytest.mark.parametrize("half_life", [None, 20])
def test_a_full_set_of_dummies_and_a_trend_stay_in_the_kernels(half_life):
    X, y = problem(3000, 1)
    day = np.arange(3000.0)
    X = np.c_[np.eye(3)[np.arange(3000) % 3], X, day, day**2]
    fits = check(X, y, None, half_life=half_life)
    assert Route.EACH_ALONE not in fits.route


@pytest.mark.parametrize("gap", [300, 20_000])
def test_a_long_gap_under_decay(gap):
    X, y = problem(gap + 600, 2)
    y[400 : 400 + gap] = np.nan
    with warnings.catch_warnings(action="ignore", category=fastreg.ConvergenceWarning):
        fits = fastreg.rolling(X, y, None, half_life=10, missing="drop")
    assert_near(fits.coef[400 : 400 + gap], np.tile(fits.coef[399], (gap, 1)), 1e-12)
    for at in (399, gap + 402, gap + 410, gap + 599):
        rows = np.flatnonzero(~np.isnan(y[: at + 1]))
        weights = 0.5 ** ((at - rows) / 10)
        assert_near(fits.coef[at], exact(X[rows], y[rows], weights=weights), 1e-10)


def test_an_outlier_and_a_level_fade_away():
    X, y = problem(3000, 2)
    X[:100] += 1e8
    X[0, 0] = y[50] = 1e12
    X[2000:, 1] = 3.3
    fits = fastreg.rolling(X, y, None, half_life=8)
    for at in (1500, 2300, 2999):
        rows = np.arange(at - 1499, at + 1)
        assert_near(fits.coef[at], exact(X[rows], y[rows], weights=0.5 ** ((at - rows) / 8)), 1e-10)


def test_fit_agrees_on_a_column_that_varies_only_in_faded_rows():
    X, y = problem(700, 2)
    X[100:, 0] = 0.25
    weights = 0.5 ** (np.arange(700)[::-1] / 5)
    want = exact(X, y, weights=weights)
    assert_near(fastreg.rolling(X, y, None, half_life=5).coef[-1], want, 1e-11)
    assert_near(fastreg.fit(X, y, weights=weights).coef, want, 1e-11)


def test_a_column_that_is_zero_for_a_thousand_half_lives():
    X, y = problem(2500, 2)
    X[100:, 1] = 0
    fits = fastreg.rolling(X, y, None, half_life=2)
    weights = 0.5 ** (np.arange(100)[::-1] / 2)
    for at in range(1800, 2500, 50):
        rows = slice(at - 99, at + 1)
        assert_near(fits.coef[at, :1], exact(X[rows, :1], y[rows], weights=weights), 1e-10)
    assert fits.coef[-1, 1] == 0


def test_no_window_sees_a_later_row_or_another_group():
    X, y = problem(3000, 2)
    groups = np.arange(3000) % 2
    for window in (50, None):
        fits = fastreg.rolling(X, y, window, groups=groups)
        spoilt = np.where((groups == 0) & (np.arange(3000) < 2001), y, 1e30)
        again = fastreg.rolling(X, spoilt, window, groups=groups)
        np.testing.assert_array_equal(again.coef[:2001:2], fits.coef[:2001:2])


@pytest.mark.parametrize("window", [30, None])
def test_each_series_has_its_own_gaps(window):
    X, y = problem(700, 2)
    Y = pd.DataFrame({"a": y, "b": np.where(np.arange(700) % 9, y**2, np.nan), "c": -y})
    fits = fastreg.rolling(X, Y, window, missing="drop", se=True)
    assert (fits.coef.shape, fits.n.shape, fits.target_names) == ((700, 2, 3), (700, 3), (*"abc",))
    assert fits.n_dropped.tolist() == [0, 78, 0]
    for at, name in enumerate(Y):
        alone = fastreg.rolling(X, Y[name], window, missing="drop", se=True)
        for field in ("coef", "intercept", "se", "intercept_se", "loss", "r2", "n", "rank"):
            got = getattr(fits, field)[..., at]
            np.testing.assert_allclose(got, getattr(alone, field), 1e-10, 1e-13)
    assert_near(fits.predict(X)[-1], fits[-1].predict(X[-1]), 1e-14)
    assert fits.to_frame().loc[699, "target"].tolist() == [*"abc"]
    assert pickle.loads(pickle.dumps(fits)).to_frame("polars").equals(fits.to_frame("polars"))


HOURS = np.cumsum(np.random.default_rng(0).choice([0, 1, 12, 24, 200], 400))
MOMENTS = np.datetime64("2021-03-01T00") + HOURS
TIMES = {
    "hours": (HOURS, 720),
    "a part of a tick": (HOURS, 719.5),
    "floats": (HOURS / 8, 90),
    "numpy": (MOMENTS, np.timedelta64(30, "D")),
    "nanoseconds": (MOMENTS.astype("M8[ns]"), "29D23h1min"),
    "objects": (MOMENTS.tolist(), datetime.timedelta(30)),
    "elapsed": (MOMENTS - MOMENTS[0], "720h"),
    "pandas": (pd.Series(MOMENTS), pd.Timedelta("30D")),
    "zoned": (pd.DatetimeIndex(MOMENTS, tz="UTC").tz_convert("Europe/Paris"), "30D"),
    "periods": (pd.Series(MOMENTS).dt.to_period("h"), pd.offsets.Day(30)),
    "polars": (pl.Series(MOMENTS.astype("M8[ms]")).dt.replace_time_zone("UTC"), "30d"),
}


@pytest.mark.parametrize(("times", "window"), TIMES.values(), ids=TIMES)
def test_windows_of_time(times, window):
    X, y = problem(400, 2)
    fits = fastreg.rolling(X, y, window, times=times)
    assert fits.n.tolist() == [len(window_of(at, 720, times=HOURS)) for at in range(400)]
    rows = window_of(399, 720, times=HOURS)
    assert_near(fits.coef[-1], exact(X[rows], y[rows]), 1e-12)


def test_an_index_of_dates_and_a_half_life_in_time():
    X, y = problem(400, 2)
    frame = pd.DataFrame(X, pd.DatetimeIndex(MOMENTS), ["a", "b"])
    fits = fastreg.rolling(frame, y, None, half_life="5D")
    assert_near(fits.coef[-1], exact(X, y, weights=0.5 ** ((HOURS[-1] - HOURS) / 120)), 1e-12)
    assert fits.to_frame().index.equals(frame.index)
    with pytest.raises(ValueError, match="index of fits differs"):
        fits.predict(frame[::-1])


def test_a_count_of_rows_with_a_half_life_in_time():
    X, y = problem(400, 2)
    fits = fastreg.rolling(X, y, 30, times=MOMENTS, half_life="5D")
    weights = 0.5 ** ((HOURS[-1] - HOURS[-30:]) / 120)
    assert_near(fits.coef[-1], exact(X[-30:], y[-30:], weights=weights), 1e-12)


@pytest.mark.parametrize("column", [lambda v: pd.array(v, "Int64"), pl.Series])
def test_large_integer_times_stay_exact_beside_a_gap(column):
    times = column([None, *range(17 * 10**17, 17 * 10**17 + 2000, 100)])
    fits = fastreg.rolling(*problem(21, 1), 500, times=times, missing="drop")
    assert fits.n.tolist() == [0, 1, 2, 3, 4] + [5] * 16


@pytest.mark.parametrize("year", [1700, 2020])
def test_a_window_of_centuries_in_nanoseconds(year):
    times = np.datetime64(f"{year}-01-01", "ns") + np.arange(9).astype("m8[D]")
    assert fastreg.rolling(*problem(9, 1), "213505D", times=times).n[-1] == 9


def test_short_lasso_windows_that_fit_almost_exactly():
    X, y = problem(300, 4)
    fits = check(30 * X, 30 * y, 3, range(2, 300, 11), l1=0.1, tolerance=1e-8)
    assert Route.EACH_ALONE not in fits.route


def test_min_rows_and_rows_with_no_group_or_time():
    X, y = problem(8, 1)
    assert np.isnan(fastreg.rolling(X, y, 9).coef).all()
    assert np.isnan(fastreg.rolling(X, y, 5, min_rows=3).loss).tolist() == [True] * 2 + [False] * 6
    groups, times = [*"aaa", None, *"aaaa"], [1, 2, 3, 4, 5, np.nan, 7, 8]
    fits = fastreg.rolling(X, y, 4, groups=groups, times=times, missing="drop")
    assert (fits.n.tolist(), fits.n_dropped) == ([1, 2, 3, 0, 3, 0, 2, 3], 2)
    assert np.isnan(fits.coef[[0, 3, 5]]).all()
    assert fits.to_frame("polars")["group"].to_list() == groups
    assert fits.to_frame()["group"].isna().sum() == 1


def test_no_row_has_a_group():
    X, y = problem(4, 1)
    assert np.isnan(fastreg.rolling(X, y, 2, groups=[None] * 4, missing="drop").coef).all()
    assert fastreg.rolling(X, y, 2, times=[np.nan] * 4, missing="drop").n_dropped == 4
    assert len(fastreg.fit_many(X, y, groups=[None] * 4, missing="drop").to_frame()) == 0


@pytest.mark.parametrize("window", [20, 150])
def test_many_columns(window):
    X, y = problem(160, 110)
    check(X, y, window, [5, 100, 159], l2=0.5)


X2, Y1 = problem(6, 2)
DATES = np.datetime64("2020-01-01") + np.arange(6)
BAD = {
    "decrease within a group, but they do at row 3": {"times": [1, 2, 3, 2, 5, 6]},
    "times has a missing value": {"times": [1, 2, None, 4, 5, 6]},
    "must be a duration": {"times": DATES},
    "must be a number": {"times": np.arange(6), "window": "3D"},
    "no fixed length": {"times": DATES, "window": "1M"},
    "but it is '3m'": {"times": DATES, "window": "3m"},
    "count their days": {"times": DATES, "window": np.timedelta64(1, "M")},
    "must be positive": {"times": DATES, "window": datetime.timedelta(0)},
    "needs the date of each row": {"window": "3D"},
    "holds text": {"times": DATES.astype(str), "window": "3D"},
    "whole number of at least 1": {"window": 0},
    "holds only 3 rows": {"min_rows": 4},
    "half_life must be positive": {"half_life": 0},
    "none with half_life": {"half_life": 2, "se": True},
    "only classical": {"se": "HC1"},
    'y contains NaN.*row 0.*missing="drop"': {"y": np.r_[np.nan, Y1[1:]]},
    "X contains infinity": {"X": X2 * np.inf, "missing": "drop"},
    "but y has 5": {"y": Y1[1:]},
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        fastreg.rolling(**{"X": X2, "y": Y1, "window": 3} | BAD[message])


def test_an_oversized_result_is_refused_at_once():
    with pytest.raises(MemoryError, match="at a time"):
        fastreg.rolling(X2, np.broadcast_to(Y1[:, None], (6, 10**11)), 3)


@pytest.mark.parametrize("window", [100, 2000, None])
def test_threads_agree(window):
    X, y = problem(30_011, 2)
    y[10_000:16_000] = np.nan
    with fastreg.thread_limit(1):
        alone = fastreg.rolling(X, y, window, missing="drop")
    with fastreg.thread_limit(7):
        shared = fastreg.rolling(X, y, window, missing="drop")
    np.testing.assert_allclose(shared.coef, alone.coef, 1e-10, 1e-11)
    assert Route.EACH_ALONE not in shared.route + alone.route
    assert shared.n_dropped == alone.n_dropped == 6000
