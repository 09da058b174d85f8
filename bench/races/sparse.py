"""Sparse data against other libraries, at equal accuracy: python -m bench.races.sparse"""

from functools import partial

import numpy as np
from sklearn.linear_model import Ridge

import fastreg

from .common import Table, loosest, main
from .descent import race_epochs
from .lasso import SPARSE, against_rivals, data_sets

L2, ACCURACY = 0.01, 1e-8


def paths(options):
    against_rivals("Sparse lasso path", SPARSE, options)


def loosest_ridge(X, y, solver, optimum):
    def is_accurate(model):
        objective = np.mean((model.predict(X) - y) ** 2) + L2 * model.coef_ @ model.coef_
        return objective - optimum < ACCURACY * y.var()

    make = partial(Ridge, L2 * len(y), solver=solver)
    _, model, seconds = loosest(lambda tol: make(tol=tol).fit(X, y), is_accurate, range(2, 14))
    return seconds, solver, model


def ridge(options):
    with Table("Sparse ridge") as table:
        for scaled in (False, True):
            for label, X, y in data_sets(SPARSE, options, scaled):
                optimum = fastreg.fit(X, y, l2=L2).objective
                _, solver, model = min(
                    loosest_ridge(X, y, solver, optimum) for solver in ("sparse_cg", "lsqr")
                )
                ours = partial(fastreg.fit, y=y, l2=L2)
                table.race(
                    label + ", scaled" * scaled,
                    X,
                    ours,
                    {f"Ridge, {solver}": partial(model.fit, y=y)},
                )


def epochs(options, title="Three sparse epochs", plain=True):
    with Table(title) as table:
        for label, X, y in data_sets(SPARSE, options, scaled=False):
            race_epochs(partial(table.race, label, X), X, y, plain)


def untuned_epochs(options):
    epochs(options, "Three untuned sparse epochs, with variance reduction", plain=False)


if __name__ == "__main__":
    main(__doc__, paths, ridge, epochs, untuned_epochs)
