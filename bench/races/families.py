"""Logistic and Poisson regression against other libraries: python -m bench.races.families

A rival runs at the loosest tolerance that leaves its objective within 1e-6 of the null deviance
from the optimum. Columns are scaled to unit variance.
"""

import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

import fastreg

from .common import Table, layouts, loosest, main, side_by_side
from .lasso import data_sets
from .rivals import ACCURACY, Job, fastest_rival, glmnet

L2 = 1e-3
TALL = ["diamonds", "california", "tall"]
ALL = ["diamonds", "tall", "square", "wide", "leukemia", "imdb"]


def outcomes(names, options, family="binomial"):
    """Real outcomes where there are some. Otherwise they are drawn about the scaled target."""
    rng = np.random.default_rng(0)
    for label, X, y in data_sets(names, options):
        signal = (y - y.mean()) / y.std()
        if family == "poisson":
            yield label, X, rng.poisson(np.exp(signal / 2)) * 1.0
        elif len(np.unique(y)) == 2:
            yield label, X, (y == y.max()) * 1.0
        elif label.startswith("imdb"):  # ratings up to 4 are negative, and those from 7 positive
            yield label, X, (y > 5) * 1.0
        elif label.startswith(("diamonds", "california")):
            yield label, X, (y > np.median(y)) * 1.0
        else:
            yield label, X, (rng.random(len(y)) < expit(3 * signal)) * 1.0


def rival_models(family, l2, X):
    """By name, what makes each from a tolerance."""
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression, PoissonRegressor

    has_hessian = X.shape[1] <= 2500
    models = {}
    if has_hessian:
        models["glum"] = lambda tol: GeneralizedLinearRegressor(
            family=family, alpha=l2, gradient_tol=tol
        )
    solvers = ["newton-cholesky"] * has_hessian + ["lbfgs"] + ["newton-cg"] * (family == "binomial")
    for solver in solvers:
        kind = partial(PoissonRegressor, alpha=l2)
        if family == "binomial":
            kind = partial(LogisticRegression, C=1 / (X.shape[0] * l2) if l2 else np.inf)
        models[solver] = lambda tol, kind=kind, solver=solver: kind(
            tol=tol, solver=solver, max_iter=10**4
        )
    return models


def tuned(make, X, y, fit, to_beat):
    """A model that is accurate enough and its time, or infinity once it is clearly too slow."""
    null = fit.loss / (1 - fit.score(X, y))

    def is_accurate(model):
        given = {"l2": fit.l2, "family": fit.family, "offset": np.ravel(model.intercept_)[0]}
        objective = fastreg.loss_and_gradient(X, y, np.ravel(model.coef_), **given)[0]
        assert objective > fit.objective - 1e-10 * null
        return objective - fit.objective < ACCURACY * null

    return loosest(lambda tol: make(tol).fit(X, y), is_accurate, range(1, 10), 2 * to_beat + 0.05)[
        1:
    ]


def fits(options):
    warnings.filterwarnings("ignore", module="sklearn|glum")
    jobs = [("binomial", 0.0, TALL), ("binomial", L2, ALL), ("poisson", L2, ["diamonds", "tall"])]
    with Table("One logistic or Poisson fit") as table:
        for family, l2, names in jobs:
            for label, X, y in outcomes(names, options, family):
                ours = partial(fastreg.fit, y=y, family=family, l2=l2)
                fit, rivals, best = ours(X), {}, np.inf
                for name, make in rival_models(family, l2, X).items():
                    model, seconds = tuned(make, layouts(X)[0], y, fit, best)
                    best = min(best, seconds)
                    rivals |= {name: partial(model.fit, y=y)} if model else {}
                table.race(f"{label}, {family}, {'ridge' if l2 else 'plain'}", X, ours, rivals)


def path_job(X, y):
    lowest = 1e-3 if X.shape[0] > X.shape[1] and not sp.issparse(X) else 1e-2
    l1 = fastreg.path(X, y, family="binomial", n_penalties=1).l1 * np.geomspace(1, lowest, 100)
    optimum = fastreg.path(X, y, family="binomial", l1=l1).objective
    return l1, Job(X, y, l1 / 2, 1.0, None, optimum, logistic=True)


def paths(options):
    with Table("Logistic lasso path of 100 penalties") as table:
        for label, X, y in outcomes(ALL, options):
            l1, job = path_job(X, y)
            calls = [
                partial(fastreg.path, form, y, family="binomial", l1=l1) for form in layouts(X)
            ]
            assert abs(job.excess(calls[1]().coef)) < 1e-9
            ours = side_by_side(calls, rounds=2)
            table.add(label, *fastest_rival(job, options.adelie, options.skip), ours)


def validation(options):
    from glmnet import LogitNet

    with Table("Five-fold logistic lasso") as table, warnings.catch_warnings(action="ignore"):
        for label, X, y in outcomes(ALL, options):
            l1, job = path_job(X, y)
            job.X = sp.csc_matrix(X) if sp.issparse(X) else np.asfortranarray(X)
            tol = loosest(partial(glmnet, job), job.is_met_by, range(5, 15))[0]
            settings = {"standardize": False, "tol": tol, "max_iter": 10**7, "scoring": "log_loss"}
            rival = LogitNet(lambda_path=l1 / 2, n_splits=5, n_jobs=-1, **settings)
            calls = [partial(fastreg.cv, form, y, family="binomial", l1=l1) for form in layouts(X)]
            fastreg.cv(layouts(X)[0], y, family="binomial", l1=l1[:20], folds=2)  # compiles
            *ours, theirs = side_by_side([*calls, partial(rival.fit, job.X, y)], rounds=1)
            table.add(label, "glmnet", theirs, ours)


if __name__ == "__main__":
    main(__doc__, fits, paths, validation)
