"""A small problem as the compiled core takes it: plain arrays, and then a workspace of moments."""

from typing import Any

import numpy as np

from fastreg._data.convert import rounding_of
from fastreg._data.kinds import library_of
from fastreg._data.mixed import Mixed
from fastreg._inputs.frames import plain_numbers
from fastreg._inputs.labels import Layout, as_names
from fastreg._inputs.options import as_bounds, as_penalty_weights
from fastreg._inputs.rows import Rows
from fastreg._kernels.linalg.products import gram_workspace
from fastreg._kernels.small import moments, workspace
from fastreg._planning import costs
from fastreg._planning.planner import may_be_small
from fastreg._runtime import threads
from fastreg._types import Array, Levels, Names

NUMBERS = (int, float, np.float64)  # the types that need no check but of their range
NO_WEIGHTS = np.empty(0)
PLAIN_COLUMNS = np.array([[1.0], [1.0], [-np.inf], [np.inf]])  # the rows are named in `moments`
FLOAT64 = np.dtype(float)
_READ_IN_PLACE = {dtype: rounding_of(dtype) for dtype in map(np.dtype, "fdqi")}


class SmallProblem:
    """`small_problem` makes one, and `take_options` replaces any defaults."""

    n: int
    p: int
    values: Array  # X, or its transpose unless `by_rows`
    by_rows: bool
    y: Array
    targets: Array | None  # if there are several, of which y is the first
    weights: Array  # empty for none
    intercept: bool
    rounding: float  # the relative precision of the stored values
    feature_names: Names | None = None
    levels: Levels | None = None
    n_dropped = 0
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
            self.columns = np.array([[1.0], [1.0], [bounds[0]], [bounds[1]]])
            self.bounded = True
            return
        layout = Layout(self.p, True, self.feature_names, levels=self.levels)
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


def small_problem(
    X: Any, y: Any, weights: Any, intercept: Any, many: bool = False
) -> SmallProblem | None:
    """The problem, if its data are dense, small and plainly sound. `many` allows a 2-D y."""
    if type(X) is not np.ndarray:
        is_frame = type(X).__name__ == "DataFrame"
        return _from_frame(X, y, weights, intercept, many) if is_frame else None
    if X.ndim != 2 or type(intercept) is not bool:
        return None
    if (rounding := _READ_IN_PLACE.get(X.dtype)) is None:
        if X.dtype.kind not in "fiub" or X.size > costs.SMALL_EPOCH_VALUES:
            return None
        rounding = rounding_of(X.dtype)
        X = X.astype(float)
    n, p = X.shape
    targets = y if many and type(y) is np.ndarray and y.ndim == 2 and y.size else None
    if not may_be_small(n, p) or (y := as_vector(y if targets is None else y[:, 0], n)) is None:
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
    problem.targets = targets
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


def _from_frame(
    frame: Any, y: Any, weights: Any, intercept: Any, many: bool
) -> SmallProblem | None:
    """For a frame of pandas or Polars that holds plain numbers, where microseconds count."""
    library = library_of(frame)
    if library not in ("pandas", "polars") or not may_be_small(*frame.shape):
        return None
    index = frame.index if library == "pandas" else None
    y = _values_in_order(y, index)
    if weights is not None and (weights := _values_in_order(weights, index)) is None:
        return None
    if y is None or (values := plain_numbers(frame)) is None:
        return None
    if problem := small_problem(values, y, weights, intercept, many):
        problem.feature_names = as_names(frame.columns, "X")
    return problem


def _values_in_order(given: Any, index: Any) -> Array | None:
    """Those of an array, or of a Series whose rows surely match this index of pandas."""
    if type(given) is np.ndarray:
        return given
    if type(given).__name__ != "Series":
        return None
    library = library_of(given)
    if library == "pandas" and index is not None:
        is_plain = isinstance(given.dtype, np.dtype)
        return given.to_numpy() if is_plain and index.equals(given.index) else None
    return given.to_numpy() if library == "polars" else None


def small_rows(rows: Rows, intercept: Any, many: bool = False) -> SmallProblem | None:
    """The same for rows that have been read. A few dummies are quickest as plain columns."""
    X = rows.X
    layout = rows.layout
    if type(X) is Mixed and X.n * X.p <= costs.SMALL_EPOCH_VALUES:
        X = X.to_array()
    if type(X) is not np.ndarray or layout.target_names:
        return None
    problem = small_problem(X, rows.y, rows.weights, intercept, many)
    if problem is None or np.max(rows.rounding) != problem.rounding:
        return None
    problem.feature_names = layout.feature_names
    problem.levels = layout.levels
    problem.n_dropped = layout.n_dropped
    return problem


def _is_plain_pair(bounds: Any) -> bool:
    """Whether these bounds are two numbers, in order, of which one at least is finite."""
    if type(bounds) is not tuple or len(bounds) != 2:
        return False
    low, high = bounds
    are_numbers = type(low) in NUMBERS and type(high) in NUMBERS
    return are_numbers and low <= high and (abs(low) < 1e300 or abs(high) < 1e300)
