"""Drop-in replacements for scikit-learn's linear models."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("fastreg.estimators needs scikit-learn: pip install scikit-learn")

from fastreg.estimators.classifiers import LogisticRegression, RidgeClassifier
from fastreg.estimators.lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV
from fastreg.estimators.poisson import PoissonRegressor
from fastreg.estimators.ridge import LinearRegression, Ridge, RidgeCV

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
]
