"""Sparse data against other libraries, at equal accuracy: python -m bench.races.sparse"""

import time
from functools import partial

import numpy as np
from sklearn.linear_model import Ridge

import fastreg

from .common import Table, main
from .descent import EPOCHS, race_epochs
from .lasso import SPARSE, against_rivals, data_sets

L2, ACCURACY = 0.01, 1e-8


def paths(options):
    against_rivals("Sparse lasso path", SPARSE, options)


def loosest_ridge(X, y, solver, optimum):
    for tol in 10.0 ** -np.arange(2, 14):
        start, model = time.perf_counter(), Ridge(L2 * len(y), solver=solver, tol=tol).fit(X, y)
        objective = np.mean((model.predict(X) - y) ** 2) + L2 * model.coef_ @ model.coef_
        if objective - optimum < ACCURACY * y.var():
            return time.perf_counter() - start, solver, model
    return np.inf, solver, None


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


def epochs(options):
    for title, plain in EPOCHS.items():
        with Table(f"Three sparse epochs, {title}") as table:
            for label, X, y in data_sets(SPARSE, options, scaled=False):
                race_epochs(partial(table.race, label, X), X, y, plain)


if __name__ == "__main__":
    main(__doc__, paths, ridge, epochs)
