"""The lasso against other libraries, at equal accuracy: python -m bench.races.lasso"""

import warnings
from functools import partial

import numpy as np
import scipy.optimize
import scipy.sparse as sp

import fastreg

from .. import problems
from .common import Table, close_to, dummies, layouts, load, main, shape, side_by_side
from .rivals import ACCURACY, Job, fastest_rival

MADE = {
    "tall": partial(problems.dense, 100_000, 200, 40),
    "square": partial(problems.dense, 2000, 2000, 100),
    "wide": partial(problems.dense, 500, 20_000, 50),
    "InstEval": partial(dummies, "lme4", "InstEval", ["s", "d", "dept"], "y"),
    "movielens": partial(dummies, "dslabs", "movielens", ["userId", "movieId"], "rating"),
}
DENSE = ["leukemia", "gasoline", "diamonds", "tall", "square", "wide"]
SPARSE = ["imdb", "pbmc", "InstEval", "movielens"]


def data_sets(names, options, scaled=True):
    for name in names:
        if data := MADE[name]() if name in MADE else load(options.data, name):
            X, y = data
            if scaled:
                sd = np.sqrt((X * X).mean(0) - X.mean(0) ** 2)
                scale = 1 / np.where(sd > 0, sd, 1)
                X = X @ sp.diags_array(scale) if sp.issparse(X) else X * scale
            yield f"{name}, {shape(X)}", X.sorted_indices() if sp.issparse(X) else X, y


def against_rivals(title, names, options, single=False, ratio=1.0, weighted=False):
    with Table(title) as table:
        for label, X, y in data_sets(names, options):
            weights = np.random.default_rng(0).uniform(0.5, 2, len(y)) if weighted else None
            lowest = 1e-3 if X.shape[0] > X.shape[1] and not sp.issparse(X) else 1e-2
            l1 = fastreg.path(X, y, weights=weights, n_penalties=1).l1 * np.geomspace(
                1, lowest, 100
            )
            l1 = 5 * l1[-1:] if single else l1
            penalties = {"l1": l1, "l2": l1 * (1 - ratio) / (2 * ratio)}
            optimum = fastreg.path(X, y, weights=weights, tol=1e-10, **penalties).objective
            job = Job(X, y, l1 / (2 * ratio), ratio, weights, optimum)
            call = partial(fastreg.path, y=y, weights=weights, **penalties)
            if single:
                call = partial(
                    fastreg.fit, y=y, weights=weights, **{k: v[0] for k, v in penalties.items()}
                )
            calls = [partial(call, form) for form in layouts(X)]
            assert all(job.excess(np.atleast_2d(call().coef)) <= ACCURACY for call in calls)
            before = side_by_side(calls, rounds=2)
            table.add(
                label,
                *fastest_rival(job, options.adelie, options.skip),
                np.minimum(before, side_by_side(calls, rounds=1)),
            )


def paths(options):
    against_rivals("Lasso path of 100 penalties", DENSE, options)


def fits(options):
    against_rivals("One lasso fit", DENSE, options, single=True)


def elastic_net(options):
    against_rivals("Elastic-net path, l1_ratio=0.5", DENSE, options, ratio=0.5)


def weighted(options):
    against_rivals("Weighted lasso path", DENSE, options, weighted=True)


def lasso_cv(options):
    from sklearn.linear_model import LassoCV

    warnings.filterwarnings("ignore", module="sklearn")
    with Table("Five-fold lasso") as table:
        for label, X, y in data_sets(DENSE, options):
            l1 = fastreg.path(X, y).l1
            rival = LassoCV(alphas=l1 / 2, cv=5, n_jobs=-1)
            table.race(
                label,
                X,
                partial(fastreg.cv, y=y, l1=l1),
                {"LassoCV": partial(rival.fit, y=y)},
                prefers="F",
            )


def ridge_cv(options):
    from sklearn.linear_model import RidgeCV

    with Table("Leave-one-out ridge at 100 penalties") as table:
        for label, X, y in data_sets(DENSE, options):
            l2 = np.geomspace(1e2, 1e-4, 100)
            rival = RidgeCV(alphas=l2 * (len(y) - 1)).fit(X, y)

            def agree(cv, score=rival.best_score_):
                np.testing.assert_allclose(cv.error.min(), -score, 1e-6)

            ours = partial(fastreg.cv, y=y, l2=l2, folds="loo")
            table.race(label, X, ours, {"RidgeCV": partial(rival.fit, y=y)}, agree)


def non_negative(options):
    with Table("Non-negative least squares") as table:
        for size in [(300, 20), (20_000, 100), (2000, 1000), (200, 5000)]:
            X, y = problems.dense(*size)
            rival = partial(scipy.optimize.nnls, b=y, maxiter=10**6)
            ours = partial(fastreg.fit, y=y, bounds=(0, np.inf), intercept=False)
            agree = close_to(X @ rival(X)[0], 1e-8, lambda fit, X=X: fit.predict(X))
            table.race(shape(X), X, ours, {"SciPy nnls": rival}, agree)


if __name__ == "__main__":
    main(__doc__, paths, fits, elastic_net, weighted, lasso_cv, ridge_cv, non_negative)
