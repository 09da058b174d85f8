"""The descent kernels against NumPy and scikit-learn: python -m bench.races.descent"""

import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import Lasso, SGDRegressor

import fastreg
from fastreg import baselines

from .. import problems
from .common import Table, close_to, main, shape

SHAPES = [(20_000, 40), (200_000, 50), (1_000_000, 100), (20_000, 1200)]


def each_shape(title):
    with Table(title) as table:
        for size in SHAPES:
            X, y = problems.dense(*size)
            yield partial(table.race, shape(X), X), X, y


def two_products(X, y, coef):
    residual = X @ coef - y
    return residual @ residual / len(y), 2 / len(y) * (X.T @ residual)


def gradient(options):
    for race, X, y in each_shape("Loss and gradient"):
        operands = {"y": y, "coef": np.ones(X.shape[1])}
        agree = close_to(two_products(X, **operands)[1], 1e-10, lambda result: result[1])
        race(
            partial(fastreg.loss_and_gradient, **operands),
            {"NumPy": partial(two_products, **operands)},
            agree,
        )


def steps(options):
    for race, X, y in each_shape("Ten gradient steps"):
        rival = partial(baselines.gradient_descent, y=y, step=1e-3, max_iter=10)
        ours = partial(
            fastreg.fit,
            y=y,
            solver=fastreg.GradientDescent(1e-3),
            max_iter=10,
            tol=0,
            intercept=False,
        )
        race(ours, {"NumPy loop": rival}, close_to(rival(X), 1e-10))


def race_epochs(race, X, y, plain):
    """With `plain`, the textbook form: the same arithmetic as the rival's, in batches."""
    step = min(0.01, 1 / (X * X).sum(1).max())
    rival = SGDRegressor(max_iter=3, tol=None, penalty=None, eta0=step, random_state=0)
    solver = fastreg.MiniBatch(step=step if plain else None)
    ours = partial(fastreg.fit, y=y, solver=solver, max_iter=3, tol=0)
    share = ours(X).loss / np.mean((rival.fit(X, y).predict(X) - y) ** 2)
    race(ours, {f"SGDRegressor (our loss is {share:.2f} of its)": partial(rival.fit, y=y)})


def epochs(options):
    for problem in each_shape("Three shuffled epochs"):
        race_epochs(*problem, plain=True)


def untuned_epochs(options):
    for problem in each_shape("Three untuned epochs, with variance reduction"):
        race_epochs(*problem, plain=False)


def sweeps(options):
    warnings.filterwarnings("ignore", module="sklearn")
    for race, X, y in each_shape("Ten plain coordinate sweeps"):
        rival = Lasso(0.01, max_iter=10, tol=0)
        solver = fastreg.CoordinateDescent(working_set=False)
        ours = partial(fastreg.fit, y=y, l1=0.02, solver=solver, max_iter=10, tol=0)
        race(ours, {"Lasso": partial(rival.fit, y=y)}, close_to(rival.fit(X, y).coef_, 1e-8))


def textbook(options):
    data = np.load(Path(__file__).parents[2] / "tests" / "textbook.npz")
    with Table("The textbook runs") as table:
        for name, step, count, penalty in [
            ("line", 1e-3, 100_000, {}),
            ("twins", 8e-4, 800_000, {}),
            ("twins", 8e-4, 400_000, {"l2": 0.5}),
            ("twins", 8e-4, 400_000, {"l1": 2}),
        ]:
            X, shared = data[f"{name}_X"], {"y": data[f"{name}_y"], "max_iter": count, **penalty}
            rival = partial(baselines.gradient_descent, step=step, subgradient=True, **shared)
            ours = partial(
                fastreg.fit,
                solver=fastreg.GradientDescent(step, True),
                tol=0,
                intercept=False,
                **shared,
            )
            table.race(
                f"{name}, {count:,} steps {' '.join(penalty)}", [X], ours, {"NumPy loop": rival}
            )


if __name__ == "__main__":
    main(__doc__, gradient, steps, epochs, untuned_epochs, sweeps, textbook)
