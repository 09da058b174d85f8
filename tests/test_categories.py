"""A category column gives what its dense dummies give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from helpers import assert_near, peak_bytes, reference, violation
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import fastreg

SIZES = ["small", "medium", "large"]


def homes(n, towns=7, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(40, 200, n),
            "town": pd.Categorical([f"t{code:03}" for code in rng.integers(0, towns, n)]),
            "age": rng.integers(0, 80, n),
            "size": pd.Categorical(rng.choice(SIZES, n), ["none", *SIZES]),
        }
    )
    effects = rng.normal(0, 20, towns)[frame.town.cat.codes] + 9 * frame["size"].cat.codes
    return frame, (frame.area - frame.age + effects + rng.normal(0, 10, n)).to_numpy()


def dummies(frame):
    parts = {}
    for name, column in frame.items():
        if column.dtype != "category":
            parts[name] = column
            continue
        for level in column.cat.remove_unused_categories().cat.categories:
            parts[f"{name}[{level}]"] = column == level
    return pd.DataFrame(parts).astype(float)


def in_polars(frame):
    columns = {name: column.tolist() for name, column in frame.items()}
    kinds = {"town": pl.Categorical, "size": pl.Enum(["none", *SIZES])}
    return pl.DataFrame(columns, schema_overrides=kinds)


def in_arrow(frame):
    return pa.concat_tables(
        [pa.table(part.reset_index(drop=True)) for part in (frame[:9], frame[9:])]
    )


LIBRARIES = {"pandas": lambda frame: frame, "polars": in_polars, "arrow": in_arrow}
every_library = pytest.mark.parametrize("hold", LIBRARIES.values(), ids=LIBRARIES)
small_and_large = pytest.mark.parametrize("n", [200, 6000])


@every_library
@small_and_large
def test_names_levels_and_minimum_norm(hold, n):
    frame, y = homes(n)
    dense = dummies(frame)
    fit = fastreg.fit(hold(frame), y)
    assert fit.feature_names == tuple(dense) and fit.rank == 10
    assert fit.levels == {"town": tuple(frame.town.cat.categories), "size": tuple(SIZES)}
    assert_near(fit.coef, reference(dense.to_numpy(), y), 1e-10)
    assert_allclose(fit.predict(hold(frame)), dense @ fit.coef + fit.intercept)


@small_and_large
@pytest.mark.parametrize("solver", ["auto", "cholesky", "qr", "svd", "cg", "gd", "sgd", "cd"])
@pytest.mark.parametrize("intercept", [True, False])
def test_every_solver(n, solver, intercept):
    frame, y = homes(n)
    weights = np.arange(n) % 3
    options = {"l2": 0.5, "weights": weights, "intercept": intercept}
    fit = fastreg.fit(frame, y, solver=solver, **options)
    assert_near(fit.coef, reference(dummies(frame).to_numpy(), y, **options), 2e-3)
    assert fit.objective == pytest.approx(fastreg.fit(dummies(frame), y, **options).objective, 1e-7)


@pytest.mark.parametrize(("n", "towns"), [(200, 7), (6000, 7), (9000, 900), (300, 900)])
@pytest.mark.parametrize("standardize", [False, True])
def test_lasso_paths_and_ridge(n, towns, standardize):
    frame, y = homes(n, towns)
    dense = dummies(frame).to_numpy()
    path = fastreg.path(frame, y, n_penalties=8, standardize=standardize)
    one = fastreg.fit(frame, y, l1=path.l1[5], standardize=standardize)
    for fit in (path[3], path[-1], one):
        assert violation(dense, y, fit, standardize=standardize) < 1e-6
    ridges = fastreg.path(frame, y, l2=[1, 0.1, 0.01], standardize=standardize)
    assert violation(dense, y, ridges[-1], standardize=standardize) < 1e-8


@given(st.integers(0, 999), st.integers(1, 40), st.booleans(), st.sampled_from([0, 1e9]))
def test_any_mix_of_columns(seed, towns, weighted, level):
    frame, y = homes(4000, towns, seed)
    rng = np.random.default_rng(seed)
    frame["area"] += level
    frame["paved"] = pd.Categorical(rng.random(4000) > 0.002)
    frame["planet"] = pd.Categorical(["earth"] * 4000)
    frame = frame[
        ["town", *rng.permutation(["area", "age", "size", "paved", "planet"])[: seed % 6]]
    ]
    weights = rng.uniform(0.1, 1, 4000) if weighted else None
    dense = dummies(frame)
    for options in ({}, {"l2": 0.1}):
        fit, want = (
            fastreg.fit(X, np.c_[y, -y], weights=weights, **options) for X in (frame, dense)
        )
        assert_allclose(fit.coef, want.coef, rtol=1e-7, atol=1e-7)
        assert options or fit.rank == want.rank


def test_long_sums_do_not_hide_a_dependence():
    rng = np.random.default_rng(0)
    town = rng.integers(0, 4, 400_000)
    frame = pd.DataFrame(
        {"town": pd.Categorical(town), "tax": np.array([0.1, 0.7, 0.3, 1.1])[town]}
    )
    frame["county"] = pd.Categorical(town // 2)
    y = town + rng.normal(size=len(town))
    for weights in (None, np.full(len(y), 0.1)):
        fit = fastreg.fit(frame, y, weights=weights)
        assert fit.rank == 3
        assert_near(fit.coef, reference(dummies(frame).to_numpy(), y), 1e-9)


@every_library
@small_and_large
@pytest.mark.parametrize("robust", [False, "HC3"])
def test_summary_leaves_out_the_first_level(hold, n, robust):
    frame, y = homes(n)
    table = fastreg.summary(hold(frame), y, robust=robust)
    used = frame.assign(y=y, size=frame["size"].cat.remove_unused_categories())
    want = smf.ols("y ~ area + town + age + size", used).fit(cov_type=robust or "nonrobust")
    order = [name.replace("[", "[T.").replace("inter", "Inter") for name in table.names]
    assert_allclose([table.coef, table.se], [want.params[order], want.bse[order]], rtol=1e-9)
    assert "Reference levels: town[t000], size[small]" in repr(table)
    assert_allclose(table.predict(hold(frame)).se, want.get_prediction(used).se_mean, rtol=1e-9)
    by_name = want.wald_test_terms(scalar=True).table.loc["town"]
    assert table.f_test("town") * (6 if robust else 1) == pytest.approx(by_name.statistic)


def test_without_an_intercept_the_first_category_keeps_every_level():
    frame, y = homes(300)
    table = fastreg.summary(frame, y, intercept=False)
    assert "town[t000]" in table.names and "size[small]" not in table.names
    assert table.r2 == pytest.approx(fastreg.summary(frame, y).r2)


def test_robust_errors_of_many_dummies():
    frame, y = homes(5000, 900)
    weights = np.linspace(1, 2, 5000)
    dense = dummies(frame).drop(columns=[f"town[{frame.town.cat.categories[0]}]", "size[small]"])
    got, want = (fastreg.summary(X, y, weights=weights, robust=True) for X in (frame, dense))
    assert 0 < np.isnan(want.se).sum() < 100  # the towns with one home
    assert_allclose(got.se, want.se, rtol=1e-8)


@small_and_large
def test_cv_gives_zero_to_a_level_that_training_lacks(n):
    frame, y = homes(n)
    folds = frame.town.cat.codes.to_numpy() % 3
    for options in ({"l2": [1, 0.01]}, {"l1": [1, 0.1], "l2": 0.01}):
        got, want = (fastreg.cv(X, y, folds=folds, **options) for X in (frame, dummies(frame)))
        assert_allclose(got.fold_error, want.fold_error, rtol=1e-7)
        assert_allclose(got.predict(frame), want.best.predict(dummies(frame)), rtol=1e-7)
    got, want = (fastreg.cv(X, y, folds="loo", l2=[1, 0.1]) for X in (frame, dummies(frame)))
    assert_allclose(got.error, want.error)


def test_levels_are_matched_by_name():
    frame, y = homes(300)
    fit = pickle.loads(pickle.dumps(fastreg.fit(frame, y, l2=0.1)))
    want = fit.predict(frame)
    reordered = frame.assign(town=frame.town.cat.reorder_categories(fit.levels["town"][::-1]))
    as_text = frame.astype({"town": str, "size": "string"})
    for new in (reordered, as_text, pl.from_pandas(as_text), frame.iloc[:, ::-1].assign(more="x")):
        assert_allclose(fit.predict(new), want)
        assert fit.score(new, y) == pytest.approx(1 - fit.loss / y.var())
    assert_allclose([fit.predict(X) for X in (dummies(frame), dummies(frame).values)], [want] * 2)
    assert_allclose(fit.predict(in_polars(frame[5:7])), want[5:7])
    assert fit.predict(frame.iloc[3]) == pytest.approx(want[3])
    assert fit.predict(frame[:0]).shape == (0,)
    with pytest.raises(
        ValueError, match=r"'town' of X has levels .* not fitted on: \['Atlantis'\]"
    ):
        fit.predict(frame.assign(town="Atlantis"))
    with pytest.raises(ValueError, match=r"lacks columns.*'town'"):
        fit.predict(frame.drop(columns="town"))
    with pytest.raises(ValueError, match="'age' of X holds category"):
        fit.predict(frame.astype({"age": "category"}))


def test_a_series_of_categories_and_levels_that_are_numbers():
    years = pd.Series([2001, 1999, 2001, 2000, 1999], dtype="category", name="year")
    fit = fastreg.fit(years, [3.0, 1, 5, 2, 1])
    assert fit.feature_names == ("year[1999]", "year[2000]", "year[2001]")
    for new in (years, years.astype(float), years.astype(str), pl.Series("year", years.tolist())):
        assert_allclose(fit.predict(new), [4, 1, 4, 2, 1])
    assert fastreg.summary(years.rename(None), [3.0, 1, 5, 2, 1]).names[1] == "x0[2000]"


@every_library
def test_a_missing_level(hold):
    frame, y = homes(300)
    frame.loc[frame.town == "t000", "area"] = np.nan
    frame.loc[[1, 2], "size"] = None
    whole = frame.notna().all(axis=1).to_numpy()
    held = hold(frame) if hold is not in_polars else pl.from_pandas(frame)
    table = fastreg.summary(held, y, missing="drop")
    assert table.n_dropped == np.sum(~whole) and table.fit.levels["town"][0] == "t001"
    assert table.r2 == pytest.approx(fastreg.summary(frame[whole], y[whole]).r2)
    known = frame[frame.town != "t000"]
    assert (np.isnan(table.fit.predict(known, missing="drop")) == known["size"].isna()).all()
    for call in (lambda: fastreg.fit(held, y), lambda: table.fit.predict(known)):
        with pytest.raises(ValueError, match=r"'size' of X has a missing value.*missing=\"drop\""):
            call()


@small_and_large
def test_a_name_covers_all_levels(n):
    frame, y = homes(n)
    by_level = {name: 0 for name in dummies(frame) if name.startswith("town")} | {"town[t002]": 5}
    want = fastreg.fit(dummies(frame), y, l2=3, penalty_weights=by_level)
    series = pd.Series({"area": 1, "age": 1, "size": 1, "town": 0, "town[t002]": 5})
    for weights in ({"town[t002]": 5, "town": 0}, series):
        assert_allclose(
            fastreg.fit(frame, y, l2=3, penalty_weights=weights).coef, want.coef, atol=1e-12
        )
    bounded = fastreg.fit(frame, y, l2=0.1, bounds={"town": (0, 1)}).coef[1:8]
    assert (bounded.min(), bounded.max()) == (0, 1)


@pytest.mark.parametrize("hold", [lambda frame: frame, in_polars])
def test_moments_gain_levels_as_chunks_come(hold):
    frame, y = homes(300)
    order = np.lexsort([-frame["size"].cat.codes, -frame.town.cat.codes])
    chunks = [(hold(frame.iloc[rows]), y[rows]) for rows in np.array_split(order, 30)]
    in_turn = fastreg.Moments()
    for chunk in chunks:
        in_turn = pickle.loads(pickle.dumps(in_turn.update(*chunk)))
    want = fastreg.fit(frame, y, l2=0.1)
    for moments in (in_turn, sum(fastreg.Moments().update(*chunk) for chunk in chunks)):
        fit = moments.fit(l2=0.1)
        assert (fit.feature_names, fit.levels) == (want.feature_names, want.levels)
        assert_allclose(fit.predict(frame), want.predict(frame))
        assert_near(moments.fit().coef, fastreg.fit(frame, y).coef, 1e-8)


def test_beside_sparse_columns():
    frame, y = homes(500)
    frame["area"] *= frame.age < 8
    frame["age"] *= frame.age > 70
    sparse = frame.astype({name: pd.SparseDtype(float, 0.0) for name in ("area", "age")})
    assert_allclose(fastreg.fit(sparse, y, l2=1).coef, fastreg.fit(frame, y, l2=1).coef)


def test_text_and_clashing_names_are_errors():
    frame, y = homes(50)
    for text in (frame.astype({"town": str}), in_polars(frame).cast({"town": pl.String})):
        with pytest.raises(ValueError, match=r"'town' of X holds text.*astype\(\"category\"\)"):
            fastreg.fit(text, y)
    with pytest.raises(ValueError, match=r"repeated names: \['size\[small\]'\]"):
        fastreg.fit(frame.assign(**{"size[small]": 1.0}), y)
    with pytest.raises(ValueError, match="Only fit, path, cv, summary and Moments"):
        fastreg.rolling(frame, y, 10)


def test_levels_stay_text_in_html():
    frame = pd.DataFrame({"<b>": pd.Categorical(["<i>", "<u>"] * 5)})
    html = fastreg.summary(frame, np.arange(10.0), cluster=frame["<b>"].repeat(1))._repr_html_()
    assert not any(tag in html for tag in ("<b>", "<i>", "<u>"))


@pytest.mark.parametrize("options", [{}, {"l2": 0.01}, {"l1": 0.05}])
def test_no_dense_dummies(options):
    frame, y = homes(100_000, 999)
    assert peak_bytes(lambda: fastreg.fit(frame, y, **options)) < 8 * 100_000 * 999 / 10


def test_a_lone_column_of_labels():
    codes = np.arange(9) % 3
    y = 5.0 * codes + np.arange(9) // 3
    twice = pa.DictionaryArray.from_arrays(np.where(np.arange(9) == 3, 3, codes), [0, 1, 2, 0])
    in_pandas = pa.table({"c": twice}).to_pandas(types_mapper=pd.ArrowDtype)
    for X in (pd.Categorical(codes), twice, pa.chunked_array([twice]), in_pandas):
        fit = fastreg.fit(X, y)
        for labels in ([2, 0, 1], np.array([2, 0, 1]), pa.array([2, 0, 1])):
            assert_allclose(fit.predict(labels), [11, 1, 6])
        assert_allclose(fit.predict(np.eye(3)), [1, 6, 11])


def test_times_as_plain_labels():
    frame = pd.DataFrame({"day": pd.to_datetime([0, 1, 0, 1], unit="D"), "x": [0.0, 1, 2, 4]})
    fit = fastreg.fit(frame.astype({"day": "category"}), [1.0, 2, 3, 5])
    assert_allclose([fit.predict(frame), fit.predict(pl.from_pandas(frame))], [[1, 2, 3, 5]] * 2)


def test_a_start_with_other_levels_and_plots():
    frame, y = homes(300)
    want = fastreg.fit(frame[frame.town != "t003"], y[frame.town != "t003"], l1=0.1, l2=0.1)
    start = fastreg.summary(frame, y).fit
    fit = fastreg.fit(
        frame[frame.town != "t003"], y[frame.town != "t003"], l1=0.1, l2=0.1, init=start
    )
    assert_allclose(fit.coef, want.coef, atol=1e-9)
    frame.loc[0, "age"] = np.nan
    assert len(fastreg.plot.predictions(start, frame, y, column="area").lines[0].get_xdata()) == 299
    assert fastreg.plot.coefficients(start, {"area": 1, "town": 2}).lines[-1].get_ydata()[1] == 2
    with pytest.raises(ValueError, match="numeric column"):
        fastreg.plot.predictions(start, frame, y, column="town")
