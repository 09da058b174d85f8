"""The sequence of penalties that a path or cross-validation is asked for."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from fastreg import _checks as checks
from fastreg._inputs.options import non_negative_array
from fastreg._solvers.paths import Grid
from fastreg._solvers.penalty_ranges import NullModel, entry_penalties, lasso_range, ridge_range
from fastreg._solvers.problem import Problem
from fastreg._types import Array

DEFAULT_COUNT = 100
TALL_DEPTH, WIDE_DEPTH = 1e-3, 1e-2  # the default `min_ratio`; wide data soon fit y exactly


class GridRequest:
    """The caller's words for a sequence of penalties, checked before any data are read."""

    def __init__(
        self, l1: Any, l2: Any, l1_ratio: Any, n_penalties: Any, min_ratio: Any, max_features: Any
    ) -> None:
        self.max_features = checks.optional_count(max_features, "max_features", least=1)
        self._min_ratio = _as_ratio(min_ratio, "min_ratio", "")
        self._l1_ratio = _as_ratio(l1_ratio, "l1_ratio", ' For ridge, use l2="auto".')
        self._l2 = _penalties(l2, "l2")
        l2_is_grid = not isinstance(self._l2, float)
        self._l1 = _penalties((0.0 if l2_is_grid else "auto") if l1 is None else l1, "l1")
        if self._l1_ratio is not None and (l2_is_grid or self._l2 != 0):
            raise ValueError("l1_ratio sets l2, so give one or the other.")
        self.count = self._count(checks.optional_count(n_penalties, "n_penalties", least=1))
        self.has_l1 = self._l1 is None or bool(np.count_nonzero(self._l1))

    def _count(self, asked: int | None) -> int:
        given = [values for values in (self._l1, self._l2) if values is not None]
        lengths = {len(values) for values in given if not isinstance(values, float)}
        if len(lengths) > 1:
            raise ValueError(
                f"Sequences of l1 and l2 pair up, but their lengths are {sorted(lengths)}."
            )
        if lengths:
            return lengths.pop()
        return 1 if len(given) == 2 else asked or DEFAULT_COUNT

    @property
    def is_automatic(self) -> bool:
        return self._l1 is None or self._l2 is None

    @property
    def is_descending(self) -> bool:
        """Whether neither penalty ever rises."""
        given = [values for values in (self._l1, self._l2) if isinstance(values, np.ndarray)]
        return not any(np.count_nonzero(values[1:] > values[:-1]) for values in given)

    def grid(self, problem: Problem) -> Grid:
        l1, l2 = self.penalties(partial(NullModel.of, problem))
        return Grid(np.full(self.count, l1), np.full(self.count, l2))

    def penalties(self, null_model: Callable[[], NullModel]) -> tuple[Array | float, Array | float]:
        """l1 and l2, each a number or a sequence. The data are asked for only if need be."""
        l2 = self._ridge_grid(null_model()) if self._l2 is None else self._l2
        l1 = self._l1
        if l1 is None:
            l1 = self._lasso_grid(null_model(), l2 if isinstance(l2, float) else float(l2.max()))
        if self._l1_ratio is not None:
            l2 = l1 * (1 - self._l1_ratio) / (2 * self._l1_ratio)
        return l1, l2

    def _ridge_grid(self, model: NullModel) -> Array:
        top, bottom = ridge_range(model)
        return self._geometric(top, self._min_ratio or bottom / top)

    def _lasso_grid(self, model: NullModel, l2: float) -> Array:
        if self._min_ratio or self.count == 1:
            top = float(entry_penalties(model, l2).max()) or 1.0
            return self._geometric(top, self._min_ratio or 1.0)
        depth = TALL_DEPTH if model.n > len(model.sd) else WIDE_DEPTH
        top, bottom = lasso_range(model, l2, depth)
        return self._geometric(top, bottom / top)

    def _geometric(self, top: float, ratio: float) -> Array:
        return np.asarray(top * ratio ** _exponents(self.count))


@lru_cache(maxsize=8)
def _exponents(count: int) -> Array:
    return np.linspace(0, 1, count)


def _as_ratio(value: Any, name: str, hint: str) -> float | None:
    if value is not None and not 0 < checks.non_negative(value, name) <= 1:
        raise ValueError(f"{name} must be above 0 and at most 1, but it is {value}.{hint}")
    return None if value is None else float(value)


def _penalties(value: Any, name: str) -> Array | float | None:
    """The number or numbers given, or None for "auto"."""
    if isinstance(value, str):
        if value != "auto":
            raise ValueError(f'{name} must be a number, a sequence or "auto", but it is {value!r}.')
        return None
    if type(value) in (int, float) and 0 <= value < 1e300:  # the usual case, in a tenth of the time
        return float(value)
    values = non_negative_array(value, name)
    if values.ndim > 1 or values.size == 0:
        raise ValueError(
            f"{name} must be a number or a non-empty sequence, but its shape is {values.shape}."
        )
    return values if values.ndim else float(values)
