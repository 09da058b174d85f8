"""Drop-in replacements for scikit-learn's linear regressors."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("fastreg.estimators needs scikit-learn: pip install scikit-learn")

from fastreg.estimators.lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV
from fastreg.estimators.ridge import LinearRegression, Ridge, RidgeCV

__all__ = ["ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LinearRegression", "Ridge", "RidgeCV"]
