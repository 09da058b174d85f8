"""The mini-batch update, over one epoch of visits to the rows.

With c(b) the correlations of a batch at the point b, each step is a proximal gradient step along

    anchor_correlation + c(point) - c(anchor)

That is variance reduction (SVRG): the anchor's correlations come from all rows, and y cancels out
of the difference. With an anchor of zero and y given, it is the plain method. `epoch` takes these
steps as written. The other two take the same steps on sparse rows, at the cost of their non-zeros.
"""

from typing import Any, NamedTuple

import numpy as np

from fastreg._kernels.full_batch import proximal_step, slope
from fastreg._kernels.jit.compile import inline, kernel
from fastreg._kernels.jit.simd import (
    LANES,
    address_of,
    clamp,
    load,
    muladd,
    prefetch,
    splat,
    store,
)
from fastreg._kernels.linalg.storage import add, dot, locate, vector_dot
from fastreg._kernels.penalty import Penalty, clip
from fastreg._kernels.response import Target, prefetch_row, residual_at
from fastreg._types import Array


class Visits(NamedTuple):
    """The rows of an epoch, in the order in which they are visited."""

    X: Any  # DenseRows or Compressed
    centre: Array  # what is left to subtract from X; empty for none
    y: Target  # empty with an anchor
    weights: Array  # averaging one over the visits; empty for none
    order: Array
    batch_size: int
    ahead: int  # visits; a shuffled pass waits for memory unless it asks for its rows early


class Steps(NamedTuple):
    """What every step of an epoch shares."""

    size: Array  # for each coefficient, then the offset
    anchor: Array
    anchor_correlation: Array


@inline
def _residual(v: Visits, at: int, delta: Array, scale: float, offset: float) -> float:
    """The weighted residual at one visit, of the model `scale * delta`."""
    i = v.order[at]
    coming = v.order[min(at + v.ahead, len(v.order) - 1)]
    locate(v.X, v.order[min(at + 2 * v.ahead, len(v.order) - 1)])
    prefetch_row(v.y, coming)
    prefetch(address_of(v.weights, coming if len(v.weights) else 0))
    residual = residual_at(v.y, i, offset, scale * dot(v.X, i, delta, coming))
    return residual * v.weights[i] if len(v.weights) else residual


@inline
def _add_batch(v: Visits, start: int, stop: int, delta: Array, offset: float, sums: Array) -> float:
    """Add the batch's rows, times their mean residuals, to `sums`; return the residuals' sum."""
    residual_sum = 0.0
    share = 1 / (stop - start)
    for at in range(start, stop):
        residual = share * _residual(v, at, delta, 1.0, offset)
        add(v.X, v.order[at], residual, sums)
        residual_sum += residual
    return residual_sum


@inline
def _vector_step(
    penalty: Penalty, j: int, count: int, coef: float, correlation: float, step: float
) -> float:
    """`proximal_step` on a vector of coefficients, which the compiler cannot derive itself."""
    if penalty.l2:
        correlation = correlation - splat(penalty.l2) * load(penalty.l2_weights, j, count) * coef
    coef = muladd(step + step, correlation, coef)
    if penalty.l1:
        threshold = step * splat(penalty.l1) * load(penalty.l1_weights, j, count)
        coef = coef - clamp(coef, -threshold, threshold)
    return clamp(coef, load(penalty.low, j, count), load(penalty.high, j, count))


@kernel
def epoch(v: Visits, steps: Steps, penalty: Penalty, point: Array) -> None:
    """Update every coefficient at every step."""
    p = len(penalty.low)
    delta = np.zeros(p + LANES)
    sums = np.zeros(p + LANES)
    for j in range(p):
        delta[j] = point[j] - steps.anchor[j]
    for start in range(0, len(v.order), v.batch_size):
        offset = point[p] - steps.anchor[p] - vector_dot(v.centre, delta)
        stop = min(start + v.batch_size, len(v.order))
        residual_sum = _add_batch(v, start, stop, delta, offset, sums)
        for j in range(0, p, LANES):
            left = p - j
            sums_here = load(sums, j, p - j)
            if len(v.centre):
                sums_here = sums_here - load(v.centre, j, left) * splat(residual_sum)
            correlation = load(steps.anchor_correlation, j, left) + sums_here
            coef = _vector_step(
                penalty, j, left, load(point, j, left), correlation, load(steps.size, j, left)
            )
            store(point, j, left, coef)
            store(delta, j, LANES, coef - load(steps.anchor, j, left))
            store(sums, j, LANES, splat(0.0))
        point[p] += 2 * steps.size[p] * (steps.anchor_correlation[p] + residual_sum)


