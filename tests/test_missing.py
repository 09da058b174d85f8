"""`missing="drop"` gives what the whole rows give, in every function and every format."""

import pickle

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from anndata import AnnData
from helpers import FORMATS, problem
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold, TimeSeriesSplit

import fastreg
from fastreg._runtime import memory

X, y = problem(90, 4)
weights = np.linspace(0.5, 2, 90)
X[[0, 7, 7, 50], [1, 0, 3, 2]] = y[[7, 89]] = weights[30] = np.nan
WHOLE = np.setdiff1d(np.arange(90), [0, 7, 30, 50, 89])
NAMES = list("abcd")


def masked(values):
    return np.ma.array(np.nan_to_num(values, nan=1e9), mask=np.isnan(values))


def with_objects(gap):
    return lambda values: np.where(np.isnan(values), gap, values.astype(object))


def in_arrow(values):
    return pa.table(
        {n: pa.array(c, from_pandas=True) for n, c in zip(NAMES, values.T, strict=True)}
    )


def mapped(values, folder):
    np.save(folder / "X.npy", values)
    return np.load(folder / "X.npy", mmap_mode="r")


def in_hdf5(values, folder):
    return h5py.File(folder / "X.h5", "w").create_dataset("X", data=values)


HOLDERS = FORMATS | {
    "coo": sp.coo_array,
    "masked": masked,
    "masked rows": lambda values: list(masked(values)),
    "masked dask": lambda values: da.from_array(masked(values), chunks=(20, -1), asarray=False),
    "dask of single rows": lambda values: da.from_array(values, chunks=((1, 6, 1, 82), -1)),
    "None": with_objects(None),
    "lists": lambda values: with_objects(None)(values).tolist(),
    "pandas": lambda values: pd.DataFrame(values, columns=NAMES),
    "pd.NA": lambda values: pd.DataFrame(with_objects(np.array(pd.NA))(values), columns=NAMES),
    "nullable": lambda values: pd.DataFrame(values, columns=NAMES).astype("Float64"),
    "sparse frame": lambda values: pd.DataFrame(values).astype(pd.SparseDtype(float, 0.0)),
    "polars": lambda values: pl.DataFrame(values, schema=NAMES, orient="row").fill_nan(None),
    "arrow": in_arrow,
    "anndata": lambda values: AnnData(sp.csr_matrix(values)),
}


def assert_drops(held, y=y, weights=weights):
    clean = X[WHOLE], globals()["y"][WHOLE]
    own = {"weights": globals()["weights"][WHOLE]}
    given = {"weights": weights, "missing": "drop"}
    for function, options in [(fastreg.fit, {}), (fastreg.fit, {"l1": 0.1}), (fastreg.path, {})]:
        got = function(held, y, **given, **options)
        assert got.n_dropped == 5 and "5 rows dropped" in repr(got)
        assert_allclose(got.coef, function(*clean, **own, **options).coef, atol=1e-8)
    table = fastreg.summary(held, y, robust=True, **given)
    assert (table.n, table.n_dropped) == (85, 5) and "5 rows with a missing value" in repr(table)
    assert_allclose(table.se, fastreg.summary(*clean, robust=True, **own).se)
    cv = fastreg.cv(held, y, n_penalties=5, **given)
    assert cv.n_dropped == cv.best.n_dropped == 5
    assert_allclose(cv.error, fastreg.cv(*clean, n_penalties=5, **own).error)
    assert_allclose(table.fit.score(held, y, **given), table.r2)
    assert_allclose(
        fastreg.loss_and_gradient(held, y, np.ones(4), **given)[1],
        fastreg.loss_and_gradient(*clean, np.ones(4), **own)[1],
    )
    assert_allclose(fastreg.Moments().update(held, y, **given).fit().coef, table.fit.coef)
    predicted = np.asarray(table.fit.predict(held, missing="drop"))
    assert_allclose(predicted, X @ table.fit.coef + table.fit.intercept)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_every_format_of_X(hold):
    assert_drops(hold(X))
    with pytest.raises(ValueError, match='missing="drop"'):
        fastreg.fit(hold(X), np.nan_to_num(y))


