"""Vectors, empty matrices, unusual values, and data that live in files."""

from decimal import Decimal

import anndata
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import zarr
from helpers import as_dask, assert_near, every_format, exact, peak_bytes, problem
from numpy.testing import assert_allclose

import fastreg
from fastreg._runtime import memory

X, y = problem(40, 3)
FRAME = pd.DataFrame(X, columns=["area", "age", "floor"])


@pytest.mark.parametrize(
    "form", [np.array, list, pd.Series, pl.Series, pa.array, sp.coo_array, da.from_array]
)
def test_a_vector_is_one_column(form):
    x, want = form(X[:, 0].copy()), exact(X[:, :1], y)
    fit = fastreg.fit(x, y)
    assert fit.feature_names is None
    for coef in (fit.coef, fastreg.summary(x, y).coef[1:], fastreg.cv(x, y, l2=[0]).best.coef):
        assert_allclose(coef, want)
    assert_allclose(fit.predict(x), X[:, 0] * want + fit.intercept)
    assert fit.score(x, y) == pytest.approx(np.corrcoef(X[:, 0], y)[0, 1] ** 2)


def test_a_series_names_its_column():
    fit = fastreg.fit(FRAME.age, y)
    assert fit.feature_names == fastreg.fit(pl.Series("age", X[:, 1]), y).feature_names == ("age",)
    assert_allclose(fit.predict(FRAME), fit.predict(FRAME.age))
    assert fit.predict(FRAME.iloc[3]) == pytest.approx(fit.predict(FRAME)[3])
    with pytest.raises(ValueError, match="age"):
        fit.predict(FRAME.area)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, sp.csr_array, da.from_array])
def test_no_columns_fit_the_intercept(form):
    nothing, weights = form(X[:, :0]), np.arange(40.0)
    mean = np.average(y, weights=weights)
    for fit in (
        fastreg.fit(nothing, y, weights=weights),
        fastreg.fit(nothing, y, weights=weights, solver="gd", history=True, bounds=(1, 2), init=[]),
        fastreg.cv(nothing, y, weights=weights, penalty_weights=[]).best,
        fastreg.Moments().update(nothing, y, weights).fit(),
    ):
        assert fit.coef.shape == fit.support.shape == (0,) and "0 of 0" in repr(fit)
        assert_allclose(fit.predict(nothing), np.full(40, mean))
        assert_allclose([fit.loss, fit.objective], np.average((y - mean) ** 2, weights=weights))
        assert fit.score(nothing, y, weights) == pytest.approx(0, abs=1e-12)
    for robust in (False, "HC1"):
        table = fastreg.summary(nothing, y, robust=robust)
        assert_allclose([*table.coef, *table.se], [y.mean(), y.std(ddof=1) / 40**0.5])
    assert fastreg.fit(nothing, y, intercept=False).loss == pytest.approx(np.mean(y**2))
    assert fastreg.path(nothing, np.c_[y, y]).to_frame().shape == (200, 4)


