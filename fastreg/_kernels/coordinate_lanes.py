"""The sweeps of `coordinate` on sparse columns, with a penalty of a path in each lane of a vector.

A sparse column is read an item at a time, so one penalty leaves the vector units idle. Here each
item updates the residuals of all the lanes, for about twice the cost of one. Arrays of the state
have a column for each lane.

The Newton steps of a family also differ in their row weights. The columns are then `Reweighted`,
and their means and variances have a column for each lane too.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.coordinate import DEPTH, ROUND_GAIN, Columns, solve_for_weights
from fastreg._kernels.jit.aligned import lane_zeros
from fastreg._kernels.jit.compile import allocating, helper, implements, inline, kernel
from fastreg._kernels.jit.lanes import any_lane, equal, magnitude, where
from fastreg._kernels.jit.numbers import get, only, put
from fastreg._kernels.jit.simd import LANES, clamp, muladd, splat
from fastreg._kernels.linalg.cholesky import SPARE_ROWS
from fastreg._kernels.linalg.storage import Compressed, CompressedGram
from fastreg._kernels.penalty import Penalty
from fastreg._types import Array

L1, L2 = range(2)  # the rows of `Lanes.penalties`
FAINT = 0.25  # a weighted change from zero that is too small to make
CRAWLING = 0.6  # sweeps crawl if `DEPTH` of them leave this share of the change
LAGGING = 0.2  # a column then lags if its change is this share of the largest
COLUMN_COST = 8  # in stored values, of visiting a column
MOST_REPEATS = 200


class Lanes(NamedTuple):
    penalties: Array
    coef: Array
    residual: Array  # as in `SweepState`; for a Gram matrix, `X.T @ residual`
    spare: Array  # as large
    history: Array  # the coefficients of the support, before and after each of `DEPTH` sweeps


class Reweighted(NamedTuple):
    """Sparse columns with each lane's own row weights. The residual is kept times its weight."""

    indptr: Array
    indices: Array
    data: Array
    weights: Array  # they sum to one


def empty_lanes(n: int, p: int) -> Lanes:
    return Lanes(*map(lane_zeros, [(2,), (p,), (n,), (n,), (DEPTH + 1, p)]))


def _dot(X: Any, j: int, residual: Array) -> Any:
    """Column j times each lane's residual."""
    raise NotImplementedError("only kernels can call this")


@implements(_dot, Compressed)
@implements(_dot, Reweighted)
def _column_dot(X: Compressed, j: int, residual: Array) -> Any:
    a = b = c = d = splat(0.0)  # four sums take turns, which hides the latency of one
    for at in range(np.uintp(X.indptr[j]), np.uintp(X.indptr[j + 1])):
        a, b, c, d = b, c, d, muladd(splat(X.data[at]), get(residual, X.indices[at]), a)
    return (a + b) + (c + d)


@implements(_dot, CompressedGram)
def _gram_dot(X: CompressedGram, j: int, residual: Array) -> Any:
    return get(residual, j)


def _weigh(X: Any, row: int, value: Any) -> Any:
    """Times the row's weight in each lane, unless the columns hold it."""
    raise NotImplementedError("only kernels can call this")


@implements(_weigh, Compressed)
@implements(_weigh, CompressedGram)
def _as_it_is(X: Any, row: int, value: Any) -> Any:
    return value


@implements(_weigh, Reweighted)
def _by_lane(X: Reweighted, row: int, value: Any) -> Any:
    return get(X.weights, row) * value


def _of_column(X: Any, values: Array, j: int) -> Any:
    """The mean or the variance of column j in each lane."""
    raise NotImplementedError("only kernels can call this")


@implements(_of_column, Compressed)
@implements(_of_column, CompressedGram)
def _shared(X: Any, values: Array, j: int) -> Any:
    return splat(values[j])


@implements(_of_column, Reweighted)
def _own(X: Reweighted, values: Array, j: int) -> Any:
    return get(values, j)


@kernel
def column_moments(X: Reweighted, means: Array, squares: Array) -> None:
    """Write the weighted mean of each column, and of its squares."""
    for j in range(len(means)):
        mean = square = splat(0.0)
        for at in range(np.uintp(X.indptr[j]), np.uintp(X.indptr[j + 1])):
            weighted = _weigh(X, X.indices[at], splat(X.data[at]))
            mean = mean + weighted
            square = muladd(weighted, splat(X.data[at]), square)
        put(means, j, mean)
        put(squares, j, square)


