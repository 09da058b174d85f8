"""The ends of the automatic grids of penalties."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastreg._data.evaluation import Evaluation, Point
from fastreg._kernels.penalty import Penalty
from fastreg._solvers.dispatch import solve
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import Array, reciprocal

WIDE = 10  # a column is wide if its spread, over its penalty weight, is this many times the typical
HAIR = 1e-10  # added to the top penalty, so that the first column does not stay in at 1e-17


class NullModel(NamedTuple):
    """All that a grid depends on: the data as seen from the model that no column has entered."""

    n: int
    sd: Array
    xy: Array  # (k, p)
    shape: Penalty
    bounded: bool
    # For each target, the correlations less the ridge's, after a fit with no L1 penalty. It takes
    # the columns that have no penalty at all, the bounds and l2.
    correlations: Callable[[Array, tuple[Array, Array], float], Array]

    @staticmethod
    def of(problem: Problem) -> "NullModel":
        centred = problem.centred
        bounded = problem.bounds is not None
        after_a_fit = partial(_correlations, problem)
        return NullModel(
            problem.data.n, centred.sd, centred.xy, problem.penalty_shape, bounded, after_a_fit
        )


def _correlations(problem: Problem, free: Array, bounds: tuple[Array, Array], l2: float) -> Array:
    weights = 1.0 if problem.penalty_weights is None else problem.penalty_weights
    held = replace(problem, penalty_weights=np.where(free, 0.0, weights), bounds=bounds)
    null = solve(held, 0.0, l2, SolverOptions())
    centred = problem.centred
    points = map(Point.of, null.coef, centred.y_centre)
    evaluations = [problem.evaluate(t, centred.centre, point) for t, point in enumerate(points)]
    return np.asarray(Evaluation.joined(evaluations).correlation - held.ridge(l2) * null.coef)


def entry_penalties(model: NullModel, l2: float, free: Array | None = None) -> Array:
    """For each column, the l1 below which it would enter a model of the unpenalised ones alone.

    The largest is the smallest l1 that holds every penalised coefficient at zero or its bound.
    The `free` columns count as unpenalised.
    """
    shape = model.shape
    weights = shape.l1_weights if free is None else shape.l1_weights * ~free
    correlations = model.xy
    resting = np.clip(0.0, shape.low, shape.high) if model.bounded else 0.0
    if np.count_nonzero(weights) < len(weights) or (model.bounded and np.count_nonzero(resting)):
        held = np.where(weights, resting, shape.low), np.where(weights, resting, shape.high)
        correlations = model.correlations(weights == 0, held, l2) * (1 + HAIR)
        weights = np.where(weights, weights, np.inf)
    if model.bounded:  # only a correlation that the bounds let a coefficient follow counts
        upwards = correlations * (shape.high > resting)
        correlations = np.maximum(upwards, -correlations * (shape.low < resting))
    largest = np.abs(
        correlations[0] if len(correlations) == 1 else np.abs(correlations).max(axis=0)
    )
    return np.asarray(2 * largest / weights * (model.sd > 0))


def lasso_range(model: NullModel, l2: float, depth: float) -> tuple[float, float]:
    """From the l1 at which the first column enters, down to `depth` times that.

    If that column is wide, the others enter only far below. The grid then ends at `depth` times
    the l1 at which the first of them does, once the wide ones are fitted.
    """
    entries = entry_penalties(model, l2)
    first = entries.argmax()
    top = lowest = entries.item(first) or 1.0
    weights = model.shape.l1_weights
    widths = np.divide(model.sd, weights, out=np.zeros(len(weights)), where=weights > 0)
    narrow = widths > 0
    if not np.count_nonzero(narrow & (widths < widths[first] / WIDE)):
        return top, depth * top
    typical = _lower_median(widths[narrow])
    while entries[first] > 0 and widths[first] > WIDE * typical:
        narrow &= widths <= WIDE * typical
        wide = (widths > 0) & ~narrow
        # Too many wide columns would fit y by themselves, and leave nothing to enter on.
        if 2 * np.count_nonzero(wide) < model.n:
            entries = entry_penalties(model, l2, wide)
        entries = entries * narrow
        first = entries.argmax()
        # The floor serves a y that the wide columns fit exactly.
        lowest = min(lowest, max(entries[first], 1e-6 * top * typical / widths.max()))
        # With rows to spare, a longer grid is cheap, so it goes on to the narrowest columns.
        tall = model.n > len(widths)
        typical = widths[narrow].min() if tall else _lower_median(widths[narrow])
    return top, depth * lowest


def _lower_median(values: Array) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])


def ridge_range(model: NullModel) -> tuple[float, float]:
    """Penalties from one that flattens the widest column to one that the narrowest hardly feels."""
    weights = model.shape.l2_weights
    variances = (model.sd**2 * reciprocal(weights, weights > 0))[(model.sd > 0) & (weights > 0)]
    if len(variances) == 0:
        return 1e2, 1e-6
    # A rare dummy need not stretch the grid, but a column in far smaller units must be reached.
    variances.sort()  # `np.quantile` would take a twentieth of the time of a small path
    first_decile = np.interp(0.1 * (len(variances) - 1), np.arange(len(variances)), variances)
    narrow = min(float(first_decile), WIDE**2 * variances[0])
    return 100 * float(variances.sum()), 1e-4 * narrow * max(len(weights) / model.n, 0.1)
