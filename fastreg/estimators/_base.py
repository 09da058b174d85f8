"""What the estimators share: scikit-learn's input conventions, and prediction."""

from functools import cache
from inspect import signature
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import check_is_fitted, validate_data

from fastreg import _checks as checks
from fastreg._data.convert import as_weights, real_array
from fastreg._data.kinds import is_sparse
from fastreg._types import Array, Data
from fastreg.results import Fit

# fastreg finds values that are not finite within its own pass.
_LIGHT_CHECKS = {"accept_sparse": True, "ensure_all_finite": False}
# These have no effect here. A name that scikit-learn would refuse is a mistake all the same.
_CHOICES = {
    "solver": (
        "auto",
        "svd",
        "cholesky",
        "lsqr",
        "sparse_cg",
        "sag",
        "saga",
        "lbfgs",
        "liblinear",
        "newton-cd",
        "newton-cd-gram",
        "newton-cg",
        "newton-cholesky",
    ),
    "selection": ("cyclic", "random"),
    "gcv_mode": (None, "auto", "svd", "eigen"),
}
# Those of scikit-learn 1.7 to 1.10, which are either honoured or known to change nothing.
_KNOWN_PARAMETERS = (
    "C alpha alpha_per_target alphas class_weight copy_X cv dual eps fit_intercept gcv_mode "
    "intercept_scaling l1_ratio max_iter n_alphas n_jobs penalty positive precompute random_state "
    "scoring selection solver store_cv_results tol verbose warm_start"
)


@cache
def _unknown_defaults(kind: type) -> dict[str, Any]:
    """The parameters that this class inherits from another release of scikit-learn."""
    theirs = next(base for base in kind.__mro__ if base.__module__.startswith("sklearn.linear_"))
    parameters = signature(theirs).parameters
    return {
        name: parameters[name].default for name in parameters.keys() - _KNOWN_PARAMETERS.split()
    }


class LinearModel:
    """Goes before one of scikit-learn's classes, which brings its parameters and their routing."""

    fit_intercept: bool
    coef_: Array
    intercept_: Any
    _many_targets = True
    _has_numeric_y = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.array_api_support = False
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = self._many_targets
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Array, dict[str, Any]]:
        """X, y, and the keywords for fastreg."""
        self._check_inherited_parameters()
        plain = _is_plain(X, 2) and _is_plain(y, 1)  # the full checks take longer than a small fit
        X, y = validate_data(
            self,
            X,
            y,
            skip_check_array=plain,
            multi_output=self._many_targets,
            y_numeric=self._has_numeric_y,
            **_LIGHT_CHECKS,
        )
        if is_sparse(y) or (self._has_numeric_y and not plain):
            y = real_array(y, "y")
        if sample_weight is not None:
            weights = real_array(sample_weight, "sample_weight")
            sample_weight = as_weights(np.full(len(y), weights) if weights.ndim == 0 else weights)
            if not sample_weight.any():
                raise ValueError("sample_weight must hold at least one non-zero weight.")
        bounds = (0, np.inf) if getattr(self, "positive", False) else None
        return X, y, {"intercept": self.fit_intercept, "weights": sample_weight, "bounds": bounds}

    def _check_inherited_parameters(self) -> None:
        kind: type = type(self)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name, choices[0])) not in choices:
                raise ValueError(
                    f"The {name!r} parameter of {kind.__name__} must be one of {choices}, "
                    f"but it is {value!r}."
                )
        for name, default in _unknown_defaults(kind).items():
            if not np.array_equal(getattr(self, name, default), default):
                raise ValueError(
                    f"fastreg's {kind.__name__} does not support the {name!r} parameter. Leave it "
                    f"at {default!r}, or use scikit-learn's class."
                )

    def _routed(self, sample_weight: Any, params: dict[str, Any]) -> Any:
        """The metadata for the splitter and any scorer, or None unless routing is switched on."""
        if get_config()["enable_metadata_routing"]:
            weights = {} if sample_weight is None else {"sample_weight": sample_weight}
            return process_routing(self, "fit", **weights, **params)
        if params:
            raise ValueError(
                f"{type(self).__name__}.fit got {sorted(params)}, which it can pass on only after "
                "sklearn.set_config(enable_metadata_routing=True)."
            )
        return None

    def _keep(self, coef: Array, intercept: Any, flatten: bool = True) -> None:
        """Store a result. Except in `LinearRegression`, one column of y gives a flat `coef_`."""
        self.coef_ = coef[:, 0].copy() if flatten and coef.shape[1:] == (1,) else coef.T.copy()
        self.intercept_ = np.array(intercept)[()] if self.fit_intercept else 0.0

    def _linear(self, X: Data) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, skip_check_array=_is_plain(X, 2), **_LIGHT_CHECKS)
        coef = real_array(self.coef_, "coef_")  # which `sparsify` makes sparse
        return np.asarray(Fit(coef.T, self.intercept_, np.nan, np.nan).predict(X))


class Regressor(LinearModel):
    def predict(self, X: Data) -> Array:
        """Predict y.

        Parameters
        ----------
        X : array, sparse matrix or data frame of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return self._linear(X)


def _is_plain(array: Any, ndim: int) -> bool:
    return (
        type(array) is np.ndarray
        and array.ndim == ndim
        and array.size > 0
        and array.dtype.kind == "f"
    )


def elastic_net(alpha: Any, l1_ratio: Any) -> dict[str, Any]:
    """fastreg's penalties for those of scikit-learn, whose loss is half as large."""
    if checks.non_negative(l1_ratio, "l1_ratio") > 1:
        raise ValueError(f"l1_ratio must be between 0 and 1, but it is {l1_ratio}.")
    return {"l1": 2 * alpha * l1_ratio, "l2": alpha * (1 - l1_ratio)}


def total_weight(y: Array, options: dict[str, Any]) -> float:
    return float(len(y) if options["weights"] is None else options["weights"].sum())
