"""Data as users hold it give the answer of a clean array; bad input gets a clear error."""

import copy
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from helpers import as_dask, assert_near, every_format, problem
from numpy.testing import assert_allclose

import fastreg

ROUTES = [
    {},
    {"l1": 0.1},
    {"solver": "qr"},
    {"solver": "gd", "l2": 0.1},
    {"solver": "sgd", "l2": 0.1},
]


def whole_numbers(n=40, p=6):
    X, y = problem(n, p, density=0.7)
    return np.abs(np.round(3 * X)), np.round(y)


def scrambled(X):
    """CSR with every value split in two, out of order."""
    A = sp.csr_array(X[:, ::-1])
    return sp.csr_array(
        (A.data.repeat(2) / 2, X.shape[1] - 1 - A.indices.repeat(2), 2 * A.indptr), X.shape
    )


def wide_indices(X):
    A = sp.csc_array(X)
    A.indices, A.indptr = A.indices.astype(np.int64), A.indptr.astype(np.int64)
    for array in (A.data, A.indices, A.indptr):
        array.flags.writeable = False
    return A


HOLDERS = {
    **{
        dtype: lambda X, dtype=dtype: X.astype(dtype)
        for dtype in ["f2", "f4", "g", ">f8", "i8", "u1", "O"]
    },
    **{
        name: lambda X, name=name: sp.csr_matrix(X).asformat(name)
        for name in ["coo", "lil", "dok", "bsr", "dia"]
    },
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "every other row": lambda X: X.repeat(2, axis=0)[::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "slice of F": lambda X: np.asfortranarray(np.vstack([X, X]))[: len(X)],
    "unaligned": lambda X: np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(X.shape),
    "list": lambda X: X.tolist(),
    "masked": np.ma.array,
    "sparse integers": lambda X: sp.csr_array(X.astype(np.int8)),
    "scrambled": scrambled,
    "wide indices": wide_indices,
    "pandas": lambda X: pd.DataFrame(X).astype({0: "Int64", 1: "float32", 2: "int16"}),
    "polars": lambda X: pl.DataFrame(X).cast({"column_0": pl.Int32}),
    "dask blocks": lambda X: as_dask(X).rechunk((7, 4)),
}


@pytest.mark.parametrize("holder", HOLDERS.values(), ids=HOLDERS)
def test_any_holder_gives_the_same_answer_and_is_unchanged(holder):
    X, y = whole_numbers()
    held = holder(X)
    before = copy.deepcopy(held)
    for options in ROUTES:
        want = fastreg.fit(X, y, **options)
        assert_near(
            fastreg.fit(held, y.astype(">i4"), **options).coef,
            want.coef,
            1e-3 if "sgd" in options.values() else 1e-9,
        )
    assert_allclose(want.predict(held), X @ want.coef + want.intercept, atol=1e-12)
    parts = [name for name in ("data", "indices") if sp.issparse(held) and hasattr(held, name)]
    assert all(np.array_equal(getattr(held, name), getattr(before, name)) for name in parts)
    assert np.array_equal(held.toarray() if sp.issparse(held) else np.asarray(held), X)


def test_booleans_and_one_strided_column():
    X, y = problem(50, 4)
    assert_allclose(fastreg.fit(X > 0, y).coef, fastreg.fit((X > 0) * 1.0, y).coef)
    assert_allclose(
        fastreg.fit(X[:, 1:2], X[:, 0], l1=0.1).coef,
        fastreg.fit(X[:, [1]], X[:, 0].copy(), l1=0.1).coef,
    )


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_memory_map_is_never_copied_whole(dtype, order, tmp_path):
    X, y = problem(200_000, 50)
    np.save(tmp_path / "X.npy", X.astype(dtype, order=order))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for call in [fastreg.fit, fastreg.path, lambda X, y: fastreg.cv(X, y, l1=[0.1]).best]:
        want = call(np.array(mapped), y)
        call(mapped, y)
        tracemalloc.start()
        found = call(mapped, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert_near(found.coef, want.coef, 1e-10)
        assert found.passes == 1 and peak < 0.4 * X.nbytes


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames(frame):
    X, y = problem(30, 3)
    columns = dict(zip(["size", "age", "rooms"], X.T, strict=True))
    fit = fastreg.fit(frame(columns), frame({"y": y})["y"], l1=0.01)
    assert fit.feature_names == ("size", "age", "rooms") and "rooms" in repr(fit)
    other = frame({"note": ["a"] * 30, **dict(reversed(columns.items()))})
    assert_allclose(fit.predict(other), fit.predict(X))
    assert_allclose(fit.score(other, y), 1 - fit.loss / y.var())
    with pytest.raises(ValueError, match="rooms"):
        fit.predict(frame({"size": y, "age": y}))
    with pytest.raises(ValueError, match="'note'"):
        fastreg.fit(other, y)
    for missing in ([None, *range(29)], [True, None] * 15):
        with pytest.raises(ValueError, match="'gaps'"):
            fastreg.fit(frame({**columns, "gaps": missing}), y)


@every_format
@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("shape", [(30, 4), (8, 600)])
def test_values_that_are_not_finite(form, bad, shape):
    X, y = problem(*shape)
    spoiled_X, spoiled_y = X.copy(), y.copy()
    spoiled_X[2, 3] = spoiled_y[2] = bad
    plain = [
        {"solver": kind(step=1e-4), "tol": 0, "max_iter": 1}
        for kind in (fastreg.GradientDescent, fastreg.MiniBatch)
    ]
    what = "NaN" if np.isnan(bad) else "infinity"
    for A, b, message in [
        (spoiled_X, y, f"X contains {what}.*column 3"),
        (X, spoiled_y, f"y contains {what}"),
    ]:
        for options in [*ROUTES, *plain, {"weights": np.arange(len(y)) != 2}]:
            with pytest.raises(ValueError, match=message):
                fastreg.fit(form(A), b, **options)
        with pytest.raises(ValueError, match=message):
            fastreg.loss_and_gradient(form(A), b, np.zeros(shape[1]))
    with pytest.raises(ValueError, match=f"X contains {what}"):
        np.asarray(fastreg.fit(X, y, l1=1e3).predict(form(spoiled_X)))


X, y = problem(10, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"X": X[:, :, None]}, "X must have shape"),
        ({"X": X[:0], "y": y[:0]}, "X is empty"),
        ({"X": X * 1j}, "X .* complex"),
        ({"X": X.astype(str)}, "X .* text"),
        ({"X": X.astype(str).astype(object)}, "X .* text"),
        ({"X": [[1, None, 2]] * 10}, "X contains NaN"),
        ({"X": np.ma.masked_greater(X, 1)}, "X has masked"),
        ({"y": np.ma.masked_greater(y, 1)}, "y has masked"),
        ({"y": y[:9]}, "10 rows, but y has 9"),
        ({"y": y.astype("datetime64[s]")}, "y must hold real"),
        ({"y": X[:, :, None]}, "y must have shape"),
        ({"weights": -y}, "weights .* negative"),
        ({"weights": -np.ones(10)}, "weights .* negative"),
        ({"weights": y * np.nan}, "weights .* NaN"),
        ({"weights": np.zeros(10)}, "weights are all zero"),
        ({"weights": np.ones(3)}, "weights must have one value"),
        ({"l1": -1}, "l1 must be"),
        ({"l2": np.nan}, "l2 must be"),
        ({"l1": [1, 2]}, "fastreg.path"),
        ({"solver": "newton"}, "Unknown solver"),
        ({"penalty_weights": [1, 2]}, "penalty_weights"),
        ({"penalty_weights": [1, 2, -1]}, "penalty_weights"),
        ({"bounds": (1, 0)}, "bounds"),
        ({"init": [1, 2]}, "init"),
        ({"max_iter": -1}, "max_iter"),
        ({"history": "all"}, "history"),
        ({"intercept": "no"}, "intercept"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        fastreg.fit(**{"X": X, "y": y, **changes})


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csc_array, sp.bsr_array])
@pytest.mark.parametrize(
    ("part", "at", "value"),
    [("indices", 1, 99), ("indices", 1, -1), ("indptr", 1, 999), ("indptr", -1, 999)],
)
def test_malformed_sparse_matrices(kind, part, at, value):
    A = kind(X)
    getattr(A, part)[at] = value
    with pytest.raises(ValueError, match="malformed"):
        fastreg.fit(A, y)


