"""The one table of cases behind both the asv suite and the pytest-benchmark suite.

A case turns a problem into the call to time. Nothing of fastreg is touched until then, so a case
that an older commit cannot run fails alone.
"""

from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module

import numpy as np
import scipy.sparse as sp

import fastreg

from . import problems

TINY, SMALL, MEDIUM, LARGE, BROAD = (30, 3), (1000, 10), (20_000, 40), (200_000, 60), (6000, 500)
TALL, WIDE, SPARSE = (TINY, MEDIUM, LARGE), ((60, 400), (300, 8000)), ((300, 600), (5000, 20_000))
PANEL = (3000, 3), (300_000, 4)


@dataclass(frozen=True)
class Case:
    prepare: object  # (X, y) -> the call
    shapes: tuple = TALL
    data: str = "C"
    route: str = ""  # the name of a `Route` that a test sees it take at its first shape


def placed(X):
    """A copy that starts 16 bytes into a page, as large arrays do. Else speed varies by process."""
    buffer = np.empty(X.nbytes + 4096, np.uint8)
    start = (16 - buffer.ctypes.data) % 4096
    copy = buffer[start : start + X.nbytes].view(X.dtype).reshape(X.shape)
    copy[:] = X
    return copy


@cache
def problem(shape, data):
    if data in ("csr", "csc"):
        X, y = problems.sparse(*shape, density=0.01)
        return X.asformat(data), y
    if data == "one-hot":
        X, y = problems.one_hot(*shape, true=40)
        return X.tocsc(), y
    X, y = problems.dense(*shape, true=40)
    if data == "table":
        return problems.table(X, y)
    if data == "frame":
        return import_module("pandas").DataFrame(X), y
    if data == "dask":
        return import_module("dask.array").from_array(X, (len(X) // 8, -1)), y
    return placed(X.T).T if data == "F" else placed(X.astype("f") if data == "float32" else X), y


def call(name, **options):
    return lambda X, y: partial(getattr(fastreg, name), X, y, **options)


def numbers_of_table(name, **options):
    """An option that is a list names columns of labels."""

    def prepare(X, y):
        given = {key: X[value] if type(value) is list else value for key, value in options.items()}
        return call(name, missing="drop", **given)(X.select_dtypes("number"), y)

    return prepare


def with_categories(name, **options):
    kinds = {"firm": "category", "year": "category"}
    return lambda X, y: call(name, missing="drop", **options)(X.astype(kinds), y)


def family(function, name="binomial", **options):
    def prepare(X, y):
        signal = (y - y.mean()) / y.std()
        outcomes = (
            signal + np.sin(np.arange(len(y))) > 0
            if name == "binomial"
            else np.round(np.exp(signal))
        )
        return call(function, family=name, **options)(X, outcomes)

    return prepare


def baseline(name):
    return lambda X, y: partial(getattr(fastreg.baselines, name), X, y)


def fixed(solver, iterations, l1=0.01, **settings):
    return lambda X, y: partial(
        fastreg.fit,
        X,
        y,
        l1=l1,
        solver=getattr(fastreg, solver)(**settings),
        max_iter=iterations,
        tol=0,
    )


def estimator(name):
    return lambda X, y: partial(getattr(import_module("fastreg.estimators"), name)().fit, X, y)


def gradient(X, y):
    return partial(fastreg.loss_and_gradient, X, y, np.ones(X.shape[1]))


def ill_conditioned(X, y):
    return partial(fastreg.fit, np.column_stack([X, X[:, 0] + 1e-9 * y]), y)


def near_copy(name, **options):
    """With a column that is nearly the first again."""
    return lambda X, y: call(name, **options)(np.column_stack([X, X[:, 0] + 1e-6 * y[::-1]]), y)


def near_copies_of_rows(name, **options):
    """With a second half of the rows that is nearly the first again."""

    def prepare(X, y):
        half = len(X) // 2
        return call(name, **options)(np.vstack([X[:half], X[:half] + 1e-7 * X[half:]]), y)

    return prepare


def repeated_row(name, **options):
    return lambda X, y: call(name, **options)(X[np.r_[1, 1 : len(X)]], y)


def with_timestamp(name, **options):
    return lambda X, y: call(name, **options)(np.column_stack([1.7e9 + 3e7 * X[:, 0], X]), y)


def targets(X, y, count):
    return y[:, None] + X[:, np.arange(count) % X.shape[1]]


def penalty_for_each_target(X, y):
    return partial(fastreg.fit, X, targets(X, y, 50), l2=np.geomspace(1e-3, 1, 50))


def float32_targets(X, y):
    return partial(fastreg.fit, X, targets(X, y, 400).astype("f"), l2=0.1)


def dummies(name, **options):
    """On two factors, one of them with many levels."""

    def prepare(X, y):
        levels = [np.arange(len(y)) % 2003, np.random.default_rng(0).integers(200, size=len(y))]
        blocks = [sp.eye_array(level.max() + 1, format="csr")[level] for level in levels]
        return call(name, **options)(sp.hstack(blocks), y)

    return prepare


def unpenalised_twins(X, y):
    weights = np.concatenate([[0, 0], np.ones(X.shape[1] - 1)])
    return partial(fastreg.fit, np.column_stack([X[:, 0], X]), y, l1=0.1, penalty_weights=weights)


def common_factor(X, y):
    """An elastic net on columns so correlated that sweeps crawl."""
    return partial(fastreg.fit, X + 5 * y[:, None], y, l1=1e-3, l2=1.0)


def inherited_rounding(X, y):
    """Parts and their total as z-scores, dependent up to rounding that no longer shows."""
    X = np.column_stack([300 + X, (300 + X).sum(axis=1)])
    return partial(fastreg.fit, (X - X.mean(axis=0)) / X.std(axis=0), y)


def stacked(rows, twin=False, **options):
    def prepare(X, y):
        X = np.column_stack([X, X[:, 0]]) if twin else X
        stack = X.reshape(-1, rows, X.shape[1])
        return partial(fastreg.fit_many, stack, y.reshape(-1, rows), **options)

    return prepare


def firms(y):
    return np.random.default_rng(0).integers(len(y) // 100, size=len(y)).astype(str)


def by_firm(name, **options):
    return lambda X, y: call(name, groups=firms(y), **options)(X, y)


def rolling_series(X, y):
    return partial(fastreg.rolling, X, targets(X, y, 100), 60)


NAMED_ROUTES = {
    "qr": "QR",
    "svd": "SVD",
    "cg": "SMALL_CG",
    "gd": "SMALL_FISTA",
    "sgd": "SMALL_SVRG",
    "cd": "SMALL_CD",
}
VERY_SPARSE = ((2000, 20_000),)
PANELS = ((6000, 3), (300_000, 5), (60_000, 20))

CASES = {
    "numpy_inverse": Case(baseline("inverse")),
    "numpy_solve": Case(baseline("solve"), (TINY, SMALL, MEDIUM, LARGE, BROAD)),
    "numpy_qr": Case(baseline("qr"), (TINY, MEDIUM)),
    "least_squares": Case(call("fit"), (TINY, SMALL, MEDIUM, LARGE, BROAD), route="SMALL"),
    "least_squares_F": Case(call("fit"), data="F"),
    "least_squares_float32": Case(call("fit"), data="float32"),
    "least_squares_frame": Case(call("fit"), (SMALL, LARGE), "frame"),
    "least_squares_dask": Case(call("fit"), (SMALL, LARGE), "dask"),
    "weights": Case(lambda X, y: partial(fastreg.fit, X, y, weights=np.abs(y))),
    "correlated": Case(
        lambda X, y: partial(fastreg.fit, X + 30 * y[:, None], y), (SMALL,), route="SMALL_REFINED"
    ),
    "broad": Case(call("fit"), ((3000, 300),), route="CHOLESKY_FLOAT32"),
    "very_broad": Case(call("fit"), ((4000, 700),), route="CHOLESKY_INT16"),
    "wide_ridge": Case(call("fit", l2=0.1), (WIDE[0],), route="DUAL_CHOLESKY"),
    "large_wide_ridge": Case(call("fit", l2=0.1), (WIDE[1],), route="DUAL_CHOLESKY_FLOAT32"),
    "wide_repeated_row": Case(repeated_row("fit"), WIDE, route="REDUCED_CHOLESKY"),
    "wide_timestamp": Case(with_timestamp("cv", l2="auto", folds="loo"), (WIDE[0],)),
    "penalty_for_each_target": Case(penalty_for_each_target, (MEDIUM,)),
    "float32_targets": Case(float32_targets, (BROAD,), "float32"),
    "predict_targets": Case(lambda X, y: partial(float32_targets(X, y)().predict, X), (BROAD,)),
    "wide_qr": Case(call("fit", l2=0.1, solver="qr"), (WIDE[0],), route="REDUCED_QR"),
    "wide_svd": Case(call("fit", l2=0.1, solver="svd"), (WIDE[0],), route="REDUCED_SVD"),
    "many_targets": Case(
        lambda X, y: partial(fastreg.fit, X, y[:, None] + X[:, [0, 1] * 10]), (TINY, MEDIUM)
    ),
    "more_targets_than_columns": Case(
        lambda X, y: partial(fastreg.fit, X, y[:, None] + X[:, [0, 1] * 50]), (SMALL, MEDIUM)
    ),
    "ill_conditioned": Case(ill_conditioned, (TINY, MEDIUM)),
    "inherited_rounding": Case(inherited_rounding, (SMALL, MEDIUM)),
    "ridge": Case(call("fit", l2=0.1, standardize=True), (TINY, MEDIUM, *WIDE)),
    **{
        name: Case(call("fit", solver=name), (TINY, MEDIUM), route=route)
        for name, route in NAMED_ROUTES.items()
    },
    **{
        f"limited_{name}": Case(call("fit", solver=name, max_iter=5000), (SMALL,), route=route)
        for name, route in {"cg": "CG", "gd": "FISTA", "sgd": "SVRG", "cd": "FULL_GRAM"}.items()
    },
    "limited_ridge": Case(call("fit", l2=0.1, max_iter=1), (SMALL,), route="CHOLESKY"),
    "classical_summary": Case(call("summary"), (TINY, SMALL)),
    "gradient": Case(gradient),
    "gradient_F": Case(gradient, data="F"),
    "textbook_steps": Case(
        fixed("GradientDescent", 100_000, step=1e-3), (TINY,), route="FULL_BATCH"
    ),
    "ten_steps": Case(fixed("GradientDescent", 10, step=1e-3), (MEDIUM, BROAD)),
    "three_epochs": Case(fixed("MiniBatch", 3, step=1e-3), route="MINIBATCH"),
    "ten_sweeps": Case(
        fixed("CoordinateDescent", 10, working_set=False), (MEDIUM, BROAD), route="CYCLIC_CD"
    ),
    "lasso": Case(call("fit", l1=0.5), (TINY, MEDIUM, *WIDE)),
    "ill_conditioned_lasso": Case(near_copy("fit", l1=1e-9), (SMALL,), route="ACTIVE_SET_QR"),
    "unpenalised_twins": Case(unpenalised_twins, (BROAD, SMALL), route="SHARED_UNPENALISED"),
    "dense_support": Case(call("fit", l1=1e-3, l2=1.0), ((60, 2000),), route="ANDERSON_CD"),
    "common_factor": Case(common_factor, ((60, 2000),), route="SEMISMOOTH_NEWTON"),
    "non_negative": Case(call("fit", bounds=(0, np.inf)), (TINY, BROAD)),
    "lasso_path": Case(call("path"), (TINY, MEDIUM, *WIDE), route="SMALL_ACTIVE_SET"),
    "elastic_net_path": Case(call("path", l1_ratio=0.5), WIDE),
    "ridge_path": Case(call("path", l2="auto"), (MEDIUM, *WIDE), route="COLUMN_EIGEN"),
    "wide_ridge_path": Case(call("path", l2="auto"), ((100, 2000),), route="ROW_EIGEN"),
    "ill_conditioned_wide_path": Case(
        near_copies_of_rows("path", l2=np.geomspace(1, 1e-14, 15)),
        (WIDE[0],),
        route="REDUCED_EIGEN",
    ),
    "path_by_qr": Case(call("path", l2="auto", solver="qr"), (TINY,), route="ONE_BY_ONE"),
    "lasso_cv": Case(call("cv"), (SMALL, MEDIUM, WIDE[0])),
    "leave_one_out": Case(call("cv", l2="auto", folds="loo"), (SMALL, MEDIUM, WIDE[0])),
    "sparse_ridge": Case(call("fit", l2=1e-3), SPARSE, "csr"),
    "tall_sparse_ridge": Case(call("fit", l2=1e-3), ((8000, 4000),), "csr", "ACCURATE_CG"),
    "wide_sparse_ridge": Case(call("fit", l2=1e-3), ((3000, 8000),), "csr", "DUAL_CG"),
    "sparse_ridge_path": Case(call("path", l2="auto"), ((1500, 4000),), "csr", "SHIFTED_CG"),
    "sparse_path": Case(call("path", min_ratio=0.2), SPARSE, "csc"),
    "broad_lasso": Case(call("fit", l1=0.01), ((3000, 200), BROAD), route="ROUGH_GRAM"),
    "dummies": Case(dummies("fit"), ((20_000, 1),), route="ELIMINATION"),
    "dummies_path": Case(dummies("path", min_ratio=0.02), ((20_000, 1),), route="SPARSE_GRAM"),
    "dummies_ridge": Case(dummies("fit", l2=1e-3), ((20_000, 1),)),
    "wide_lasso": Case(call("fit", l1=0.5), ((100, 2000),), route="WORKING_SET"),
    "one_hot_path": Case(
        call("path", min_ratio=0.05),
        ((4000, 600), (100_000, 4000)),
        "one-hot",
        "COVARIANCE_WORKING_SET",
    ),
    "sparse_epochs": Case(fixed("MiniBatch", 3, step=1e-2), SPARSE, "csr"),
    "lazy_epochs": Case(
        fixed("MiniBatch", 3, step=1e-2, batch_size=1), VERY_SPARSE, "csr", "LAZY_MINIBATCH"
    ),
    "lazy_svrg": Case(fixed("MiniBatch", 3, batch_size=1), VERY_SPARSE, "csr", "LAZY_SVRG"),
    "shrinking_epochs": Case(
        fixed("MiniBatch", 3, l1=0, step=1e-2), VERY_SPARSE, "csr", "SHRINKING_MINIBATCH"
    ),
    "stacked": Case(stacked(60), PANELS, route="LANES"),
    "stacked_twins": Case(stacked(60, twin=True), PANELS[:2], route="LANES_PRECISE"),
    "stacked_lasso": Case(stacked(60, l1=0.1), PANELS[::2], route="LANES_ACTIVE_SET"),
    "stacked_wide": Case(stacked(30, l2=0.1), ((300, 200),), route="EACH_ALONE"),
    "by_group": Case(by_firm("fit_many", se=True), PANELS),
    "by_group_robust": Case(by_firm("fit_many", se="HC3"), PANELS[:2]),
    "rolling": Case(call("rolling", window=250), PANELS),
    "rolling_by_group": Case(by_firm("rolling", window=30), PANELS[:2]),
    "rolling_series": Case(rolling_series, ((2500, 1),)),
    "expanding": Case(call("rolling", window=None, half_life=500), PANELS[:2]),
    "moments": Case(lambda X, y: lambda: fastreg.Moments().update(X, y).fit()),
    "predict": Case(lambda X, y: partial(fastreg.fit(X, y).predict, X)),
    "summary": Case(call("summary", robust=True)),
    "logistic": Case(family("fit"), (SMALL, MEDIUM, LARGE), route="SMALL_NEWTON"),
    "logistic_broad": Case(family("fit"), ((2000, 80), BROAD), route="NEWTON_ON_GRAM"),
    "logistic_by_qr": Case(family("fit", solver="qr"), (SMALL, MEDIUM), route="NEWTON"),
    "logistic_wide": Case(family("fit", l2=0.01), WIDE, route="NEWTON_REDUCED"),
    "logistic_sparse": Case(
        family("fit", l2=0.01), ((2000, 2500), SPARSE[1]), "csr", "NEWTON_TRUNCATED"
    ),
    "logistic_path": Case(family("path"), WIDE, route="NEWTON_WORKING_SET"),
    "logistic_sparse_path": Case(family("path", min_ratio=0.1), ((900, 1500), SPARSE[1]), "csc"),
    "logistic_cv": Case(family("cv"), (SMALL, MEDIUM)),
    "poisson": Case(family("fit", "poisson", l2=0.01), (SMALL, MEDIUM, LARGE)),
    "small_frame": Case(call("fit"), (TINY, SMALL), "frame"),
    "dropped_rows": Case(numbers_of_table("fit"), PANEL, "table"),
    "clusters": Case(numbers_of_table("summary", cluster=["firm", "year"]), PANEL, "table"),
    "effects": Case(
        numbers_of_table("summary", absorb=["firm", "year"], cluster=["firm"]), PANEL, "table"
    ),
    "newey_west": Case(numbers_of_table("summary", lags=4), PANEL, "table"),
    "categories_ridge": Case(with_categories("fit", l2=1e-3), PANEL, "table"),
    "categories_lasso": Case(with_categories("fit", l1=1e-3), PANEL, "table"),
    **{
        name: Case(estimator(name), (SMALL, MEDIUM))
        for name in ("LinearRegression", "Ridge", "RidgeCV", "Lasso", "LassoCV")
    },
}


def label(shape):
    return "{}x{}".format(*shape)


def prepared(name, size):
    """The call for a case at a size, run once so that its kernels are loaded."""
    case = CASES[name]
    run = case.prepare(*problem(tuple(map(int, size.split("x"))), case.data))
    run()
    return run


PAIRS = [(name, label(shape)) for name, case in CASES.items() for shape in case.shapes]
