"""Least squares and ridge, with the penalty on the sum of squares."""

from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, check_cv

from fastreg._api.fit import fit
from fastreg._inputs.folds import as_folds
from fastreg._inputs.options import as_problem, non_negative_array
from fastreg._inputs.rows import as_source
from fastreg._runtime.thread_limits import capped_blas
from fastreg._types import Array, Data
from fastreg.estimators._base import LinearModel, Regressor, total_weight
from fastreg.estimators._ridge_validation import LeftOutRidge, fold_scores
from fastreg.streaming import Moments


class LinearRegression(Regressor, linear_model.LinearRegression):
    """Least squares, as `sklearn.linear_model.LinearRegression`.

    Parameters
    ----------
    fit_intercept : bool, default True
    positive : bool, default False
        Keep the coefficients non-negative.
    copy_X, tol, n_jobs
        Accepted, with no effect: X is never changed, and the answer is exact.

    Attributes
    ----------
    coef_, intercept_
    rank_, singular_
        Of the centred X, if it is dense and `positive` is false.
    """

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit X and y, with any weight for each row, and return the estimator."""
        features, target, options = self._prepare(X, y, sample_weight)
        result = fit(features, target, **options)
        self._keep(result.coef, result.intercept, flatten=False)
        if isinstance(features, np.ndarray) and not self.positive:
            self.rank_, self.singular_ = (
                result.rank,
                self._singular_values(features, options["weights"]),
            )
        return self

    def _singular_values(self, X: Array, weights: Array | None) -> Array:
        """From the smaller Gram matrix, so those under 1e-8 of the largest are only rounding."""
        if len(X) > X.shape[1] and X.size > 20_000:
            moments = Moments().update(X, np.zeros(len(X)), weights)
            uncentred = 0 if self.fit_intercept else np.outer(moments.mean, moments.mean)
            gram = moments.weight * (moments.covariance + uncentred)
        else:
            weights = np.ones(len(X)) if weights is None else weights
            A = (X - self.fit_intercept * (weights @ X) / weights.sum()) * np.sqrt(weights)[:, None]
            gram = A.T @ A if len(X) > X.shape[1] else A @ A.T
        with capped_blas():
            return np.sqrt(np.maximum(np.linalg.eigvalsh(gram)[::-1], 0))


class RidgeModel(LinearModel):
    def _fit_at(self, alpha: Any, X: Any, y: Array, options: dict[str, Any]) -> str:
        """Fit at one alpha, or at one for each target; return the solver that ran."""
        l2 = non_negative_array(alpha, "alpha").ravel() / total_weight(y, options)
        if len(l2) > 1 and y.shape[1:] != l2.shape:
            raise ValueError(
                f"alpha must be one number, or one for each target, but has {len(l2)}."
            )
        result = fit(X, y, l2=l2 if len(l2) > 1 else l2[0], **options)
        self._keep(result.coef, result.intercept)
        return result.solver


class Ridge(Regressor, RidgeModel, linear_model.Ridge):
    """Ridge, as `sklearn.linear_model.Ridge`.

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default 1
        Minimise the sum of squares plus ``alpha * sum(coef**2)``.
    fit_intercept : bool, default True
    positive : bool, default False
        Keep the coefficients non-negative.
    copy_X, max_iter, tol, solver, random_state
        Accepted, with no effect: X is never changed, and fastreg chooses how to reach the optimum.

    Attributes
    ----------
    coef_, intercept_, n_iter_, solver_
    """

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit X and y, with any weight for each row, and return the estimator."""
        self.solver_ = self._fit_at(self.alpha, *self._prepare(X, y, sample_weight))
        self.n_iter_ = 1
        return self


class _Predictions(RegressorMixin, BaseEstimator):
    """Hands a scorer the predictions that it is given as X."""

    def predict(self, X: Array) -> Array:
        return X