def test_malformed_coordinates():
    A = sp.coo_array(X)
    A.coords[0][0] = 10**6
    with pytest.raises(ValueError, match="malformed"):
        fastreg.fit(A, y)


@every_format
@pytest.mark.parametrize("x_unit", [1e-200, 1e-100, 1e100, 1e200])
def test_extreme_units(form, x_unit):
    for options in ({}, {"l1": 0.1}):
        want = fastreg.fit(X, y, **options)
        penalty = {name: value * x_unit * 1e-50 for name, value in options.items()}
        found = fastreg.fit(form(X * x_unit), y * 1e-50, **penalty)
        assert_allclose(found.coef * x_unit, want.coef * 1e-50, 1e-9)
        assert_allclose(
            [found.intercept * 1e50, found.objective * 1e100],
            [want.intercept, want.objective],
            1e-9,
        )


def test_weights_whose_products_would_underflow():
    tiny = fastreg.fit(X * 1e-10, y, weights=np.full(10, 1e-300))
    assert_allclose(tiny.coef * 1e-10, fastreg.fit(X, y).coef, 1e-12)


def test_results_are_read_only_and_pickle():
    for fit in (
        fastreg.fit(X, y),
        fastreg.fit(X, y, solver="gd", history=True),
        fastreg.cv(X, y).best,
    ):
        for held in (fit, pickle.loads(pickle.dumps(fit))):
            assert np.array_equal(held.predict(X), fit.predict(X)) and repr(held) == repr(fit)
            with pytest.raises(ValueError, match="read-only"):
                held.coef[0] = 1
            with pytest.raises(AttributeError):
                held.intercept = 1


def test_sparse_and_very_wide_integer_columns_of_a_frame():
    X, y = problem(50, 3)
    X = np.rint(X)
    frames = (
        pd.DataFrame(X).astype(pd.SparseDtype(float, 0.0)),
        pl.DataFrame(X).cast(pl.Int128),
    )
    for frame in frames:
        assert_near(fastreg.fit(frame, y).coef, fastreg.fit(X, y).coef, 1e-12)


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32", pd.SparseDtype("float32", 0.0)])
@pytest.mark.parametrize("mixed", [False, True])
def test_the_rank_of_a_frame_allows_for_its_rounding(dtype, mixed):
    X, y = problem(50, 2)
    frame = pd.DataFrame(np.column_stack([X, X.sum(axis=1)]).astype(np.float32)).astype(dtype)
    if mixed:
        frame["count"] = np.arange(50)
    assert fastreg.fit(frame, y).rank == 2 + mixed
