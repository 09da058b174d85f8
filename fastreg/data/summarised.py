"""Data known only by their statistics, as `Moments` keep them."""

from collections.abc import Callable
from typing import Any

from .._types import Array
from ..errors import UnsuitableSolverError
from .dense import READ
from .source import Result, Source, checked
from .sums import Statistics


class Summarised(Source):
    has_rows = False

    def __init__(self, known: Statistics, n: int, rounding: float | Array) -> None:
        super().__init__()
        self.known, self.n, self.rounding = checked(known), n, rounding
        self.k, self.p = known.xy.shape
        self.pass_seconds, self.gram_seconds = READ * self.p**2, 0.0

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        raise UnsuitableSolverError(
            'Moments keep no rows, which this solver needs. Use solver="auto", "cholesky", "cg", '
            '"gd" or "cd".'
        )

    def fold(self, function: Callable[..., Result], state: Result, rng: Any, *args: Any) -> Result:
        return self._total(function, args, None)

    def evaluate(self, target: int, centre: Array, point: Array) -> Array:
        return self.evaluate_on_moments(target, centre, point)
