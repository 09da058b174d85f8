"""What `fit_many` and `rolling` ask of the stages: data, a model, and the rows of each fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg import _checks as checks
from fastreg._data.block import DROP_OR_IMPUTE
from fastreg._inputs.distinct import MISSING
from fastreg._inputs.groups import Labels, Sorted
from fastreg._inputs.labels import Layout
from fastreg._inputs.options import as_bounds
from fastreg._inputs.stacks import Stack, is_whole
from fastreg._kernels.many.batch import Records
from fastreg._kernels.many.rows import Rows
from fastreg._solvers.variance.sandwich import LEVERAGE_POWER
from fastreg._types import Array, Range


@dataclass(frozen=True)
class Model:
    l1: float
    l2: float
    bounds: tuple[Array, Array] | None
    intercept: bool
    se: bool
    robust: str | None
    min_rows: int

    @property
    def is_smooth(self) -> bool:
        return self.l1 == 0 and self.bounds is None


def as_model(
    layout: Layout, l1: Any, l2: Any, bounds: Any, intercept: Any, se: Any, min_rows: Any
) -> Model:
    l1 = checks.non_negative(l1, "l1")
    l2 = checks.non_negative(l2, "l2")
    bounds = None if bounds is None else as_bounds(bounds, layout)
    intercept = checks.flag(intercept, "intercept")
    robust = se if isinstance(se, str) and se in LEVERAGE_POWER else None
    se = bool(robust) or checks.flag(se, 'se, unless it is "HC0" to "HC3",')
    if se and (l1 or l2 or bounds):
        raise ValueError("se is for least squares only. Leave it out, or the penalties and bounds.")
    unpenalised = intercept + (0 if l1 or l2 else layout.p)
    min_rows = checks.optional_count(min_rows, "min_rows")
    min_rows = max(unpenalised if min_rows is None else min_rows, 1)
    return Model(l1, l2, bounds, intercept, se, robust, min_rows)


def require_labelled(is_missing: Array, name: str, drop: bool) -> None:
    if not drop and is_missing.any():
        row = np.argmax(is_missing)
        raise ValueError(f"{name} has a missing value, first in row {row}. {DROP_OR_IMPUTE}")


def sorted_by(labels: Labels | None, n: int, drop: bool) -> Sorted:
    if labels is None:
        return Sorted.as_one_group(n)
    groups = Sorted.by(labels.codes, len(labels.values))
    if groups.bounds[-1] < n:
        require_labelled(labels.codes == MISSING, "groups", drop)
    return groups


def counts_of(records: Records) -> Array:
    """A view whose columns `N` and `RANK` are the two counts of each record."""
    return records.figures.view(np.int32)


class Tally(NamedTuple):
    """What a kernel met in its part of the fits."""

    dropped: Array  # rows, of each series or in all
    is_invalid: bool


class Member(NamedTuple):
    """The rows of one fit."""

    problem: int
    rows: Any  # a slice, or their numbers
    fading: Callable[[Array], Array] = np.ones_like  # their decay, given which are usable
    is_complete: bool = True


@dataclass(frozen=True)
class Job(ABC):
    data: Stack
    groups: Sorted
    model: Model
    drop: bool

    @property
    def positions(self) -> int:
        return int(self.groups.bounds[-1])

    @property
    def units(self) -> int:
        """The work is shared out by position, counted through one problem after another."""
        return self.data.problems * self.positions

    @property
    @abstractmethod
    def count(self) -> int:
        """Of the records."""

    @property
    @abstractmethod
    def fits(self) -> int:
        """The records that a kernel writes. The others belong to rows with no group or time."""

    @abstractmethod
    def record_of(self, fits: Array) -> Array:
        """For fits that are numbered in the order in which the kernel meets them."""

    @property
    @abstractmethod
    def mean_rows(self) -> float:
        """About how many rows a fit has."""

    @abstractmethod
    def seconds(self) -> float:
        """What the first stage is expected to take on one thread."""

    @abstractmethod
    def workspace(self) -> float:
        """The float64 values that a thread allocates in the first stage."""

    @abstractmethod
    def task(self, rows: Rows, dtype: Any, records: Records) -> Callable[[Range], Tally]:
        """A function that solves the fits of a range of the units, in this precision."""

    @abstractmethod
    def member(self, fit: int) -> Member:
        """The rows of a fit."""

    def count_dropped(self) -> Array:
        """The rows of each problem that have a group and a missing value."""
        rows = self.groups.rows(slice(self.positions))
        wholes = (is_whole(*self.data.of(at, rows)) for at in range(self.data.problems))
        return np.array([np.count_nonzero(~whole) for whole in wholes])

    def rows(self) -> Rows:
        data = self.data
        weights = np.ones((1, 1)) if data.weights is None else data.weights
        shape = data.problems, data.n
        slabs = np.zeros((1, 1), data.X.dtype) if data.layout.single else _slabs(data.X)
        return Rows(
            _of_any_layout(data.X, (*shape, data.layout.p)),
            _of_any_layout(data.y, shape),
            _of_any_layout(weights, shape),
            _of_any_layout(slabs, (data.problems, slabs.shape[1])),
            data.weights is not None,
            False,
            self.groups.order,
            0.0,
            np.empty(0),
        )


def _slabs(X: Array) -> Array:
    for turned in (X, X.transpose(0, 2, 1)):
        if turned[0].flags.c_contiguous and turned.size:
            return turned.reshape(len(X), -1)
    return np.zeros((1, 1), X.dtype)


def _of_any_layout(array: Array, shape: tuple[int, ...]) -> Array:
    return np.broadcast_to(array[..., None], (*shape, 2))