@inline
def _move(data: Columns, j: int, change: Any, residual: Array, mean: Any) -> Any:
    """Take `change` times column j off the residual, and return its new mean."""
    X: Any = data.X
    if any_lane(~equal(change, splat(0.0))):
        for at in range(np.uintp(X.indptr[j]), np.uintp(X.indptr[j + 1])):
            index = X.indices[at]
            move = _weigh(X, index, -change)
            put(residual, index, muladd(splat(X.data[at]), move, get(residual, index)))
    return mean - change * _of_column(X, data.mean, j)


@inline
def _correlation(data: Columns, j: int, residual: Array, mean: Any) -> Any:
    return splat(data.share) * _dot(data.X, j, residual) - _of_column(data.X, data.mean, j) * mean


@inline
def _clip(shape: Penalty, j: int, value: Any) -> Any:
    return clamp(value, splat(shape.low[j]), splat(shape.high[j]))


@helper
def _sweep(
    data: Columns, shape: Penalty, order: Array, lanes: Lanes, mean: Any, change_weights: Array
) -> tuple[Any, Any]:
    """Return the residual's mean, and each lane's largest change times its weight."""
    largest = splat(0.0)
    for j in order:
        old = get(lanes.coef, j)
        variance = _of_column(data.X, data.variance, j)
        threshold = get(lanes.penalties, L1) * splat(shape.l1_weights[j] / 2)
        curvature = muladd(get(lanes.penalties, L2), splat(shape.l2_weights[j]), variance)
        target = muladd(variance, old, _correlation(data, j, lanes.residual, mean))
        shrunk = target - clamp(target, -threshold, threshold)  # soft-thresholding
        # A column that is only within rounding of its threshold stays out.
        is_faint = magnitude(shrunk) * splat(change_weights[j]) < splat(FAINT) * curvature
        shrunk = only(~(is_faint & equal(old, splat(0.0))), shrunk)
        new = _clip(shape, j, only(splat(0.0) < variance, shrunk * (splat(1.0) / curvature)))
        put(lanes.coef, j, new)
        mean = _move(data, j, new - old, lanes.residual, mean)
        size = magnitude(new - old) * splat(change_weights[j])
        largest = where(largest < size, size, largest)
    return mean, largest


@allocating
def _anderson_weights(data: Columns, order: Array, history: Array, weights: Array) -> None:
    """For each lane, as in `coordinate`."""
    products = np.zeros((DEPTH * DEPTH, LANES))
    for at, j in enumerate(order):
        for a in range(DEPTH):
            put(weights, a, get(history[a + 1], at) - get(history[a], at))
            step = get(weights, a) * _of_column(data.X, data.variance, j)
            for b in range(a + 1):
                place = a * DEPTH + b
                put(products, place, muladd(step, get(weights, b), get(products, place)))
    L = np.zeros((DEPTH + SPARE_ROWS, DEPTH))
    own = np.empty(DEPTH)
    for lane in range(LANES):
        for a in range(DEPTH):
            for b in range(a + 1):
                L[a, b] = products[a * DEPTH + b, lane]
        solve_for_weights(L, own)
        for a in range(DEPTH):
            weights[a, lane] = own[a]


def _loss_change(X: Any, data: Columns, order: Array, lanes: Lanes, means: Any) -> Any:
    """From the coefficients and residual, to `history[0]` and the spare residual."""
    raise NotImplementedError("only kernels can call this")


@implements(_loss_change, Compressed)
@implements(_loss_change, Reweighted)
def _from_residuals(X: Compressed, data: Columns, order: Array, lanes: Lanes, means: Any) -> Any:
    squares = splat(0.0)
    for i in range(len(lanes.residual)):
        old = get(lanes.residual, i)
        weight = _weigh(X, i, splat(1.0))
        difference = only(splat(0.0) < weight, (get(lanes.spare, i) - old) * (splat(1.0) / weight))
        squares = muladd(difference, get(lanes.spare, i) + old, squares)
    return splat(data.share) * squares - (means[1] - means[0]) * (means[1] + means[0])


@implements(_loss_change, CompressedGram)
def _from_correlations(X: Any, data: Columns, order: Array, lanes: Lanes, means: Any) -> Any:
    change = splat(0.0)
    for at, j in enumerate(order):
        both = _correlation(data, j, lanes.residual, means[0])
        both = both + _correlation(data, j, lanes.spare, means[1])
        change = muladd(get(lanes.coef, j) - get(lanes.history[0], at), both, change)
    return change


