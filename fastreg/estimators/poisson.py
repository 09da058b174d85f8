"""Poisson regression with scikit-learn's interface."""

from typing import Self

import numpy as np
from sklearn import linear_model

from fastreg import _checks as checks
from fastreg._api.fit import fit
from fastreg._types import Array, Data
from fastreg.estimators._base import Regressor, elastic_net


class PoissonRegressor(Regressor, linear_model.PoissonRegressor):
    """Penalised Poisson regression, as `sklearn.linear_model.PoissonRegressor`.

    Parameters
    ----------
    alpha : float, default 1
        Minimise the mean deviance plus ``alpha * sum(coef**2)``.
    l1_ratio : float, default 0
        From scikit-learn 1.10, it mixes in an L1 penalty, as in `ElasticNet`.
    fit_intercept : bool, default True
    solver, max_iter, tol, warm_start, verbose
        Accepted, with no effect: the optimum is always reached.

    Attributes
    ----------
    coef_, intercept_, n_iter_
    """

    _many_targets = False

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit X and y, with any weight for each row, and return the estimator."""
        features, counts, options = self._prepare(X, y, sample_weight)
        alpha = checks.non_negative(self.alpha, "alpha")
        penalties = elastic_net(alpha, getattr(self, "l1_ratio", 0.0))
        result = fit(features, counts, family="poisson", **penalties, **options)
        self._keep(result.coef, result.intercept)
        self.n_iter_ = max(result.n_iter, 1)
        return self

    def predict(self, X: Data) -> Array:
        """Predict the mean count."""
        return np.asarray(np.exp(self._linear(X)))

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Compute D², the share of the deviance that the predictions explain."""
        from sklearn.metrics import d2_tweedie_score

        return float(d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=1))
