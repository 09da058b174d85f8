"""A small problem as the compiled core takes it: plain arrays, and then a workspace of moments."""

from typing import Any

import numpy as np

from fastreg._data.convert import real_array, rounding_of
from fastreg._data.kinds import is_frame, is_series
from fastreg._inputs.frames import read_frame
from fastreg._inputs.labels import Layout, require_same_rows
from fastreg._inputs.options import as_bounds, as_penalty_weights
from fastreg._kernels.linalg.products import gram_workspace
from fastreg._kernels.small import moments, workspace
from fastreg._planning import costs
from fastreg._planning.planner import may_be_small
from fastreg._runtime import threads
from fastreg._types import Array, Names

NUMBERS = (int, float, np.float64)  # the types that need no check but of their range
NO_WEIGHTS = np.empty(0)
PLAIN_COLUMNS = np.array([[1.0], [-np.inf], [np.inf]])  # the rows are named in `moments`
FLOAT64 = np.dtype(float)
_READ_IN_PLACE = {dtype: rounding_of(dtype) for dtype in map(np.dtype, "fdqi")}


class SmallProblem:
    """`small_problem` makes one, and `take_options` replaces any defaults."""

    n: int
    p: int
    values: Array  # X, or its transpose unless `by_rows`
    by_rows: bool
    y: Array
    weights: Array  # empty for none
    intercept: bool
    rounding: float  # the relative precision of the stored values
    feature_names: Names | None = None
    standardize = False
    columns = PLAIN_COLUMNS  # the penalty weights and bounds
    bounded = False
    unpenalised = 0  # columns
    null: Array | None = None  # rows that span the dependences among them, once those are found

    @property
    def rows(self) -> int:
        """Those of positive weight."""
        return int(np.count_nonzero(self.weights)) if len(self.weights) else self.n

    def take_options(self, standardize: Any, penalty_weights: Any, bounds: Any) -> bool:
        """Say whether the core can serve them."""
        self.standardize = standardize
        if penalty_weights is not None or bounds is not None:
            self._take_columns(penalty_weights, bounds)
        return standardize is False or (standardize is True and self.intercept)

    def _take_columns(self, penalty_weights: Any, bounds: Any) -> None:
        if penalty_weights is None and _is_plain_pair(bounds):
            self.columns = np.array([[1.0], [bounds[0]], [bounds[1]]])
            self.bounded = True
            return
        layout = Layout(self.p, True, self.feature_names)
        self.columns = PLAIN_COLUMNS.repeat(self.p, axis=1)
        if penalty_weights is not None:
            given = as_penalty_weights(penalty_weights, layout)
            self.columns[moments.PENALTY_WEIGHT] = given
            self.unpenalised = self.p - int(np.count_nonzero(given))
        if bounds is not None and (sides := as_bounds(bounds, layout)):
            self.columns[moments.LOWER_BOUND :] = sides
            self.bounded = True

    def fill(self, work: Array, weights: Array) -> bool:
        """Write the moments under these weights. Say whether they kept all their digits."""
        options = self.intercept, self.standardize, self.columns
        if self.values.size <= costs.FEW_VALUES:
            return moments.of_few_values(self.values, self.by_rows, self.y, weights, *options, work)
        self._sum_products(weights, work)
        return moments.finish(work, self.p, *options)

    def _sum_products(self, weights: Array, work: Array) -> None:
        data = self.values, self.by_rows, self.y, weights, self.intercept
        if self.n * self.p * (self.p + 20) <= costs.SMALL_ON_ONE_THREAD or self.n < self.p:
            moments.sum_products(*data, (0, self.n), work)
            return

        def sum_rows(start: int, stop: int) -> Array:
            own = np.empty(workspace.shape(self.p)) if start else work
            moments.sum_products(*data, (start, stop), own)
            return own[: own.shape[1]]

        seconds = costs.dense_gram(self.n, self.p + 1)
        with np.errstate(all="ignore"):
            threads.total(sum_rows, self.n, seconds, workspace=2 * gram_workspace(self.p))


def small_problem(X: Any, y: Any, weights: Any, intercept: Any) -> SmallProblem | None:
    """The problem, if it has one target, and its data are dense, small and plainly sound."""
    if type(X) is not np.ndarray:
        return _from_frame(X, y, weights, intercept) if is_frame(X) else None
    if X.ndim != 2 or type(intercept) is not bool:
        return None
    if (rounding := _READ_IN_PLACE.get(X.dtype)) is None:
        if X.dtype.kind not in "fiub" or X.size > costs.SMALL_EPOCH_VALUES:
            return None
        rounding = rounding_of(X.dtype)
        X = X.astype(float)
    n, p = X.shape
    if not may_be_small(n, p) or (y := as_vector(y, n)) is None:
        return None
    if (weights := NO_WEIGHTS if weights is None else as_vector(weights, n)) is None:
        return None
    problem = SmallProblem()
    problem.n = n
    problem.p = p
    flags = X.flags
    problem.by_rows = not flags.f_contiguous
    problem.values = (X if flags.c_contiguous else X.copy()) if problem.by_rows else X.T
    problem.y = y
    problem.weights = weights
    problem.intercept = intercept
    problem.rounding = rounding
    return problem


def as_vector(values: Any, n: int) -> Array | None:
    """n numbers as contiguous float64, or None."""
    if type(values) is not np.ndarray or values.shape != (n,):
        return None
    if values.dtype is FLOAT64 and values.flags.c_contiguous:
        return values
    return values.astype(float) if values.dtype.kind in "fiub" else None


def _from_frame(frame: Any, y: Any, weights: Any, intercept: Any) -> SmallProblem | None:
    n, p = getattr(frame, "shape", (None, 0)) if hasattr(frame, "__array__") else (None, 0)
    if type(n) is not int or not may_be_small(n, p) or getattr(y, "ndim", 1) != 1 or is_frame(y):
        return None
    if type(y) is not np.ndarray or weights is not None:
        require_same_rows(X=frame, y=y, weights=weights)
    X, names, rounding = read_frame(frame, "X")
    if type(X) is not np.ndarray or (
        rounding is not None and rounding.max() != rounding_of(X.dtype)
    ):
        return None
    y = real_array(y, "y") if is_series(y) else y
    weights = real_array(weights, "weights") if is_series(weights) else weights
    if problem := small_problem(X, y, weights, intercept):
        problem.feature_names = names
    return problem


def _is_plain_pair(bounds: Any) -> bool:
    """Whether these bounds are two numbers, in order, of which one at least is finite."""
    if type(bounds) is not tuple or len(bounds) != 2:
        return False
    low, high = bounds
    are_numbers = type(low) in NUMBERS and type(high) in NUMBERS
    return are_numbers and low <= high and (abs(low) < 1e300 or abs(high) < 1e300)
