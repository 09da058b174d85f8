"""Logistic regression and the ridge classifier, with scikit-learn's interface."""

from typing import Any, Self

import numpy as np
from sklearn import linear_model
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.class_weight import compute_class_weight, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import column_or_1d

from fastreg import _checks as checks
from fastreg._api.fit import fit
from fastreg._types import Array, Data
from fastreg.estimators._base import LinearModel, elastic_net, total_weight
from fastreg.estimators.ridge import RidgeModel

_L1_RATIOS = {"l2": 0.0, "l1": 1.0}


class _Classifier(LinearModel):
    _has_numeric_y = False

    def decision_function(self, X: Data) -> Array:
        """Compute the linear predictor: a column for each class, or for two classes one vector."""
        scores = self._linear(X)
        return scores[:, 0] if scores.shape[1:] == (1,) else scores


class LogisticRegression(_Classifier, linear_model.LogisticRegression):
    """Logistic regression for two classes, as `sklearn.linear_model.LogisticRegression`.

    Parameters
    ----------
    C : float, default 1
        The inverse strength of the penalty. Infinity means none.
    alpha : float, default 1
        From scikit-learn 1.10, the strength itself, which may be given in place of `C`.
    l1_ratio, penalty, fit_intercept, class_weight
        As in scikit-learn. The intercept is never penalised.
    dual, tol, intercept_scaling, random_state, solver, max_iter, verbose, warm_start, n_jobs
        Accepted, with no effect: the optimum is always reached.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_
    """

    _many_targets = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit X and y, with any weight for each row, and return the estimator."""
        features, labels, options = self._prepare(X, y, sample_weight)
        check_classification_targets(labels)
        self.classes_, outcomes = np.unique(labels, return_inverse=True)
        if (count := len(self.classes_)) != 2:
            way_out = " Wrap it in OneVsRestClassifier for more." * (count > 2)
            raise ValueError(
                "Only binary classification is supported. LogisticRegression needs two classes, "
                f"but y has {count} class{'es' * (count > 1)}.{way_out}"
            )
        if options["weights"] is not None and not np.bincount(outcomes, options["weights"]).all():
            raise ValueError("LogisticRegression needs two classes, but one class has no weight.")
        if self.class_weight is not None:
            weights = options["weights"]
            of_class = compute_class_weight(
                self.class_weight, classes=self.classes_, y=labels, sample_weight=weights
            )
            options["weights"] = of_class[outcomes] * (1.0 if weights is None else weights)
        penalties = elastic_net(self._alpha() / total_weight(outcomes, options), self._l1_ratio())
        result = fit(features, outcomes, family="binomial", **penalties, **options)
        self.coef_ = result.coef[None].copy()
        self.intercept_ = np.array([result.intercept])
        self.n_iter_ = np.array([max(result.n_iter, 1)])
        return self

    def _alpha(self) -> float:
        """The strength of the penalty, beside a loss that is summed over the rows."""
        C: Any = getattr(self, "C", "deprecated")
        alpha = checks.non_negative(getattr(self, "alpha", 1.0), "alpha")
        if C == "deprecated":
            return alpha
        if alpha != 1:
            raise ValueError("LogisticRegression takes either alpha or C, but not both.")
        if getattr(self, "penalty", "l2") is None or np.inf == C:
            return 0.0
        checks.optional_positive(C, "C")
        return float(1 / C)

    def _l1_ratio(self) -> Any:
        """From version 1.8, scikit-learn reads `l1_ratio` alone."""
        penalty = getattr(self, "penalty", "deprecated")
        if penalty not in (None, "deprecated", "elasticnet", *_L1_RATIOS):
            raise ValueError(f'penalty must be "l1", "l2", "elasticnet" or None, not {penalty!r}.')
        given = self.l1_ratio if penalty == "elasticnet" else self.l1_ratio or 0.0
        return _L1_RATIOS.get(penalty, given)


class RidgeClassifier(_Classifier, RidgeModel, linear_model.RidgeClassifier):
    """Ridge on targets of -1 and 1, as `sklearn.linear_model.RidgeClassifier`.

    Parameters
    ----------
    alpha, fit_intercept, positive, class_weight
        As in scikit-learn.
    copy_X, max_iter, tol, solver, random_state
        Accepted, with no effect.

    Attributes
    ----------
    classes_, coef_, intercept_, n_iter_, solver_
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False  # several labels are allowed, several outputs not
        return tags

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit X and y, with any weight for each row, and return the estimator."""
        features, labels, options = self._prepare(X, y, sample_weight)
        if not type_of_target(labels, raise_unknown=True).startswith("multilabel"):
            labels = column_or_1d(labels, warn=True)
        self._label_binarizer = LabelBinarizer(pos_label=1, neg_label=-1)
        signs = self._label_binarizer.fit_transform(labels)
        self.classes_ = self._label_binarizer.classes_
        if self.class_weight:
            weights = 1.0 if options["weights"] is None else options["weights"]
            options["weights"] = weights * compute_sample_weight(self.class_weight, labels)
        self.solver_ = self._fit_at(self.alpha, features, signs, options)
        self.n_iter_ = 1
        return self