def test_predicting_one_row_or_none():
    for model in (fastreg.fit(FRAME, y), fastreg.fit(FRAME, np.c_[y, -y]), fastreg.path(FRAME, y)):
        want = model.predict(X)
        labelled = FRAME.assign(note="text").iloc[5, ::-1]
        for row in (X[5], list(X[5]), pd.Series(X[5]), pl.Series(X[5]), labelled):
            assert np.shape(model.predict(row)) == want.shape[1:]
            assert_allclose(model.predict(row), want[5])
        for empty in (X[:0], FRAME[:0], pl.DataFrame(FRAME)[:0], sp.csr_array(X[:0]), []):
            assert model.predict(empty).shape == (0, *want.shape[1:])
    for wrong, message in [
        (X[:, 0], "one row"),
        (FRAME.age[:3], "one column"),
        (labelled[:2], "area"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(wrong)


def test_numbers_of_unusual_types():
    whole = np.rint(100 * X).astype(int)
    decimals = {f"c{j}": [Decimal(int(v)) / 100 for v in whole[:, j]] for j in range(3)}
    mixed = pd.DataFrame(decimals).astype({"c1": float}).astype(object)
    for frame in (mixed, mixed.to_numpy(), pl.DataFrame(decimals), pa.table(decimals)):
        assert_allclose(fastreg.fit(frame, pd.Series(y, dtype=object)).coef, exact(whole / 100, y))
    times = 1_700_000_000 * 10**9 + whole[:, 0] * 2**30
    table = pa.table({"time": times, "size": X[:, 1]})
    assert_allclose(fastreg.fit(table, y).coef, exact(np.c_[times, X[:, 1]], y), 1e-9)
    for target in (sp.csr_array(y[:, None]), sp.coo_array(y), dd.from_array(y)):
        assert_allclose(fastreg.fit(X, target).coef.ravel(), exact(X, y))
        assert_allclose(fastreg.fit(as_dask(X), target).coef.ravel(), exact(X, y))


@pytest.mark.parametrize("odd", ["1.5", None, pd.NA, 1j, np.timedelta64(1, "ns"), pd.Timestamp(0)])
def test_an_object_column_with_anything_but_numbers(odd):
    frame = FRAME.astype(object)
    frame.at[7, "age"] = odd
    with pytest.raises(ValueError, match="'age'"):
        fastreg.fit(frame, y)


@pytest.mark.parametrize("kind", ["coo", "csr", "csc"])
def test_true_and_true_make_true(kind):
    rng = np.random.default_rng(0)
    rows, columns = np.sort(rng.integers(40, size=200)), rng.integers(6, size=200)
    A = sp.csr_array((np.ones(200, bool), columns, np.searchsorted(rows, np.arange(41))), (40, 6))
    A = {"coo": sp.coo_array((A.data, (rows, columns))), "csr": A, "csc": A.tocsc()}[kind]
    fit = fastreg.fit(A, y)
    assert_allclose(fit.coef, exact(A.toarray(), y))
    assert_allclose(fit.predict(A), fit.predict(A.toarray()))


def test_a_sparse_frame_stays_sparse():
    rng = np.random.default_rng(0)
    frame = pd.get_dummies(pd.Series(rng.integers(300, size=20_000)), sparse=True)
    frame["size"], target = rng.normal(size=20_000), rng.normal(size=20_000)
    frame["mostly one"] = pd.arrays.SparseArray(1.0 + (target > 1), fill_value=1.0)
    want = fastreg.fit(frame.to_numpy(float), target, l2=0.1)
    assert_near(fastreg.fit(frame, target, l2=0.1).coef, want.coef, 1e-11)
    assert peak_bytes(lambda: fastreg.fit(frame, target, l2=0.1).predict(frame)) < 2 * frame.size
    frame["gaps"] = pd.arrays.SparseArray(np.where(target > 1, 1.0, np.nan))
    with pytest.raises(ValueError, match="'gaps'"):
        fastreg.fit(frame, target)


@every_format
def test_masks_are_seen_in_dask_arrays_and_lists(form):
    masked = da.ma.masked_greater(da.from_array(np.abs(y), 7), 5)
    for call in [
        lambda: fastreg.fit(form(X), masked),
        lambda: fastreg.summary(form(X), y, weights=masked),
        lambda: fastreg.cv(form(X), y, folds=masked.astype(int)),
        lambda: fastreg.fit(da.ma.masked_greater(as_dask(X), 1), y),
        lambda: fastreg.fit(list(np.ma.masked_greater(X, 1)), y),
    ]:
        with pytest.raises(ValueError, match="masked"):
            call()


class Endless:
    def __len__(self):
        return 10**9

    def __getitem__(self, at):
        raise AssertionError("it must be refused by its type, without a look inside")


@pytest.mark.parametrize(
    ("held", "message"),
    [
        (Endless(), "type Endless"),
        ([Endless()], "type Endless"),
        ({"area": X[:, 0]}, "type dict"),
        (iter(X), "type iterator"),
        (FRAME.groupby("age"), "DataFrameGroupBy"),
        (pl.LazyFrame(FRAME), r"\.collect\(\)"),
        (dd.from_pandas(FRAME), r"\.compute\(\)"),
        (FRAME.set_axis(list("aab"), axis=1), "repeated names"),
        (pa.table(list(X.T), list("aab")), "repeated names"),
        (pl.DataFrame({"when": np.arange(40)}).cast(pl.Date), "'when'"),
        (anndata.AnnData(shape=(40, 3)), r"\.X is None"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_array_is_refused(held, message):
    for call in (lambda: fastreg.fit(held, y), lambda: fastreg.fit(X, y).predict(held)):
        with pytest.raises(ValueError, match=message) as caught:
            call()
        assert caught.type is ValueError
    with pytest.raises(ValueError, match=r"\by\b"):
        fastreg.fit(X, held)


def stored(kind, values, folder):
    if kind == "zarr":
        return zarr.create_array(folder / "X.zarr", data=values, chunks=(len(values) // 50, 4))
    if kind == "h5py":
        return h5py.File(folder / "X.h5", "w").create_dataset("X", data=values)
    form = {"dense": np.asarray, "csr": sp.csr_matrix, "csc": sp.csc_matrix}[kind]
    names = pd.DataFrame(index=[f"gene{j}" for j in range(values.shape[1])])
    anndata.AnnData(form(values), var=names).write_h5ad(folder / "X.h5ad")
    return anndata.read_h5ad(folder / "X.h5ad", backed="r")


@pytest.mark.parametrize("kind", ["zarr", "h5py", "dense", "csr", "csc"])
def test_data_in_files_give_the_same_answers(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CHUNK_VALUES", 200)
    values, target = problem(100, 6, density=0.7)
    held = stored(kind, values, tmp_path)
    for call in [
        fastreg.fit,
        lambda X, y: fastreg.fit(X, y, solver="qr", weights=np.arange(100)),
        lambda X, y: fastreg.cv(X, y, n_penalties=5).path,
        lambda X, y: fastreg.Moments().update(X, y).fit(),
    ]:
        found, want = call(held, target), call(values, target)
        assert_near(found.coef, want.coef, 1e-11)
        assert_near(found.predict(held), want.predict(values), 1e-11)
    assert_allclose(*(fastreg.summary(A, target, robust=True).se for A in (held, values)))
    if isinstance(held, anndata.AnnData):
        some = fastreg.fit(held.to_memory()[:, ["gene4", "gene1"]], target)
        assert some.feature_names == ("gene4", "gene1")
        assert_allclose(some.predict(held), some.predict(values[:, [4, 1]]))


@pytest.mark.parametrize("kind", ["zarr", "h5py", "csr"])
def test_data_in_files_are_read_in_chunks(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CHUNK_VALUES", 50_000)
    values, target = problem(50_000, 40)
    values[31_415, 9] = np.nan
    with pytest.raises(ValueError, match=r"row 31415, column ('gene)?9"):
        fastreg.fit(stored(kind, values, tmp_path), target)
    values[31_415, 9] = 0
    (tmp_path / "clean").mkdir()
    held = stored(kind, values, tmp_path / "clean")
    assert peak_bytes(lambda: fastreg.fit(held, target).predict(held)) < values.nbytes / 3
