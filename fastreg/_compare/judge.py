"""How far an answer is from an accurate one."""

import warnings
from typing import Any

import numpy as np

from fastreg._compare.task import Task
from fastreg._data.convert import as_matrix
from fastreg._errors import ConvergenceWarning
from fastreg._types import Array

REFINED = 1e-14  # the tolerance of the accurate answer


def coef_of(answer: Any) -> Array:
    return np.asarray(getattr(answer, "coef", answer), float)


class Judge:
    def __init__(self, task: Task) -> None:
        self._task = task
        limits = {"tol": REFINED} if task.family == "gaussian" else {}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            result = task.by_fastreg(**limits)
        if task.family != "gaussian" and not np.all(result.converged):
            raise ValueError(
                "This problem has no optimum to race to: a column separates the outcomes. "
                "Add a penalty, such as l2=1e-3."
            )
        self._best = result.coef
        has_full_rank = np.all(getattr(result, "rank", None) == task.X.shape[-1])
        self._is_unique = bool(np.all(task.l2) or has_full_rank)

    def error(self, answer: Any) -> float:
        """Relative, in the coefficients if they are unique.

        Otherwise it is in what all optimal ones share: their fitted values, and for a lasso the sum
        of their sizes.
        """
        coef, best = coef_of(answer), self._best
        if coef.shape != best.shape:
            found = "None" if answer is None else f"shape {coef.shape}"
            raise ValueError(f"it returned {found}, not coefficients of shape {best.shape}")
        if not np.isfinite(coef).all():
            return np.inf
        if self._is_unique:
            return float(np.linalg.norm(coef - best) / (np.linalg.norm(best) or 1.0))
        error = self._fitted_norm(coef - best) / (self._fitted_norm(best) or 1.0)
        if "l1" not in self._task.features:
            return error
        size = np.abs(best).sum()
        return max(error, float((np.abs(coef).sum() - size) / (size or 1.0)))

    def _fitted_norm(self, coef: Array) -> float:
        X = self._task.X
        if self._task.job == "stack":
            return float(np.linalg.norm(np.einsum("mnp,mp->mn", X, coef)))
        by_model = np.ascontiguousarray(
            np.atleast_2d(coef.T if self._task.job == "targets" else coef)
        )
        return float(np.linalg.norm(as_matrix(X).matmul(by_model, np.zeros(X.shape[1]))))