@helper
def _extrapolate(
    data: Columns, shape: Penalty, order: Array, lanes: Lanes, mean: Any, weights: Array
) -> Any:
    """Move each lane to its combination of the last sweeps, if that lowers its objective."""
    for i in range(len(lanes.residual)):
        put(lanes.spare, i, get(lanes.residual, i))
    new_mean = mean
    change = splat(0.0)
    for at, j in enumerate(order):
        old = get(lanes.coef, j)
        trial = old
        for a in range(DEPTH - 1):
            trial = muladd(get(weights, a), get(lanes.history[a + 1], at) - old, trial)
        l1 = get(lanes.penalties, L1) * splat(shape.l1_weights[j])
        l2 = get(lanes.penalties, L2) * splat(shape.l2_weights[j])
        crosses_kink = (trial * old <= splat(0.0)) & (splat(0.0) < l1)
        trial = _clip(shape, j, only(~crosses_kink, trial))
        put(lanes.history[0], at, trial)
        new_mean = _move(data, j, trial - old, lanes.spare, new_mean)
        change = change + l1 * (magnitude(trial) - magnitude(old))
        change = change + l2 * (trial - old) * (trial + old)

    is_better = change + _loss_change(data.X, data, order, lanes, (mean, new_mean)) < splat(0.0)
    for i in range(len(lanes.residual)):
        put(lanes.residual, i, where(is_better, get(lanes.spare, i), get(lanes.residual, i)))
    for at, j in enumerate(order):
        put(lanes.coef, j, where(is_better, get(lanes.history[0], at), get(lanes.coef, j)))
    return where(is_better, new_mean, mean)


@allocating
def _sweep_laggards(
    data: Columns, shape: Penalty, order: Array, lanes: Lanes, mean: Any, weights: Array, lag: Any
) -> Any:
    """Sweep only the columns whose last weighted change exceeded `lag`, for the cost of one sweep.

    Two rare words that share their documents trade weight for hundreds of sweeps, and a short
    extrapolation cannot follow them beside everything else.
    """
    X: Any = data.X
    laggards = np.empty_like(order)
    count = own_cost = whole_cost = 0
    for at, j in enumerate(order):
        cost: Any = COLUMN_COST + np.intp(X.indptr[j + 1] - X.indptr[j])
        change = get(lanes.history[DEPTH], at) - get(lanes.history[DEPTH - 1], at)
        whole_cost += cost
        if any_lane(lag < magnitude(change) * splat(weights[j])):
            laggards[count] = j
            count += 1
            own_cost += cost
    repeats = min(whole_cost // (own_cost + 1), MOST_REPEATS)
    for _ in range(repeats if repeats >= DEPTH else 0):
        mean = _sweep(data, shape, laggards[:count], lanes, mean, weights)[0]
    return mean


@inline
def _record(order: Array, coef: Array, out: Array) -> None:
    for at, j in enumerate(order):
        put(out, at, get(coef, j))


@kernel
def settle(
    data: Columns, shape: Penalty, lanes: Lanes, change_weights: Array, stop: tuple[float, int]
) -> int:
    """Sweep until no lane changes by more than `stop[0]`, or for `stop[1]` sweeps. Count them.

    One sweep over all the columns finds the support, and many over the support alone settle it.
    `lanes.residual` must start as the residual where every coefficient is zero.
    """
    small_enough, most = stop
    mean = splat(0.0)
    for j in range(len(lanes.coef)):
        mean = _move(data, j, get(lanes.coef, j), lanes.residual, mean)
    everything = np.arange(len(lanes.coef))
    support = np.empty_like(everything)
    weights = np.empty((DEPTH, LANES))
    done = 0
    while done < most:
        mean, change = _sweep(data, shape, everything, lanes, mean, change_weights)
        done += 1
        if not any_lane(splat(small_enough) < change):
            break
        size = 0
        for j in range(len(everything)):
            support[size] = j
            size += any_lane(~equal(get(lanes.coef, j), splat(0.0)))
        order = support[:size]
        goal = clamp(change * splat(1 / ROUND_GAIN), splat(small_enough), splat(np.inf))
        earlier = change
        slot = 0
        while done < most and any_lane(goal < change):
            if slot == DEPTH:
                _record(order, lanes.coef, lanes.history[DEPTH])
                _anderson_weights(data, order, lanes.history, weights)
                mean = _extrapolate(data, shape, order, lanes, mean, weights)
                if any_lane((goal < change) & (splat(CRAWLING) * earlier < change)):
                    lag = clamp(change * splat(LAGGING), splat(small_enough), splat(np.inf))
                    mean = _sweep_laggards(data, shape, order, lanes, mean, change_weights, lag)
                earlier = change
                slot = 0
            _record(order, lanes.coef, lanes.history[slot])
            mean, change = _sweep(data, shape, order, lanes, mean, change_weights)
            slot += 1
            done += 1
    return done
