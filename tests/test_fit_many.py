"""Each of many fits equals `fit` on its rows, whatever the others hold."""

import datetime
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from helpers import assert_is_own_fit, assert_near, exact, problem, violation

import fastreg
from fastreg._planning.routes import Route

MODELS = [{}, {"l2": 0.3}, {"l1": 0.2}, {"l1": 0.1, "l2": 0.2}, {"bounds": (0, np.inf)}]


def stack(m, n, p, seed=0):
    X, y = problem(m * n, p, seed)
    return X.reshape(m, n, p), y.reshape(m, n)


def spoil(X, y, how, rng):
    """One problem with a trouble that real groups have."""
    if how == "constant":
        X[:, 1] = 0.1
    elif how == "twin":
        X[:, 2] = X[:, 0]
    elif how == "total":
        X[:, 3] = X[:, 0] + 1000 * X[:, 1]
    elif how == "dummies":
        X[:, :3] = np.eye(3)[rng.integers(3, size=len(y))]
    elif how == "near twin":
        X[:, 2] = X[:, 0] + 1e-5 * X[:, 2]
    elif how == "level":
        X += 1e8
        y += 1e8
    elif how == "outlier":
        X[3, 0] = y[5] = 1e12
    elif how == "units":
        X *= [1e-9, 1, 1e9, 1e3]
    elif how == "perfect":
        y[:] = X @ [1, 2, 3, 4]
    elif how == "flat y":
        y[:] = 0.3
    elif how == "lone row":
        X[:, 3] = np.arange(len(y)) == 2
    elif how == "tiny":
        X *= 1e-170


TROUBLES = ["none", "constant", "twin", "total", "dummies", "near twin", "level", "outlier"]
TROUBLES += ["units", "perfect", "flat y", "lone row"]


def troubled(n, seed):
    X, y = stack(len(TROUBLES), n, 4, seed)
    rng = np.random.default_rng(seed)
    for at, how in enumerate(TROUBLES):
        spoil(X[at], y[at], how, rng)
    return X, y, rng


@pytest.mark.parametrize("options", MODELS, ids=str)
@pytest.mark.parametrize(("n", "p"), [(7, 1), (30, 3), (300, 6), (129, 21)])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_stack_equals_its_fits(options, n, p, intercept):
    X, y = stack(11, n, p)
    fits = fastreg.fit_many(X, y, intercept=intercept, **options)
    assert Route.EACH_ALONE not in fits.route
    for at in range(11):
        assert_is_own_fit(fits, at, X[at], y[at], intercept=intercept, **options)
        assert fits.r2[at] == pytest.approx(fits[at].score(X[at], y[at]), abs=1e-10)


def test_against_answers_from_elsewhere():
    X, y, _ = troubled(40, 0)
    fits = fastreg.fit_many(X, y, se="HC1")
    for at in map(TROUBLES.index, ["none", "near twin", "level", "units"]):
        np.testing.assert_allclose(fits.coef[at], exact(X[at], y[at]), 1e-11)
    theirs = sm.OLS(y[0], sm.add_constant(X[0])).fit(cov_type="HC1")
    assert_near(np.r_[fits.intercept_se[0], fits.se[0]], theirs.bse, 1e-11)
    assert fits.r2[0] == pytest.approx(theirs.rsquared, 1e-12)
    assert violation(X[0], y[0], fastreg.fit_many(X, y, l1=0.3)[0]) < 1e-10


