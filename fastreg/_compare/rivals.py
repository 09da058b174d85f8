"""Other libraries, each made to solve a task at a tolerance.

Most of them halve fastreg's objective, and write its penalty as

    alpha * (l1_ratio * sum(|coef|) + (1 - l1_ratio) / 2 * sum(coef**2))

Their imports are inside the functions, since any of them may be missing.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from fastreg._compare.task import PATHS, Task
from fastreg._types import Array

MAX_ITER = 100_000  # so that the tolerance decides
MOST_NEWTON_COLUMNS = 1000  # up to which scikit-learn's Newton solver beats L-BFGS


def _elastic_net(task: Task) -> dict[str, float]:
    alpha = task.l1 / 2 + task.l2
    return {"alpha": alpha, "l1_ratio": task.l1 / 2 / alpha if alpha else 0.0}


def fitted_coef(model: Any, task: Task) -> Array:
    """Fit an estimator, and shape its coefficients as fastreg's."""
    coef = np.array(model.fit(task.X, task.y).coef_)
    return coef.T if task.job == "targets" else coef.ravel()


def _from_estimator(make: Callable[[Task, float], Any]) -> Callable[[Task, float], Array]:
    """Along a path, one estimator starts each fit from the last."""

    @wraps(make)
    def solve(task: Task, tol: float) -> Array:
        if task.job not in PATHS:
            return fitted_coef(make(task, tol), task)
        coefs = []
        model: Any = None
        for part in task.parts():
            fresh = make(part, tol)
            model = model.set_params(**fresh.get_params()) if type(model) is type(fresh) else fresh
            coefs.append(fitted_coef(model, part))
        return task.joined(coefs)

    return solve


def sklearn(task: Task, tol: float) -> Array:
    from sklearn.linear_model import lasso_path

    if task.job == "l1 path" and task.family == "gaussian" and not task.l2:
        coefs = lasso_path(task.X, task.y, alphas=task.l1 / 2, tol=tol, max_iter=MAX_ITER)[1]
        return np.asarray(coefs.T)
    return _sklearn_estimator(task, tol)


@_from_estimator
def _sklearn_estimator(task: Task, tol: float) -> Any:
    from sklearn import linear_model

    n, p = task.X.shape
    shared = {"fit_intercept": False, "tol": tol}
    iterating = {**shared, "max_iter": MAX_ITER, "warm_start": True}
    smooth = "newton-cholesky" if p < min(n, MOST_NEWTON_COLUMNS) else "lbfgs"
    if task.family == "binomial":
        return _logistic_regression(task, smooth, iterating)
    if task.family == "poisson":
        if task.l1:
            raise NotImplementedError("has no l1 penalty for counts")
        return linear_model.PoissonRegressor(alpha=task.l2, solver=smooth, **iterating)
    if task.l1:
        by_gram = n > p and not task.sparse
        return linear_model.ElasticNet(**_elastic_net(task), precompute=by_gram, **iterating)
    if task.l2:
        return linear_model.Ridge(task.l2 * n, **shared)
    return linear_model.LinearRegression(**shared if task.sparse else {"fit_intercept": False})


def _logistic_regression(task: Task, smooth: str, options: dict[str, Any]) -> Any:
    from sklearn.linear_model import LogisticRegression

    alpha, l1_ratio = _elastic_net(task).values()
    solver = smooth if l1_ratio == 0 else "liblinear" if l1_ratio == 1 else "saga"
    C = 1 / (len(task.y) * alpha) if alpha else np.inf
    model = LogisticRegression(C=C, l1_ratio=l1_ratio, solver=solver, **options)
    if l1_ratio and getattr(model, "penalty", None) == "l2":  # before 1.8, l1_ratio is not enough
        model.set_params(penalty="l1" if l1_ratio == 1 else "elasticnet")
    return model


def scipy(task: Task, tol: float) -> Array:
    from scipy.linalg import lstsq
    from scipy.sparse.linalg import lsqr

    if task.sparse or task.l2:
        damp = np.sqrt(len(task.y) * task.l2)
        return np.asarray(lsqr(task.X, task.y, damp, tol, tol, conlim=0, iter_lim=MAX_ITER)[0])
    return np.asarray(lstsq(task.X, task.y, lapack_driver="gelsy", check_finite=False)[0])


def statsmodels(task: Task, tol: float) -> Array:
    import statsmodels.api as sm

    if task.family == "gaussian":
        return np.asarray(sm.OLS(task.y, task.X).fit().params)
    family = sm.families.Binomial() if task.family == "binomial" else sm.families.Poisson()
    return np.asarray(sm.GLM(task.y, task.X, family).fit(tol=tol).params)


@_from_estimator
def glum(task: Task, tol: float) -> Any:
    from glum import GeneralizedLinearRegressor

    options = {"fit_intercept": False, "gradient_tol": tol, "warm_start": True}
    return GeneralizedLinearRegressor(family=task.family, **_elastic_net(task), **options)


@_from_estimator
def skglm(task: Task, tol: float) -> Any:
    import skglm

    kind = skglm.SparseLogisticRegression if task.family == "binomial" else skglm.ElasticNet
    return kind(**_elastic_net(task), fit_intercept=False, tol=tol, max_iter=200, warm_start=True)


@_from_estimator
def celer(task: Task, tol: float) -> Any:
    import celer

    return celer.ElasticNet(**_elastic_net(task), fit_intercept=False, tol=tol, warm_start=True)


def glmnet(task: Task, tol: float) -> Array:
    """Its tolerance bounds the square of a change."""
    from glmnet import ElasticNet, LogitNet
    from scipy.sparse import csc_matrix

    kind = LogitNet if task.family == "binomial" else ElasticNet
    options = {"standardize": False, "fit_intercept": False, "n_splits": 0, "max_iter": 10**7}
    model = kind(lambda_path=np.atleast_1d(task.l1) / 2, tol=tol**2, **options)
    coefs = model.fit(csc_matrix(task.X) if task.sparse else task.X, task.y).coef_path_
    by_penalty = coefs.reshape(task.X.shape[1], -1).T
    return np.asarray(by_penalty if task.job == "l1 path" else by_penalty[0])
