"""Lasso and elastic net, with half the mean squared error as the loss."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.model_selection import check_cv

from .. import checks
from .._types import Array
from ..api import cv, fit, path
from ..results import Fit
from .base import LinearModel


def _penalties(alpha: Any, l1_ratio: Any) -> dict[str, Any]:
    if checks.non_negative(l1_ratio, "l1_ratio") > 1:
        raise ValueError(f"l1_ratio must be between 0 and 1, but it is {l1_ratio}.")
    return {"l1": 2 * alpha * l1_ratio, "l2": alpha * (1 - l1_ratio)}


class _SparseModel(LinearModel):
    def _keep_fit(self, result: Fit) -> None:
        self._keep(result.coef, result.intercept)
        self.n_iter_ = max(result.n_iter, 1)
        self.dual_gap_ = 0 * result.loss if result.gap is None else result.gap / 2


class ElasticNet(_SparseModel):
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

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        precompute: Any = False,
        max_iter: int = 1000,
        copy_X: bool = True,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.__dict__.update(_arguments(locals()))

    @property
    def sparse_coef_(self) -> Any:
        """`coef_` as a sparse matrix."""
        return scipy.sparse.csr_matrix(self.coef_)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X and y, with any weight for each row, and return the estimator."""
        X, y, options = self._prepare(X, y, sample_weight)
        if (
            self.warm_start
            and hasattr(self, "coef_")
            and self.coef_.T.shape == X.shape[1:] + y.shape[1:]
        ):
            options["init"] = self.coef_.T
        self._keep_fit(
            fit(
                X,
                y,
                **_penalties(checks.non_negative(self.alpha, "alpha"), self.l1_ratio),
                **options,
            )
        )
        return self


class Lasso(ElasticNet):
    """Lasso, as `sklearn.linear_model.Lasso`: `ElasticNet` with ``l1_ratio=1``."""

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        precompute: Any = False,
        copy_X: bool = True,
        max_iter: int = 1000,
        tol: float = 1e-4,
        warm_start: bool = False,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(l1_ratio=1.0, **_arguments(locals()))


class ElasticNetCV(_SparseModel):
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

    _many_targets = False

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        cv: Any = None,
        copy_X: bool = True,
        verbose: int = 0,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        self.__dict__.update(_arguments(locals()))

    def _grids(self, X: Any, y: Array, ratios: Array, options: dict[str, Any]) -> Array:
        """A row of alphas for each ratio."""
        if not isinstance(self.alphas, Integral):
            return np.tile(
                np.sort(checks.non_negative_array(self.alphas, "alphas"))[::-1], (len(ratios), 1)
            )
        if not ratios.all():
            raise ValueError("An automatic grid needs l1_ratio above 0. Give alphas.")
        top = path(X, y, n_penalties=1, **options).l1[0]
        return np.outer(top / (2 * ratios), np.geomspace(1, self.eps, int(self.alphas)))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Choose the penalty, fit all rows with it, and return the estimator."""
        X, y, options = self._prepare(X, y, sample_weight)
        ratios, folds = np.atleast_1d(self.l1_ratio), list(check_cv(self.cv).split(X, y))
        alphas = self._grids(X, y, ratios, options)
        runs = [
            cv(X, y, folds=folds, **_penalties(row, ratio), **options)
            for row, ratio in zip(alphas, ratios, strict=True)
        ]
        errors = np.array([run.fold_error.T for run in runs])
        ratio, at = np.unravel_index(errors.mean(axis=2).argmin(), alphas.shape)
        self.alpha_ = alphas[ratio, at]
        self.l1_ratio_ = ratios[ratio]
        self.mse_path_ = np.squeeze(errors)
        self.alphas_ = (
            alphas if len(ratios) > 1 and isinstance(self.alphas, Integral) else alphas[0]
        )
        self._keep_fit(runs[ratio].path[at])
        return self


class LassoCV(ElasticNetCV):
    """Lasso with alpha chosen by cross-validation: `ElasticNetCV` with ``l1_ratio=1``."""

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        fit_intercept: bool = True,
        precompute: Any = "auto",
        max_iter: int = 1000,
        tol: float = 1e-4,
        copy_X: bool = True,
        cv: Any = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        positive: bool = False,
        random_state: Any = None,
        selection: str = "cyclic",
    ) -> None:
        super().__init__(l1_ratio=1.0, **_arguments(locals()))


def _arguments(names: dict[str, Any]) -> dict[str, Any]:
    """A constructor's parameters, from its local names."""
    return {name: value for name, value in names.items() if name not in ("self", "__class__")}
