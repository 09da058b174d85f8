"""Estimators, summaries, start-up and odd inputs: python -m bench.races.ecosystem"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import fastreg
import fastreg.estimators

from .. import problems
from .common import Table, main, shape, side_by_side
from .descent import two_products


def estimators(options):
    warnings.filterwarnings("ignore", module="sklearn")
    for size in [(100, 8), (20_000, 50), (200_000, 100), (300, 3000)]:
        X, y = problems.dense(*size, true=20)
        with Table(f"Estimators at {shape(X)}") as table:
            for name in fastreg.estimators.__all__:
                settings = {"alpha": 0.05} if name in ("Lasso", "ElasticNet") else {}
                ours, theirs = (
                    getattr(module, name)(**settings)
                    for module in (fastreg.estimators, linear_model)
                )
                table.race(
                    name, X, partial(ours.fit, y=y), {"scikit-learn": partial(theirs.fit, y=y)}
                )


def summary(options):
    import statsmodels.api as sm

    X, y = problems.dense(1_000_000, 50)
    with Table(f"summary at {shape(X)}") as table:
        for robust in (False, "HC1"):

            def rival(X, kind=robust or "nonrobust"):
                return sm.OLS(y, sm.add_constant(X)).fit(cov_type=kind).bse

            table.race(
                robust or "classical",
                X,
                partial(fastreg.summary, y=y, robust=robust),
                {"statsmodels": rival},
            )


def start_up(options):
    def process(code, cache=None):
        data = (
            "import numpy as np; X = np.random.default_rng(0).random((100, 8)); y = X.sum(1) ** 2; "
        )
        with tempfile.TemporaryDirectory() as empty:
            environment = {**os.environ, **({"NUMBA_CACHE_DIR": empty} if cache == "empty" else {})}
            subprocess.run([sys.executable, "-c", data + code], check=True, env=environment)

    rivals = {
        "scikit-learn": ("from sklearn.linear_model import Lasso; Lasso(0.01).fit(X, y)", None)
    }
    if find_spec("skglm"):
        rivals["skglm"] = "from skglm import Lasso; Lasso(0.01).fit(X, y)", "empty"
    with Table("A whole process") as table:
        for name, (code, cache) in rivals.items():
            for job, l1 in (("least squares", 0), ("lasso", 0.02)):
                calls = [
                    partial(process, f"import fastreg; fastreg.fit(X, y, l1={l1})", cache),
                    partial(process, code),
                ]
                ours, theirs = np.min([side_by_side(calls) for _ in range(2)], axis=0)
                table.add(f"{job}, {'first time' if cache else 'compiled'}", name, theirs, [ours])


def corners(options):
    """Each rival is the quickest usual way to an answer with an intercept."""
    for size in [(57, 4), (7001, 33), (300_007, 71)]:
        X, y = problems.dense(*size)
        fit, model = fastreg.fit(X, y), linear_model.LinearRegression().fit(X, y)
        holders = {
            "float32": X.astype(np.float32),
            "integers": (10 * X).astype(np.int64),
            "every other column": X.repeat(2, axis=1)[:, ::2],
            "every other row": X.repeat(2, axis=0)[::2],
            "frame": pd.DataFrame(X),
        }

        def numpy(X, y=y):
            X = np.asarray(X, float)
            return fastreg.baselines.solve(X - X.mean(0), y - y.mean(0))

        with Table(f"Corners at {shape(X)}") as table:
            for name, held in holders.items():
                table.race(name, [held], partial(fastreg.fit, y=y), {"NumPy": numpy})
            Y = y[:, None] + X[:, :3]
            table.race(
                "three targets", X, partial(fastreg.fit, y=Y), {"NumPy": partial(numpy, y=Y)}
            )
            table.race("predict", X, fit.predict, {"scikit-learn": model.predict})
            table.race(
                "score", X, partial(fit.score, y=y), {"scikit-learn": partial(model.score, y=y)}
            )
            operands = {"y": y, "coef": fit.coef}
            table.race(
                "gradient",
                X,
                partial(fastreg.loss_and_gradient, **operands),
                {"NumPy": partial(two_products, **operands)},
            )
            with threadpool_limits(1):
                table.race("one thread", X, partial(fastreg.fit, y=y), {"NumPy": numpy})


def scaling(options):
    print(
        "\n### Time for ten times the rows\n\n"
        "| call | 100,000 × 40, ms | 1,000,000 × 40 |\n| --- | --: | --: |"
    )
    data = [problems.dense(n, 40) for n in (100_000, 1_000_000)]
    for name, call in {
        "fit": fastreg.fit,
        "qr": partial(fastreg.fit, solver="qr"),
        "sgd": partial(fastreg.fit, solver="sgd"),
        "path": fastreg.path,
        "cv": fastreg.cv,
        "leave-one-out": partial(fastreg.cv, l2="auto", folds="loo"),
        "summary": partial(fastreg.summary, robust=True),
    }.items():
        call(*data[0])
        small, large = side_by_side([partial(call, *pair) for pair in data])
        print(f"| {name} | {small * 1e3:.1f} | {large / small:.1f}× |")


if __name__ == "__main__":
    main(__doc__, estimators, summary, start_up, corners, scaling)