@inline
def _catch_up(steps: Steps, penalty: Penalty, j: int, coef: float, missed: int) -> float:
    """Take the steps whose batches lacked column j.

    Between kinks each is `1 - decay` times the one before, so `jump` of them add up to
    `first * (1 - (1 - decay)**jump) / decay`.
    """
    step = steps.size[j]
    drift = steps.anchor_correlation[j]
    l1 = penalty.l1 * penalty.l1_weights[j]
    decay = 2 * step * penalty.l2 * penalty.l2_weights[j]
    while missed > 0:
        new = proximal_step(penalty, j, coef, drift, step, False)
        if new == coef:
            break
        coef = new
        missed = missed - 1
        if coef == 0 or missed < 2 or decay >= 1:
            continue
        first = -step * slope(penalty, j, coef, drift, True)
        jump = float(missed)
        rate = np.log1p(-decay) if decay else 0.0
        if l1 > 0 and first * coef < 0:  # stop short of the kink at zero
            linear = -coef / first
            if decay * linear < 1:
                jump = min(jump, np.floor(np.log1p(-decay * linear) / rate if decay else linear))
        terms = -np.expm1(jump * rate) / decay if decay else jump
        coef = clip(penalty, j, coef + first * terms)
        missed = missed - int(jump)
    return coef


@kernel
def lazy_epoch(v: Visits, steps: Steps, penalty: Penalty, point: Array) -> None:
    """The same steps as `epoch`, on uncentred CSR, each at the cost of its non-zeros."""
    p = len(penalty.low)
    taken = 0
    delta = np.empty(p)
    sums = np.zeros(p)
    last = np.zeros(p, np.intp)
    touched = np.empty(p, np.intp)  # the batch's columns; `last` has the step that each has reached
    for start in range(0, len(v.order), v.batch_size):
        stop = min(start + v.batch_size, len(v.order))
        count = 0
        for i in v.order[start:stop]:
            for at in range(v.X.indptr[i], v.X.indptr[i + 1]):
                j: Any = np.intp(v.X.indices[at])
                if last[j] <= taken:
                    point[j] = _catch_up(steps, penalty, j, point[j], taken - last[j])
                    delta[j] = point[j] - steps.anchor[j]
                    last[j] = taken + 1
                    touched[count] = j
                    count += 1
        residual_sum = _add_batch(v, start, stop, delta, point[p] - steps.anchor[p], sums)
        for j in touched[:count]:
            correlation = steps.anchor_correlation[j] + sums[j]
            sums[j] = 0.0
            point[j] = proximal_step(penalty, j, point[j], correlation, steps.size[j], False)
        point[p] += 2 * steps.size[p] * (steps.anchor_correlation[p] + residual_sum)
        taken += 1
    for j in range(p):
        point[j] = _catch_up(steps, penalty, j, point[j], taken - last[j])


@kernel
def shrinking_epoch(v: Visits, steps: Steps, penalty: Penalty, point: Array) -> None:
    """The plain steps of `lazy_epoch` when the only penalty is one L2 for all columns.

    That shrinks every coefficient alike, so a common factor stands for it.
    """
    p = len(penalty.low)
    step = steps.size[0]
    factor = 1.0
    residuals = np.empty(min(v.batch_size, len(v.order)))
    for start in range(0, len(v.order), v.batch_size):
        count = min(v.batch_size, len(v.order) - start)
        for at in range(count):
            residuals[at] = 2 / count * _residual(v, start + at, point, factor, point[p])
        factor *= 1 - 2 * step * penalty.l2 * penalty.l2_weights[0]
        # Fold the factor in before it leaves the range of float64, and at the end.
        if not 1e-50 < abs(factor) < 1e50 or start + count == len(v.order):
            for j in range(p):
                point[j] *= factor
            factor = 1.0
        for at in range(count):
            add(v.X, v.order[start + at], step / factor * residuals[at], point)
            point[p] += steps.size[p] * residuals[at]


@kernel
def shuffled(items: Array, uniform: Array) -> Array:
    """Fisher and Yates's shuffle from numbers drawn in bulk, several times as fast as NumPy's."""
    out = np.empty_like(items)
    for i in range(len(items)):
        if i + 16 < len(items):
            prefetch(address_of(out, np.intp(uniform[i + 16] * (i + 17))))
        j = np.uintp(uniform[i] * (i + 1))
        out[i] = out[j]
        out[j] = items[i]
    return out