@pytest.mark.parametrize("hold", [mapped, in_hdf5])
def test_files_are_read_in_chunks(hold, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "CHUNK_VALUES", 28)
    assert_drops(hold(X, tmp_path))


@pytest.mark.parametrize(
    "hold",
    [
        masked,
        with_objects(None),
        lambda values: pd.Series(values, dtype="Float64"),
        lambda values: pl.Series(values).fill_nan(None),
        lambda values: pa.array(values, from_pandas=True),
        lambda values: da.from_array(values, chunks=17),
    ],
)
@pytest.mark.parametrize("form", ["C", "dask"])
def test_every_format_of_y_and_weights(hold, form):
    assert_drops(FORMATS[form](X), hold(y), hold(weights))
    for given in [{"y": hold(y)}, {"y": np.ones(90), "weights": hold(weights)}]:
        with pytest.raises(ValueError, match='missing="drop"'):
            fastreg.fit(FORMATS[form](np.nan_to_num(X)), **given)


def test_a_gap_in_any_target_drops_the_row():
    Y = np.column_stack([y, *(np.nan_to_num(y) * k for k in range(10))])
    rows = np.union1d(WHOLE, [30])
    for held in (Y, Y[:, :2], sp.csr_array(Y)):
        fit = fastreg.fit(X, held, missing="drop")
        assert_allclose(
            fit.coef, fastreg.fit(X[rows], Y[rows]).coef[:, : held.shape[1]], atol=1e-12
        )


@pytest.mark.parametrize("form", FORMATS.values(), ids=FORMATS)
def test_infinity_is_an_error_even_in_a_dropped_row(form):
    spoiled = X.copy()
    spoiled[50, 3] = -np.inf
    with pytest.raises(ValueError, match="X contains infinity, first in row 50, column 3"):
        fastreg.fit(form(spoiled), y, missing="drop")
    with pytest.raises(ValueError, match="y contains infinity, first in row 0"):
        fastreg.fit(form(X), np.r_[np.inf, y[1:]], missing="drop")
    with pytest.raises(ValueError, match="infinity"):
        np.asarray(fastreg.fit(X, y, missing="drop").predict(form(spoiled), missing="drop"))


def test_folds_of_every_kind():
    def error(folds, rows=slice(None)):
        options = {"weights": weights[rows], "l1": [1, 0.1], "missing": "drop"}
        return fastreg.cv(X[rows], y[rows], folds=folds, **options).fold_error

    for folds in ("loo", 3, KFold(3), TimeSeriesSplit(3)):
        assert_allclose(error(folds), error(folds, WHOLE))
    labels = np.arange(90) % 3
    assert_allclose(error(labels), error(labels[WHOLE], WHOLE))
    pairs = ((labels != k, np.flatnonzero(labels == k)) for k in range(3))
    assert_allclose(error(pairs), error(labels))
    text = pd.Series(list("xyz") * 30).where(np.arange(90) != 1)
    labelled = np.setdiff1d(WHOLE, [1])
    assert_allclose(error(text), error(labels[labelled], labelled))
    with pytest.raises(ValueError, match='missing="drop"'):
        fastreg.cv(X[WHOLE], y[WHOLE], folds=text.to_numpy()[WHOLE])


def test_moments_count_what_they_drop():
    moments = fastreg.Moments()
    for rows in (slice(1), slice(1, 7), slice(7, 8), slice(8, 90)):
        moments.update(X[rows], y[rows], weights[rows], missing="drop")
    moments = pickle.loads(pickle.dumps(moments))
    assert (moments.n, moments.n_dropped, (moments + moments).fit().n_dropped) == (85, 5, 10)


def test_bad_requests():
    with pytest.raises(ValueError, match="Each of the 90 rows has a missing value"):
        fastreg.fit(X, np.full(90, np.nan), missing="drop")
    for function in (fastreg.fit, fastreg.path, fastreg.cv, fastreg.summary):
        with pytest.raises(ValueError, match='missing must be "raise" or "drop"'):
            function(X[WHOLE], y[WHOLE], missing="ignore")


def test_the_data_are_not_changed():
    before = X.copy(), y.copy()
    assert fastreg.fit(X[WHOLE], y[WHOLE], missing="drop").n_dropped == 0
    fastreg.summary(X, y, absorb=np.arange(90) % 5, missing="drop")
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])
