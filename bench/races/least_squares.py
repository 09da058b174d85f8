"""Direct solves against NumPy, SciPy and scikit-learn: python -m bench.races.least_squares"""

from functools import partial

import numpy as np
import scipy.linalg
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import fastreg
from fastreg import baselines

from .. import problems
from .common import Table, close_to, main, shape

SHAPES = [
    (30, 3),
    (1000, 10),
    (10_000, 30),
    (1_000_000, 10),
    (400_000, 60),
    (100_000, 200),
    (12_000, 1500),
]
AWKWARD = [(211, 7), (3001, 43), (12_007, 27), (777_777, 5), (150_011, 97), (30_011, 501)]


def centred_answer(X, y, l2=0):
    return close_to(baselines.solve(X - X.mean(0), y - y.mean(0), l2), 1e-9)


def against(title, shapes, rivals):
    with Table(title) as table:
        for size in shapes:
            X, y = problems.dense(*size)
            calls = {name: partial(rival, y=y) for name, rival in rivals.items()}
            table.race(shape(X), X, partial(fastreg.fit, y=y), calls, centred_answer(X, y))


def plain_solve(X, y):
    return np.linalg.solve(X.T @ X, X.T @ y)


def solve(options):
    against("Least squares", SHAPES, {"NumPy solve": plain_solve})


def awkward(options):
    against("Least squares at other shapes", AWKWARD, {"NumPy solve": plain_solve})


def qr(options):
    against("Least squares against QR", SHAPES[3:6], {"NumPy QR": baselines.qr})


def wide(options):
    with Table("Wide problems") as table:
        for size in [(72, 7129), (500, 20_000), (2000, 6000)]:
            X, y = problems.dense(*size)

            def dual(X, l2, y=y):
                A = X - X.mean(0)
                return A.T @ np.linalg.solve(A @ A.T + len(y) * l2 * np.eye(len(y)), y - y.mean())

            def lstsq(X, y=y):
                return scipy.linalg.lstsq(X - X.mean(0), y - y.mean(), 1e-10, overwrite_a=True)[0]

            rivals = {
                "NumPy, by rows": partial(dual, l2=0.1),
                "Ridge": partial(Ridge(0.1 * len(y)).fit, y=y),
            }
            table.race(
                f"ridge, {shape(X)}",
                X,
                partial(fastreg.fit, y=y, l2=0.1),
                rivals,
                close_to(dual(X, 0.1), 1e-9),
            )
            table.race(
                f"minimum norm, {shape(X)}",
                X,
                partial(fastreg.fit, y=y),
                {"SciPy lstsq": lstsq},
                close_to(lstsq(X), 1e-9),
            )


def breadth(options):
    with Table("Options, at 100,000 × 60") as table:
        X, y = problems.dense(100_000, 60)
        rng, n = np.random.default_rng(0), len(y)
        w, scale = rng.uniform(0.5, 2, n), rng.uniform(0.5, 2, 60)
        for k in (10, 200):
            Y = y[:, None] + rng.standard_normal((n, k))
            table.race(
                f"{k} targets",
                X,
                partial(fastreg.fit, y=Y),
                {"NumPy solve": partial(plain_solve, y=Y)},
                centred_answer(X, Y),
            )
        root = np.sqrt(w)
        rivals = {"NumPy solve": lambda X: plain_solve(X * root[:, None], y * root)}
        table.race("weights", X, partial(fastreg.fit, y=y, weights=w), rivals)
        rivals = {
            "scaler and Ridge": lambda X: Ridge(0.1 * n).fit(StandardScaler().fit_transform(X), y)
        }
        table.race("standardize", X, partial(fastreg.fit, y=y, l2=0.1, standardize=True), rivals)
        rivals = {
            "NumPy solve": lambda X: np.linalg.solve(X.T @ X + np.diag(0.1 * n * scale), X.T @ y)
        }
        table.race(
            "penalty_weights", X, partial(fastreg.fit, y=y, l2=0.1, penalty_weights=scale), rivals
        )
        for closeness in (1e-5, 1e-10):
            A = np.column_stack([X[:, 1:], X[:, 1] + closeness * X[:, 0]])
            label = f"condition {fastreg.fit(A, y).condition:.0e}"
            table.race(
                label, A, partial(fastreg.fit, y=y), {"NumPy QR": partial(baselines.qr, y=y)}
            )
        A = np.column_stack([X[:, 10:], np.eye(10)[rng.integers(10, size=n)]])
        table.race(
            "a full set of dummies",
            A,
            partial(fastreg.fit, y=y),
            {"NumPy lstsq": partial(baselines.lstsq, y=y)},
        )


if __name__ == "__main__":
    main(__doc__, solve, awkward, qr, wide, breadth)