class RidgeCV(Regressor, RidgeModel, linear_model.RidgeCV):
    """Ridge with alpha chosen by cross-validation, as `sklearn.linear_model.RidgeCV`.

    Parameters
    ----------
    alphas : array, default (0.1, 1, 10)
    fit_intercept : bool, default True
    scoring : str or callable, optional
        By default the squared error for leave-one-out, and R² otherwise.
    cv : int, splitter or pairs, optional
        By default exact leave-one-out.
    gcv_mode
        Accepted, with no effect.
    store_cv_results, alpha_per_target : bool, default False
        Only for leave-one-out.

    Attributes
    ----------
    coef_, intercept_, alpha_, best_score_, cv_results_
    """

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None, **params: Any) -> Self:
        """Choose alpha, fit all rows with it, and return the estimator."""
        features, target, options = self._prepare(X, y, sample_weight)
        alphas = non_negative_array(self.alphas, "alphas").ravel()
        weights = options["weights"]
        routed = self._routed(weights, params)
        given = params if weights is None else {**params, "sample_weight": weights}
        if self.cv is None:
            if len(target) < 2:
                raise ValueError("Leave-one-out needs more than 1 sample.")
            problem = as_problem(*as_source(features, target, weights), self.fit_intercept)
            left_out = LeftOutRidge(problem, alphas)
            for_scorer = routed.scorer.score if routed else given
            scores = self._left_out_scores(left_out.residuals, target, weights, for_scorer)
        elif self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need cv=None.")
        elif self.scoring in (None, "r2", "neg_mean_squared_error"):
            splits = check_cv(self.cv).split(
                features, target, **(routed.splitter.split if routed else {})
            )
            problem = as_problem(*as_source(features, target, weights), self.fit_intercept)
            folds = as_folds(splits, len(target), None, features, target)
            scores = fold_scores(problem, folds, alphas, self.scoring != "neg_mean_squared_error")
        else:
            scores = self._searched_scores(features, target, alphas, given)
        self.best_score_ = np.fmax.reduce(scores)  # which passes over NaN
        if np.count_nonzero(np.isnan(self.best_score_)):
            raise ValueError("The score of every alpha is NaN, so none can be chosen.")
        best = (scores == self.best_score_).argmax(axis=0)
        self.alpha_ = alphas[best]
        self.alpha_ = self.alpha_.item() if self.alpha_.size == 1 else self.alpha_
        if self.cv is None and not np.count_nonzero(self.alpha_ == 0):
            solution = left_out.solve(np.full(target[0].size, best))
            intercept = solution.intercept if target.ndim > 1 else solution.intercept[0]
            self._keep(solution.coef.T, intercept)
        else:
            self._fit_at(self.alpha_, features, target, options)
        return self

    def _searched_scores(self, X: Any, y: Array, alphas: Array, metadata: dict[str, Any]) -> Array:
        model = Ridge(fit_intercept=self.fit_intercept)
        if get_config()["enable_metadata_routing"]:
            model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        search = GridSearchCV(
            model, {"alpha": alphas}, cv=self.cv, scoring=self.scoring, refit=False
        )
        return np.asarray(search.fit(X, y, **metadata).cv_results_["mean_test_score"])

    def _left_out_scores(
        self, results: Array, y: Array, weights: Array | None, metadata: dict[str, Any]
    ) -> Array:
        """A score for each alpha, and for each target if they choose apart."""
        targets = y.reshape(len(y), -1)
        apart = self.alpha_per_target and y.ndim > 1
        if self.scoring is None:
            np.square(results, out=results)
            if weights is not None:
                results *= weights[:, None, None]
            scores = -results.mean(axis=0) if apart else -results.mean(axis=0).mean(axis=1)
        else:
            results = targets[:, None] - results
            scorer = check_scoring(self, self.scoring)
            picks: Any = range(targets.shape[1]) if apart else [0 if y.ndim == 1 else slice(None)]
            scores = np.array(
                [
                    [
                        scorer(_Predictions(), results[:, at, t], targets[:, t], **metadata)
                        for t in picks
                    ]
                    for at in range(results.shape[1])
                ]
            )
            scores = scores if apart else scores[:, 0]
        if self.store_cv_results:
            self.cv_results_ = results[..., 0] if y.ndim == 1 else results.transpose(0, 2, 1)
        return np.asarray(scores)
