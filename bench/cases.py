"""The one table of cases behind both the asv suite and the pytest-benchmark suite.

A case turns a problem into the call to time. Nothing of fastreg is touched until then, so a case
that an older commit cannot run fails alone.
"""

from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module

import numpy as np

import fastreg

from . import problems

TINY, SMALL, MEDIUM, LARGE, BROAD = (30, 3), (1000, 10), (20_000, 40), (200_000, 60), (6000, 500)
TALL, WIDE, SPARSE = (TINY, MEDIUM, LARGE), ((60, 400), (300, 8000)), ((300, 600), (5000, 20_000))


@dataclass(frozen=True)
class Case:
    prepare: object  # (X, y) -> the call
    shapes: tuple = TALL
    data: str = "C"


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
    if data == "frame":
        return import_module("pandas").DataFrame(X), y
    if data == "dask":
        return import_module("dask.array").from_array(X, (len(X) // 8, -1)), y
    return placed(X.T).T if data == "F" else placed(X.astype("f") if data == "float32" else X), y


def call(name, **options):
    return lambda X, y: partial(getattr(fastreg, name), X, y, **options)


def baseline(name):
    return lambda X, y: partial(getattr(fastreg.baselines, name), X, y)


def fixed(solver, iterations, **settings):
    return lambda X, y: partial(
        fastreg.fit,
        X,
        y,
        l1=0.01,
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


def inherited_rounding(X, y):
    """Parts and their total as z-scores, dependent up to rounding that no longer shows."""
    X = np.column_stack([300 + X, (300 + X).sum(axis=1)])
    return partial(fastreg.fit, (X - X.mean(axis=0)) / X.std(axis=0), y)


CASES = {
    "numpy_inverse": Case(baseline("inverse")),
    "numpy_solve": Case(baseline("solve"), (TINY, SMALL, MEDIUM, LARGE, BROAD)),
    "numpy_qr": Case(baseline("qr"), (TINY, MEDIUM)),
    "least_squares": Case(call("fit"), (TINY, SMALL, MEDIUM, LARGE, BROAD)),
    "least_squares_F": Case(call("fit"), data="F"),
    "least_squares_float32": Case(call("fit"), data="float32"),
    "least_squares_frame": Case(call("fit"), (SMALL, LARGE), "frame"),
    "least_squares_dask": Case(call("fit"), (SMALL, LARGE), "dask"),
    "weights": Case(lambda X, y: partial(fastreg.fit, X, y, weights=np.abs(y))),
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
        name: Case(call("fit", solver=name), (TINY, MEDIUM))
        for name in ("qr", "svd", "cg", "gd", "sgd", "cd")
    },
    "gradient": Case(gradient),
    "gradient_F": Case(gradient, data="F"),
    "textbook_steps": Case(fixed("GradientDescent", 100_000, step=1e-3), (TINY,)),
    "ten_steps": Case(fixed("GradientDescent", 10, step=1e-3), (MEDIUM, BROAD)),
    "three_epochs": Case(fixed("MiniBatch", 3, step=1e-3)),
    "ten_sweeps": Case(fixed("CoordinateDescent", 10, working_set=False), (MEDIUM, BROAD)),
    "lasso": Case(call("fit", l1=0.5), (TINY, MEDIUM, *WIDE)),
    "non_negative": Case(call("fit", bounds=(0, np.inf)), (TINY, BROAD)),
    "lasso_path": Case(call("path"), (TINY, MEDIUM, *WIDE)),
    "elastic_net_path": Case(call("path", l1_ratio=0.5), WIDE),
    "ridge_path": Case(call("path", l2="auto"), (MEDIUM, *WIDE)),
    "lasso_cv": Case(call("cv"), (SMALL, MEDIUM, WIDE[0])),
    "leave_one_out": Case(call("cv", l2="auto", folds="loo"), (SMALL, MEDIUM, WIDE[0])),
    "sparse_ridge": Case(call("fit", l2=1e-3), SPARSE, "csr"),
    "sparse_path": Case(call("path", min_ratio=0.2), SPARSE, "csc"),
    "one_hot_path": Case(call("path", min_ratio=0.05), ((4000, 600), (100_000, 4000)), "one-hot"),
    "sparse_epochs": Case(fixed("MiniBatch", 3, step=1e-2), SPARSE, "csr"),
    "moments": Case(lambda X, y: lambda: fastreg.Moments().update(X, y).fit()),
    "predict": Case(lambda X, y: partial(fastreg.fit(X, y).predict, X)),
    "summary": Case(call("summary", robust=True)),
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
