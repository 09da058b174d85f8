"""Labels of rows and columns are matched or refused, never silently ignored."""

import pickle

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from anndata import AnnData
from formulaic import model_matrix
from helpers import as_dask, exact, problem
from numpy.testing import assert_allclose, assert_array_equal

import fastreg
from fastreg import plot

NAMES = ("area", "age", "floor")
VALUES, TARGET = problem(40, 3)
X, y = pd.DataFrame(VALUES, columns=NAMES), pd.Series(TARGET, name="price")

TAKES_ROWS = {
    "fit": fastreg.fit,
    "lasso": lambda X, y: fastreg.fit(X, y, l1=0.1),
    "path": fastreg.path,
    "cv": fastreg.cv,
    "summary": fastreg.summary,
    "moments": lambda X, y: fastreg.Moments().update(X, y),
    "gradient": lambda X, y: fastreg.loss_and_gradient(X, y, np.ones(3)),
    "score": lambda X, y: fastreg.fit(VALUES, TARGET).score(X, y),
    "plot": lambda X, y: plot.predictions(fastreg.fit(VALUES, TARGET), X, y),
    "compare": fastreg.compare,
}


@pytest.mark.parametrize("call", TAKES_ROWS.values(), ids=TAKES_ROWS)
@pytest.mark.parametrize("wrap", [pd.DataFrame, nw.from_native, lambda X: model_matrix("0 + .", X)])
def test_a_frame_sorted_after_y_was_taken_is_refused(call, wrap):
    with pytest.raises(ValueError, match=r"index of X.*y\.to_numpy\(\).*y\.loc\[X\.index\]"):
        call(wrap(X.sort_values("area")), y)


def test_every_argument_with_rows_is_checked():
    backwards = pd.Series(np.arange(40) % 4 + 1)[::-1]
    for call, name in [
        (lambda: fastreg.fit(X, TARGET, weights=backwards), "weights"),
        (lambda: fastreg.fit(VALUES, y, weights=backwards), "weights"),
        (lambda: fastreg.cv(X, TARGET, folds=backwards), "folds"),
        (lambda: fastreg.fit(X.area, backwards.to_frame()), "y"),
    ]:
        with pytest.raises(ValueError, match=f"differs from that of {name}"):
            call()


def test_position_counts_only_where_one_side_has_lost_its_index():
    want = exact(VALUES, TARGET)
    for labels in [
        2 * np.arange(40),
        pd.date_range("2020", periods=40),
        [f"r{i}" for i in range(40)],
    ]:
        assert_allclose(fastreg.fit(X.set_axis(labels), y).coef, want)
        assert_allclose(fastreg.fit(X, y.set_axis(labels)).coef, want)
        assert_allclose(fastreg.fit(X.set_axis(labels), y.set_axis(labels)).coef, want)
        with pytest.raises(ValueError, match=r"\.loc.*to_numpy"):
            fastreg.fit(X.set_axis(labels), y.set_axis(labels)[::-1])
    pairs = pd.MultiIndex.from_product([range(8), list("abcde")])
    assert_allclose(fastreg.fit(X.set_axis(pairs), y).coef, want)


@pytest.mark.filterwarnings("ignore:Transforming to str index")
def test_the_rows_of_an_anndata_object_are_labelled_too():
    cells = AnnData(X, obs=y.to_frame())
    for target in (y, cells.obs["price"], y.set_axis(range(100, 140))):
        assert_allclose(fastreg.fit(cells, target).coef, exact(VALUES, TARGET))
    with pytest.raises(ValueError, match="index"):
        fastreg.fit(cells[::-1], y)


@pytest.mark.parametrize(
    "named",
    [
        {"penalty_weights": {"floor": 0, "area": 2}},
        {"penalty_weights": pd.Series({"floor": 0, "age": 1, "area": 2})},
        {"penalty_weights": pd.Series([2, 1, 0])},
        {"bounds": {"floor": (None, 0.5), "age": (-0.2, np.inf)}},
        {"bounds": pd.Series({"floor": (None, 0.5), "age": (-0.2, None)})},
        {"bounds": ({"age": -0.2}, pd.Series({"floor": 0.5, "area": np.inf, "age": np.inf}))},
    ],
)
def test_options_are_matched_by_name(named):
    plain = {
        "penalty_weights": [2, 1, 0],
        "bounds": ([-np.inf, -0.2, -np.inf], [np.inf, np.inf, 0.5]),
    }
    want = fastreg.fit(VALUES, TARGET, l1=0.5, **{key: plain[key] for key in named}).coef
    assert_allclose(fastreg.fit(X, y, l1=0.5, **named).coef, want)
    assert_allclose(fastreg.path(VALUES, y, l1=[0.5], feature_names=NAMES, **named).coef[0], want)
    assert_allclose(fastreg.cv(pl.DataFrame(X), y, l1=[0.5], **named).best.coef, want)
    assert_allclose(fastreg.Moments().update(X, y).fit(l1=0.5, **named).coef, want)


