"""A checked problem, the options for solving it, and what a solver returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from . import memory
from ._types import Array
from .data.block import Models
from .data.dense import READ
from .data.source import Source
from .data.sums import Statistics
from .kernels.descent import Trace
from .kernels.penalty import EPS, Penalty


@dataclass(frozen=True)
class Centred:
    """Second moments about the centre: the means with an intercept, and zero without."""

    centre: Array
    y_centre: Array
    sd: Array  # zero for a column that is constant up to rounding
    xy: Array
    yy: Array
    gram: Array | None


@dataclass
class Problem:
    data: Source
    intercept: bool = True
    standardize: bool = False
    penalty_weights: Array | None = None
    bounds: tuple[Array, Array] | None = None
    unit: float = 1.0  # what the caller's X was divided by, to keep its squares in range
    _centred: Centred | None = field(default=None, init=False)

    def on(self, data: Source) -> "Problem":
        return replace(self, data=data)

    def in_units_of(self, unit: float) -> "Problem":
        bounds = self.bounds and (self.bounds[0] * unit, self.bounds[1] * unit)
        return replace(self, data=self.data.in_units_of(unit), bounds=bounds, unit=unit)

    def centred(self, gram: bool = False) -> Centred:
        if self._centred is None or (gram and self._centred.gram is None):
            self._centred = self.centre(self.data.statistics(gram))
        return self._centred

    @cached_property
    def evenly_weighted(self) -> Source:
        """The data on which to judge dependence, which is a property of the stored values."""
        return self.data.evenly_weighted()

    def _constant(self, found: Statistics) -> Array:
        if self.evenly_weighted is not self.data:
            found = self.evenly_weighted.statistics()
        return (found.variance <= (EPS * found.mean) ** 2)[: self.data.p]

    def centre(self, found: Statistics) -> Centred:
        p, mean, variance, gram = self.data.p, found.mean, np.maximum(found.variance, 0), found.gram
        if self.intercept:
            sd = np.sqrt(variance[:p])
            sd[self._constant(found)] = 0.0
            return Centred(mean[:p], mean[p:], sd, found.xy, variance[p:], gram)
        squares, xy = variance + mean**2, found.xy + np.outer(mean[p:], mean[:p])
        gram = None if gram is None else gram + np.outer(mean[:p], mean[:p])
        return Centred(
            np.zeros(p), np.zeros(self.data.k), np.sqrt(squares[:p]), xy, squares[p:], gram
        )

    @cached_property
    def _unit_penalty(self) -> Penalty:
        p = self.data.p
        l1_weights = l2_weights = (
            np.ones(p) if self.penalty_weights is None else self.penalty_weights
        )
        if self.standardize:
            found = self.data.statistics()
            variance = np.where(self._constant(found), 1.0, found.variance[:p])
            l1_weights, l2_weights = l1_weights * np.sqrt(variance), l2_weights * variance
        elif self.unit != 1:
            l1_weights, l2_weights = l1_weights / self.unit, l2_weights / self.unit**2
        low, high = self.bounds or (np.full(p, -np.inf), np.full(p, np.inf))
        return Penalty(1.0, 1.0, l1_weights, l2_weights, low, high)

    def penalty(self, l1: float, l2: float) -> Penalty:
        """Ask for any Gram matrix first: `standardize` needs statistics, and would add a pass."""
        return Penalty(float(l1), float(l2), *self._unit_penalty[2:])

    def ridge(self, l2: float) -> Array:
        return l2 * self._unit_penalty.l2_weights if l2 else np.zeros(self.data.p)

    def prefers_gram(self, passes: float) -> bool:
        """Whether this many passes cost more than as many products with the Gram matrix."""
        data = self.data
        on_gram = data.gram_seconds * (not data.has_gram) + passes * READ / 2 * data.p**2
        return not data.has_rows or (
            on_gram <= passes * data.pass_seconds and memory.fits(4 * data.p**2)
        )

    def intercepts(self, coef: Array, targets: Any, centred: Centred | None = None) -> Array:
        """The best intercept for each row of `coef`."""
        centred = centred or self.centred()
        return np.asarray(centred.y_centre[targets] - np.einsum("mj,j->m", coef, centred.centre))

    def losses(self, coef: Array, targets: Array) -> Array:
        """The loss of each row of `coef`, with its best intercept."""
        centred = self.centred()
        return self.data.losses(Models(coef, centred.y_centre[targets], centred.centre, targets))


@dataclass(frozen=True)
class Controls:
    tol: float | None = None
    max_iter: int | None = None
    init: Array | None = None  # (k, p + 1): coefficients, then the intercept
    history: bool | str = False

    @property
    def needs_iterations(self) -> bool:
        return bool(self.history) or self.tol == 0


@dataclass
class Solution:
    """A row for each target of a fit, or for each penalty of a path."""

    solver: str
    coef: Array
    intercept: Array
    loss: Array
    n_iter: Array
    converged: Array
    gap: Array  # NaN where no bound is proven
    rank: int | None = None
    condition: float | None = None
    history: list[Trace] | None = None
    columns: tuple[int, ...] | None = None  # if known, the only ones that may be non-zero
    advice: str = ""  # what to do, if a row stopped short

    @staticmethod
    def direct(solver: str, coef: Array, intercept: Array, loss: Array) -> "Solution":
        count = len(coef)
        ones = np.ones(count, np.intp)
        return Solution(solver, coef, intercept, loss, ones, ones > 0, np.full(count, np.nan))

    def _arrays(self) -> dict[str, Array]:
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def take(self, rows: Any) -> "Solution":
        return replace(self, **{name: value[rows] for name, value in self._arrays().items()})

    def put(self, rows: Array, other: "Solution") -> None:
        """Overwrite these rows with those of `other`."""
        for name, value in self._arrays().items():
            value[rows] = vars(other)[name]

    @staticmethod
    def stack(parts: list["Solution"]) -> "Solution":
        if len(parts) == 1:
            return parts[0]
        arrays: Any = {
            name: np.concatenate([vars(part)[name] for part in parts])
            for name in parts[0]._arrays()
        }
        history = [trace for part in parts for trace in part.history or []] or None
        return replace(
            parts[0],
            **arrays,
            history=history,
            columns=None,
            advice=max(part.advice for part in parts),
        )