@pytest.mark.parametrize("se", [True, "HC0", "HC1", "HC2", "HC3"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("seed", "n"), [(0, 12), (1, 50), (2, 400)])
def test_troubled_problems_are_settled_in_the_kernels(se, weighted, seed, n):
    X, y, rng = troubled(n, seed)
    weights = rng.exponential(size=y.shape) * (rng.random(y.shape) < 0.95) if weighted else None
    fits = fastreg.fit_many(X, y, weights=weights, se=se)
    assert Route.EACH_ALONE not in fits.route
    for at, how in enumerate(TROUBLES):
        own = weights[at] if weighted else None
        # The errors of `summary` are only rounding after a perfect fit.
        assert_is_own_fit(fits, at, X[at], y[at], own, how not in ("perfect", "flat y") and se)


@pytest.mark.parametrize("options", MODELS[1:], ids=str)
def test_troubled_problems_with_penalties(options):
    X, y, _ = troubled(60, 3)
    fits = fastreg.fit_many(X, y, **options)
    for at in range(len(X)):
        want = fastreg.fit(X[at], y[at], **options)
        assert fits[at].objective == pytest.approx(want.objective, 1e-9, 1e-20)


@pytest.mark.parametrize("how", ["tiny", "doubtful", "float32", "light row"])
def test_what_the_kernels_cannot_prove_goes_to_fit(how):
    X, y = stack(3, 50, 4)
    weights = None
    spoil(X[1], y[1], how, None)
    if how == "doubtful":
        X[1, :, 2] = X[1, :, 0] + 1e-12 * X[1, :, 2]
    if how == "float32":
        X[1, :, 2] = X[1, :, 0] + X[1, :, 1]
        X = X.astype("f")
    if how == "light row":
        X[1, :, 2] = X[1, :, 0] + (np.arange(50) == 7)
        weights = np.where(np.arange(50) == 7, 1e-40, 1.0)
    with warnings.catch_warnings(action="ignore", category=fastreg.ConvergenceWarning):
        fits = fastreg.fit_many(X, y, weights=weights)
        want = fastreg.fit(X[1], y[1], weights=weights)
    assert Route.EACH_ALONE in fits.route
    assert_near(fits.coef[1], want.coef, 1e-10)
    assert (fits.rank[1], fits.converged[1]) == (want.rank, want.converged)


@pytest.mark.parametrize("options", [{"l2": 0.1}, {"l1": 0.3}, {"min_rows": 5}], ids=str)
@pytest.mark.parametrize("p", [25, 120])
def test_wide_problems(options, p):
    X, y = stack(3, 15, p)
    X[2, 1:] = X[1, 0, 0] = np.nan
    fits = fastreg.fit_many(X, y, missing="drop", **options)
    assert (fits.n.tolist(), fits.n_dropped) == ([15, 14, 1], 15)
    assert np.isnan(fits.loss[2]) == ("min_rows" in options)
    for at in range(2):
        assert_is_own_fit(
            fits, at, X[at], y[at], **{k: v for k, v in options.items() if k[0] == "l"}
        )


def test_a_bootstrap_broadcasts_the_rows():
    X, y = problem(60, 3)
    draws = np.random.default_rng(0).multinomial(60, np.ones(60) / 60, 20)
    fits = fastreg.fit_many(X, y, weights=draws)
    for at, counts in enumerate(draws):
        assert_near(fits.coef[at], exact(X.repeat(counts, 0), y.repeat(counts)), 1e-12)
    np.testing.assert_array_equal(fits.n, np.count_nonzero(draws, axis=1))
    assert_near(fits.predict(X), fits.coef @ X.T + fits.intercept[:, None], 1e-14)
    assert_near(fastreg.fit_many(X, [y, 2 * y]).coef[1], 2 * exact(X, y), 1e-12)


FORMS = {
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "list": np.ndarray.tolist,
    "frames": lambda X: [pd.DataFrame(x) for x in X],
    **{dtype: lambda X, dtype=dtype: X.astype(dtype) for dtype in ("f", "e", ">f8", "O")},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_any_dtype_or_layout(form):
    X, y = stack(5, 40, 3)
    X = np.round(4 * X)
    assert_near(fastreg.fit_many(form(X), y).coef, fastreg.fit_many(X, y).coef, 1e-13)


def test_no_columns_and_one_column():
    X, y = problem(30, 1)
    groups = np.arange(30) % 2
    means = fastreg.fit_many(X[:, :0], y, groups=groups, se=True)
    assert_near(means.intercept, [y[::2].mean(), y[1::2].mean()], 1e-14)
    assert means.intercept_se[0] == pytest.approx(y[::2].std(ddof=1) / 15**0.5)
    for form in (X[:, 0], sp.csr_array(X), pl.Series("x", X[:, 0])):
        assert_near(fastreg.fit_many(form, y, groups=groups).coef[0], exact(X[::2], y[::2]), 1e-13)


DAYS = np.datetime64("2020-01-01") + np.arange(40)
TEXT = np.array([f"firm {code:02}" for code in range(40)])
LABELS = {
    "int": lambda codes: codes - 5,
    "int8": lambda codes: codes.astype("i1"),
    "huge int": lambda codes: pl.Series(codes + 2**60),
    "float": lambda codes: codes / 3,
    "text": lambda codes: TEXT[codes],
    "bytes": lambda codes: TEXT.astype("S")[codes],
    "objects": lambda codes: TEXT.astype("O")[codes],
    "list": lambda codes: TEXT[codes].tolist(),
    "dates": lambda codes: DAYS[codes],
    "date objects": lambda codes: DAYS[codes].tolist(),
    "pandas": lambda codes: pd.Series(TEXT[codes]),
    "pandas index": lambda codes: pd.Index(TEXT[codes]),
    "category": lambda codes: pd.Categorical(TEXT[codes], [*TEXT[::-1], "unused"]),
    "zoned": lambda codes: pd.Series(DAYS[codes]).dt.tz_localize("Asia/Tokyo"),
    "polars": lambda codes: pl.Series(TEXT[codes]),
    "polars category": lambda codes: pl.Series(TEXT[codes], dtype=pl.Categorical),
    "polars dates": lambda codes: pl.Series(DAYS[codes]),
    "arrow": lambda codes: pa.chunked_array([TEXT[codes]]),
    "frame": lambda codes: pd.DataFrame({"a": TEXT[codes // 7], "b": DAYS[codes % 7]}),
    "polars frame": lambda codes: pl.DataFrame({"a": TEXT[codes // 7], "b": codes % 7}),
    "columns": lambda codes: [pd.Series(codes // 7), codes % 7],
    "matrix": lambda codes: np.column_stack(divmod(codes, 7)),
    "tuples": lambda codes: [divmod(code, 7) for code in codes.tolist()],
    "multi-index": lambda codes: pd.MultiIndex.from_arrays(divmod(codes, 7)),
}


@pytest.mark.parametrize("labelled", LABELS.values(), ids=LABELS)
def test_labels_of_any_kind_come_out_sorted(labelled):
    X, y = problem(900, 2)
    codes = np.random.default_rng(0).integers(40, size=900)
    fits = fastreg.fit_many(X, y, groups=labelled(codes))
    assert_near(fits.coef, fastreg.fit_many(X, y, groups=codes).coef, 0)
    assert_near(fits.coef[17], exact(X[codes == 17], y[codes == 17]), 1e-12)
    assert list(fits.labels) == sorted(fits.labels)
    want = (X * fits.coef[codes]).sum(axis=1) + fits.intercept[codes]
    assert_near(fits.predict(X[:50], labelled(codes[:50])), want[:50], 1e-14)
    assert len(fits.to_frame()) == len(fits.to_frame("polars")) == 40


@pytest.mark.parametrize("seed", range(6))
def test_a_ragged_panel_with_gaps(seed):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.arange(70).repeat(rng.geometric(0.1, 70)))
    X, y = problem(len(codes), 3, seed)
    X[:, 2] = X[:, 2] > 1  # often constant
    X[:, 1] = np.where(codes % 5, X[:, 1], 3 * X[:, 0])
    weights = rng.integers(0, 6, len(y)) * 1.0
    for array in (X, y, weights):
        array[rng.random(array.shape) < 0.03] = np.nan
    is_whole = ~np.isnan(X.sum(axis=1) + y + weights)
    fits = fastreg.fit_many(X, y, groups=codes, weights=weights, missing="drop", se=True)
    assert Route.EACH_ALONE not in fits.route
    assert fits.n_dropped == np.count_nonzero(~is_whole)
    np.testing.assert_array_equal(fits.n, np.bincount(codes, is_whole & (weights > 0)))
    for at in range(70):
        rows = codes == at
        if fits.n[at] < 4:
            assert np.isnan([*fits.coef[at], *fits.se[at], fits.loss[at], fits.r2[at]]).all()
        else:
            assert_is_own_fit(fits, at, X[rows], y[rows], weights[rows], True)


@pytest.mark.parametrize(
    "labels",
    [
        [1.0, np.nan, 2.0],
        ["a", None, "b"],
        np.array(["2020", "NaT", "2021"], "M8[D]"),
        pd.array(["a", None, "b"]),
        pl.Series(["a", None, "b"]),
        pl.Series([1, None, 2]),
        pd.DataFrame({"a": [1, 1, 2], "b": ["x", None, "x"]}),
    ],
)
def test_a_missing_label(labels):
    X, y = np.empty((3, 0)), [1.0, 5.0, 2.0]
    with pytest.raises(ValueError, match=r'groups has a missing value, first in row 1.*"drop"'):
        fastreg.fit_many(X, y, groups=labels)
    fits = fastreg.fit_many(X, y, groups=labels, missing="drop")
    assert (fits.intercept.tolist(), fits.n_dropped) == ([1, 2], 1)
    np.testing.assert_array_equal(fits.predict(X, labels), [1, np.nan, 2])


def test_the_result_as_a_table_and_a_pickle():
    X, y = problem(60, 2)
    frame = pd.DataFrame(X, columns=["n", "size"]).assign(firm=list("bac") * 20)
    fits = fastreg.fit_many(frame[["n", "size"]], y, groups=frame.firm, se=True)
    table = fits.to_frame()
    assert (table.index.name, list(table.index)) == ("firm", ["a", "b", "c"])
    errors = ["intercept_se", "n_se", "size_se"]
    assert list(table) == ["intercept", "n", "size", *errors, "loss", "r2", "n_", "rank"]
    np.testing.assert_array_equal(table[["n", "size"]], fits.coef)
    assert fits.to_frame("polars")["firm"].to_list() == ["a", "b", "c"]
    again = pickle.loads(pickle.dumps(fits))
    assert again.to_frame().equals(table)
    assert not (again.coef.flags.writeable or fits.n.flags.writeable)
    assert repr(again) == "Fits(3 groups, 2 coefficients each)"
    assert_near(fits.predict(frame, frame.firm)[1::3], fits[0].predict(frame[1::3]), 1e-14)
    with pytest.raises(ValueError, match=r"not fitted: \['z'\]"):
        fits.predict(frame[:2], ["a", "z"])
    with pytest.raises(ValueError, match="not fitted"):
        fits.predict(frame[:2], [1, 2])


def test_columns_of_labels_are_matched_by_name_and_all_kept():
    X, y = problem(48, 2)
    trips = pd.DataFrame({"origin": [*"AB"] * 24, "dest": [*"AABB"] * 12})
    fits = fastreg.fit_many(X, y, groups=trips)
    np.testing.assert_array_equal(
        fits.predict(X, trips[["dest", "origin"]]), fits.predict(X, trips)
    )
    assert fits.predict(X[1], ("B", "A")) == fits.predict(X, pl.from_pandas(trips).to_struct())[1]
    with pytest.raises(ValueError, match="lacks columns"):
        fits.predict(X, trips.rename(columns={"dest": "to"}))
    date = pd.Series(pd.date_range("2020-12-20", periods=48, tz="Asia/Tokyo"), name="date")
    monthly = fastreg.fit_many(X, y, groups=[date.dt.year, date.dt.month])
    assert monthly.to_frame().index.tolist() == [(2020, 12), (2021, 1), (2021, 2)]
    daily = fastreg.fit_many(X[:, :0], y, groups=date)
    assert_near(daily.predict(X[:, :0], pl.from_pandas(date)), y, 1e-15)


def test_a_dependence_far_from_zero_leaves_other_columns_identified():
    a, b, y = np.random.default_rng(0).normal(size=(3, 8))
    X = np.c_[a + 1e8, 2 * a, b]
    want = [np.nan, np.nan, fastreg.summary(X[:, 1:], y).se[2]]
    np.testing.assert_allclose(fastreg.fit_many(X, y, se=True).se[0], want, 1e-6)
    np.testing.assert_allclose(fastreg.summary(X, y).se[1:], want, 1e-6)


def _with(array, at, value):
    array = array.copy()
    array[at] = value
    return array


X3, Y2 = stack(4, 9, 2)
BAD = {
    'X contains NaN.*row 2, column 1 of problem 3.*missing="drop"': {
        "X": _with(X3, (3, 2, 1), np.nan)
    },
    "y contains infinity": {"y": _with(Y2, (1, 1), np.inf), "missing": "drop", "min_rows": 99},
    "weights contains a negative": {"weights": -np.ones(9)},
    "equal numbers of rows": {"X": [X3[0], X3[1, 1:]]},
    "agree on their number": {"y": Y2[:3]},
    r"y must have shape \(9,\)": {"y": Y2.T},
    "With groups": {"groups": np.arange(9)},
    "each of the 9 rows": {"X": X3[0], "y": Y2[0], "groups": [1, 2]},
    "as a column of a frame": {"X": X3[0], "y": Y2[0], "groups": "firm"},
    "cannot be sorted": {"X": X3[0], "y": Y2[0], "groups": [1, "1", datetime.date.max] * 3},
    "index of X differs": {
        "X": pd.DataFrame(X3[0]),
        "y": Y2[0],
        "groups": pd.Series(1, np.arange(9)[::-1]),
    },
    "least squares only": {"se": True, "l2": 1},
    "se, unless": {"se": "HC4"},
    "missing must be": {"missing": "omit"},
    "min_rows must be": {"min_rows": 2.5},
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input(message):
    with pytest.raises(ValueError, match=message):
        fastreg.fit_many(**{"X": X3, "y": Y2} | BAD[message])


def test_robust_errors_far_from_zero():
    X, y = (np.round(a * 1024) / 1024 for a in problem(50, 3))
    weights = np.linspace(1, 3, 50)
    want = fastreg.summary(X, y, weights=weights, robust=True).se[1:]
    assert_near(fastreg.summary(X + 1e9, y + 1e9, weights=weights, robust=True).se[1:], want, 1e-12)
    assert_near(fastreg.fit_many(X + 1e9, y + 1e9, weights=weights, se="HC3").se[0], want, 1e-12)


def test_an_oversized_result_is_refused_at_once():
    with pytest.raises(MemoryError, match="at a time"):
        fastreg.fit_many(X3[0], np.broadcast_to(Y2[0], (10**11, 9)))


def test_threads_share_the_fits_and_show_progress(capsys):
    X, y = stack(3001, 20, 3)
    X[::7, :, 2] = X[::7, :, 1]
    before = X.copy()
    with fastreg.thread_limit(1):
        alone = fastreg.fit_many(X, y)
    with fastreg.thread_limit(5):
        shared = fastreg.fit_many(X, y, progress=True)
    np.testing.assert_array_equal(shared.coef, alone.coef)
    np.testing.assert_array_equal(X, before)
    assert "rows" in capsys.readouterr().err