def test_a_start_and_a_point_are_matched_by_name():
    other = fastreg.fit(X[["floor", "area", "age"]], y)
    series, want = pd.Series(other.coef, other.feature_names), exact(VALUES, TARGET)
    for init in (other, series, series.to_dict()):
        assert_allclose(fastreg.fit(X, y, solver="gd", init=init, tol=0, max_iter=0).coef, want)
    assert fastreg.loss_and_gradient(X, y, series)[0] == pytest.approx(np.mean((X @ want - y) ** 2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_weights": {"aera": 0}}, "aera"),
        ({"penalty_weights": pd.Series({"area": 0, "age": 1})}, "no value.*floor"),
        ({"penalty_weights": pd.Series([0, 1, 1], ["area", "age", "age"])}, "repeated"),
        ({"bounds": {"aera": (0, 1)}}, "aera"),
        ({"bounds": {"area": 0, "age": 1}}, "pair"),
        ({"bounds": pd.Series({"area": 0, "age": 1})}, "pair"),
        ({"init": fastreg.Fit(np.ones(3), 0, 0, 0, feature_names=("a", "age", "floor"))}, "'a'"),
        ({"feature_names": ["a", "b", "c"]}, "differ"),
    ],
)
def test_names_that_do_not_match(options, message):
    with pytest.raises(ValueError, match=message):
        fastreg.fit(X, y, l1=0.1, **options)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array, as_dask])
def test_feature_names(form):
    held = form(VALUES)
    fit = fastreg.fit(held, y, feature_names=np.array(NAMES))
    assert fit.feature_names == fastreg.cv(held, y, feature_names=NAMES).best.feature_names == NAMES
    assert fastreg.summary(held, y, feature_names=NAMES).names[1:] == NAMES
    assert_allclose(fit.predict(X.iloc[:, ::-1]), fit.predict(VALUES))
    for names, message in [
        ("abc", "sequence"),
        ("ab", "sequence"),
        (["a"], "1 names"),
        (["a"] * 3, "repeated"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastreg.fit(held, y, feature_names=names)
    with pytest.raises(ValueError, match="no column names"):
        fastreg.fit(held, y, penalty_weights={"area": 0})


@pytest.mark.parametrize(
    "wrap",
    [
        lambda X: model_matrix("0 + .", X),
        nw.from_native,
        lambda X: nw.from_native(pl.DataFrame(X)),
        pa.table,
        pa.RecordBatch.from_pandas,
    ],
)
def test_any_frame_keeps_its_names(wrap):
    fit = fastreg.fit(wrap(X), y)
    assert fit.feature_names == fastreg.path(wrap(X), y).feature_names == NAMES
    assert_allclose(fit.predict(wrap(X.iloc[:, ::-1])), fit.predict(VALUES))


@pytest.mark.parametrize("options", [{}, {"l1": 0.1}])
def test_target_names(options):
    Y = pd.DataFrame({"price": y, "rent": X.age**2})
    fit, swapped = fastreg.fit(X, Y, **options), Y.iloc[:, ::-1]
    assert fit.target_names == fastreg.path(X, Y)[3].target_names == ("price", "rent")
    assert fastreg.fit(X, y).target_names is None
    assert_allclose(fit.score(X, swapped), fit.score(X, Y))
    start = fastreg.fit(X, swapped, solver="gd", init=fit, tol=0, max_iter=0)
    assert_allclose(start.coef[:, ::-1], fit.coef)
    moments = fastreg.Moments().update(X[:20], Y[:20]).update(X[20:], swapped[20:])
    streamed = pickle.loads(pickle.dumps(moments)).fit(**options)
    assert streamed.target_names == fit.target_names
    assert_allclose(streamed.coef, fit.coef, atol=1e-12)


def test_results_as_frames():
    fit, table = fastreg.fit(X, y), fastreg.summary(X, y)
    assert fit.to_frame()["coef"].to_dict() == pytest.approx(
        dict(zip(table.names, table.coef, strict=True))
    )
    assert table.to_frame().loc["age", "se"] == table.se[2]
    assert table.to_frame(backend="polars")["term"].to_list() == list(table.names)
    both = pd.DataFrame({"term": y, "minus": -y})
    assert fastreg.fit(X, both).to_frame("polars").columns == ["term_", "term", "minus"]
    path = fastreg.path(X.rename(columns={"age": "l1"}), both, n_penalties=4)
    for backend in ("pandas", "polars"):
        frame = path.to_frame(backend)
        assert list(frame.columns) == ["l1_", "l2", "target", "intercept", "area", "l1", "floor"]
        assert_array_equal(frame["l1"].to_numpy()[1::2], path.coef[:, 1, 1])
    with pytest.raises(ValueError, match="backend"):
        fit.to_frame("arrow")


@pytest.mark.parametrize("output", ["numpy", "sparse"])
def test_every_kind_of_model_matrix_keeps_its_names(output):
    fit = fastreg.fit(model_matrix("0 + area + age + floor", X, output=output), TARGET)
    assert fit.feature_names == NAMES
    assert_allclose(fit.coef, exact(VALUES, TARGET))


def test_a_dask_series_as_the_only_column():
    dd = pytest.importorskip("dask.dataframe")
    frame = dd.from_pandas(X.assign(price=y), npartitions=3)
    assert_allclose(fastreg.fit(frame["age"], frame["price"]).coef, exact(VALUES[:, 1:2], TARGET))


def test_a_column_named_nan_matches_itself():
    frame = pd.DataFrame(VALUES, columns=[1.0, np.nan, 3.0])
    fit = fastreg.fit(frame, y)
    assert_allclose(fit.predict(frame.copy()), fit.predict(VALUES))


def test_categories_are_not_read_as_numbers():
    codes = np.arange(40) % 3
    fit = fastreg.fit(pd.Categorical(codes), TARGET)
    means = [TARGET[codes == level].mean() for level in range(3)]
    assert_allclose(fit.predict(pd.Categorical([0, 1, 2])), means)


def test_a_fit_is_not_taken_for_its_coefficients():
    with pytest.raises((TypeError, ValueError), match="coef"):
        fastreg.loss_and_gradient(X, y, fastreg.fit(X, y))
