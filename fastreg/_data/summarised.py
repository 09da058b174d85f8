"""Data known only by their statistics, as `Moments` keep them."""

from collections.abc import Callable
from typing import Any, NoReturn

from fastreg._data.source import Result, Source
from fastreg._data.statistics import Statistics, checked
from fastreg._errors import UnsuitableSolverError
from fastreg._planning.costs import READ
from fastreg._planning.profile import Profile
from fastreg._runtime import memory
from fastreg._types import Array


class Summarised(Source):
    gram_given = True

    def __init__(self, statistics: Statistics, n: int, rounding: float | Array) -> None:
        super().__init__()
        self._statistics = checked(statistics)
        self.n = n
        self.k, self.p = statistics.xy.shape
        self.rounding = rounding

    def profile(self) -> Profile:
        size = self.p**2
        return Profile(
            self.n, self.p, self.k, size, READ * size, 0.0, 0.0, memory.fits, has_rows=False
        )

    def _total(self, function: Callable[..., Result], args: Any, by_row: Array | None) -> Result:
        self._lacks("run a pass")

    def _keep_targets(self, targets: Array) -> None:
        """The statistics are all that there is of them."""

    def _lacks(self, what: str) -> NoReturn:
        raise UnsuitableSolverError(
            'Moments keep no rows, which this solver needs. Use solver="auto", "cholesky", "cg", '
            '"gd" or "cd".'
        )
