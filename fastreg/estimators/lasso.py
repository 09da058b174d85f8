"""Lasso and elastic net, with half the mean squared error as the loss."""

from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.model_selection import check_cv

from fastreg import _checks as checks
from fastreg._api.cv import cv
from fastreg._api.fit import fit
from fastreg._api.path import path
from fastreg._inputs.options import non_negative_array
from fastreg._types import Array, Data
from fastreg.estimators._base import Regressor, elastic_net
from fastreg.results import Fit


class _SparseModel(Regressor):
    def _keep_fit(self, result: Fit) -> None:
        self._keep(result.coef, result.intercept)
        self.n_iter_ = max(result.n_iter, 1)
        self.dual_gap_ = 0 * result.loss if result.gap is None else result.gap / 2


class ElasticNet(_SparseModel, linear_model.ElasticNet):
    """Elastic net, as `sklearn.linear_model.ElasticNet`.

    Parameters
    ----------
    alpha : float, default 1
    l1_ratio : float, default 0.5
        Minimise half the mean squared error plus
        ``alpha * (l1_ratio * sum(|coef|) + (1 - l1_ratio) * sum(coef**2) / 2)``.
    fit_intercept : bool, default True
    warm_start : bool, default False
        Start from the last coefficients.
    positive : bool, default False
        Keep the coefficients non-negative.
    precompute, max_iter, copy_X, tol, random_state, selection
        Accepted, with no effect: X is never changed, and the optimum is always reached.

    Attributes
    ----------
    coef_, sparse_coef_, intercept_, n_iter_, dual_gap_
    """

    def fit(
        self, X: Data, y: Data, sample_weight: Data | None = None, check_input: bool = True
    ) -> Self:
        """Fit X and y, with any weight for each row, and return the estimator."""
        features, target, options = self._prepare(X, y, sample_weight)
        if (
            self.warm_start
            and hasattr(self, "coef_")
            and self.coef_.T.shape == features.shape[1:] + target.shape[1:]
        ):
            options["init"] = self.coef_.T
        self._keep_fit(
            fit(
                features,
                target,
                **elastic_net(checks.non_negative(self.alpha, "alpha"), self.l1_ratio),
                **options,
            )
        )
        return self


class Lasso(ElasticNet, linear_model.Lasso):
    """Lasso, as `sklearn.linear_model.Lasso`: `ElasticNet` with ``l1_ratio=1``."""


class _CrossValidated(_SparseModel):
    alphas: Any
    cv: Any
    eps: float
    _many_targets = False

    @property
    def _alphas_asked(self) -> Any:
        """A count, or the values. Before scikit-learn 1.9 the count could be `n_alphas` instead."""
        if self.alphas is not None and not isinstance(self.alphas, str):
            return self.alphas
        count = getattr(self, "n_alphas", None)
        return count if isinstance(count, Integral) else 100

    def _grids(self, X: Any, y: Array, ratios: Array, options: dict[str, Any]) -> Array:
        """A row of alphas for each ratio."""
        if not isinstance(self._alphas_asked, Integral):
            given = non_negative_array(self._alphas_asked, "alphas")
            return np.tile(np.sort(given)[::-1], (len(ratios), 1))
        if not ratios.all():
            raise ValueError("An automatic grid needs l1_ratio above 0. Give alphas.")
        top = path(X, y, n_penalties=1, **options).l1[0]
        return np.outer(top / (2 * ratios), np.geomspace(1, self.eps, int(self._alphas_asked)))

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None, **params: Any) -> Self:
        """Choose the penalty, fit all rows with it, and return the estimator."""
        features, target, options = self._prepare(X, y, sample_weight)
        routed = self._routed(options["weights"], params)
        folds = list(
            check_cv(self.cv).split(features, target, **(routed.splitter.split if routed else {}))
        )
        ratios = np.atleast_1d(getattr(self, "l1_ratio", 1.0))
        alphas = self._grids(features, target, ratios, options)
        runs = [
            cv(features, target, folds=folds, **elastic_net(row, ratio), **options)
            for row, ratio in zip(alphas, ratios, strict=True)
        ]
        errors = np.array([run.fold_error.T for run in runs])
        ratio, at = np.unravel_index(errors.mean(axis=2).argmin(), alphas.shape)
        self.alpha_ = alphas[ratio, at]
        self.l1_ratio_ = ratios[ratio]
        self.mse_path_ = np.squeeze(errors)
        self.alphas_ = (
            alphas if len(ratios) > 1 and isinstance(self._alphas_asked, Integral) else alphas[0]
        )
        self._keep_fit(runs[ratio].path[at])
        return self


class ElasticNetCV(_CrossValidated, linear_model.ElasticNetCV):
    """Elastic net with its penalty chosen by cross-validation, as in scikit-learn.

    Parameters
    ----------
    l1_ratio : float or sequence, default 0.5
    eps : float, default 1e-3
        The smallest alpha of an automatic grid, over its largest.
    alphas : int or array, default 100
        The length of an automatic grid, or the values.
    fit_intercept : bool, default True
    cv : int, splitter or pairs, optional
        By default five folds, not shuffled.
    positive : bool, default False
        Keep the coefficients non-negative.
    precompute, max_iter, tol, copy_X, verbose, n_jobs, random_state, selection
        Accepted, with no effect.

    Attributes
    ----------
    coef_, intercept_, alpha_, l1_ratio_, alphas_, mse_path_, n_iter_, dual_gap_
    """


class LassoCV(_CrossValidated, linear_model.LassoCV):
    """Lasso with alpha chosen by cross-validation: `ElasticNetCV` with ``l1_ratio=1``."""
