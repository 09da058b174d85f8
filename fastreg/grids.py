"""The sequence of penalties that a path or cross-validation is asked for."""

from typing import Any

import numpy as np

from . import checks
from ._types import Array
from .problem import Problem
from .solvers.paths import Grid, wants_gram
from .solvers.penalty_ranges import entry_penalties, lasso_range, ridge_range


class GridRequest:
    """The caller's words for a sequence of penalties, checked before any data are read."""

    def __init__(self, l1: Any, l2: Any, l1_ratio: Any, n_penalties: Any, min_ratio: Any) -> None:
        self.count = checks.optional_count(n_penalties, "n_penalties", least=1) or 100
        self.ratio = None if l1_ratio is None else checks.non_negative(l1_ratio, "l1_ratio")
        self.min_ratio = None if min_ratio is None else checks.non_negative(min_ratio, "min_ratio")
        self.l2 = _penalties(l2, "l2")
        l2_is_grid = self.l2 is None or self.l2.ndim == 1
        self.l1 = _penalties((0.0 if l2_is_grid else "auto") if l1 is None else l1, "l1")
        if self.min_ratio is not None and not 0 < self.min_ratio <= 1:
            raise ValueError(f"min_ratio must be above 0 and at most 1, but it is {min_ratio}.")
        if self.ratio is not None and not 0 < self.ratio <= 1:
            raise ValueError(
                f"l1_ratio must be above 0 and at most 1, but it is {l1_ratio}. "
                'For ridge, use l2="auto".'
            )
        if self.ratio is not None and (l2_is_grid or self.l2 != 0):
            raise ValueError("l1_ratio sets l2, so give one or the other.")
        lengths = {
            len(values) for values in (self.l1, self.l2) if values is not None and values.ndim
        }
        if len(lengths) > 1:
            raise ValueError(
                f"Sequences of l1 and l2 pair up, but their lengths are {sorted(lengths)}."
            )
        automatic = self.l1 is None or self.l2 is None
        self.count = lengths.pop() if lengths else self.count if automatic else 1
        self.lasso = self.l1 is None or bool(self.l1.any())

    def grid(self, problem: Problem) -> Grid:
        l1, l2, data = self.l1, self.l2, problem.data
        if l1 is None or l2 is None:
            problem.centred(gram=wants_gram(problem, self.lasso, self.count))
        if l2 is None:
            top, bottom = ridge_range(problem)
            l2 = self._geometric(top, self.min_ratio or bottom / top)
        if l1 is None and (self.min_ratio or self.count == 1):
            top = float(entry_penalties(problem, float(l2.max())).max()) or 1.0
            l1 = self._geometric(top, self.min_ratio or 1.0)
        elif l1 is None:
            top, bottom = lasso_range(problem, float(l2.max()), 1e-3 if data.n > data.p else 1e-2)
            l1 = self._geometric(top, bottom / top)
        if self.ratio is not None:
            l2 = l1 * (1 - self.ratio) / (2 * self.ratio)
        return Grid(np.full(self.count, l1), np.full(self.count, l2))

    def _geometric(self, top: float, ratio: float) -> Array:
        return np.asarray(top * ratio ** (np.arange(self.count) / max(self.count - 1, 1)))


def _penalties(value: Any, name: str) -> Array | None:
    """The numbers given, or None for "auto"."""
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f'{name} must be a number, a sequence or "auto", but it is {value!r}.')
        return None
    values = checks.non_negative_array(value, name)
    if values.ndim > 1 or values.size == 0:
        raise ValueError(
            f"{name} must be a number or a non-empty sequence, but its shape is {values.shape}."
        )
    return values
