"""The ends of the automatic grids of penalties."""

from dataclasses import replace

import numpy as np

from fastreg._data.evaluation import Evaluation, Point
from fastreg._solvers.dispatch import solve
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import Array

WIDE = 10  # a column is wide if its spread, over its penalty weight, is this many times the typical
HAIR = 1e-10  # added to the top penalty, so that the first column does not stay in at 1e-17


def lasso_range(problem: Problem, l2: float, depth: float) -> tuple[float, float]:
    """From the l1 at which the first column enters, down to `depth` times that.

    If that column is wide, the others enter only far below. The grid then ends at `depth` times
    the l1 at which the first of them does, once the wide ones are fitted.
    """
    entries = entry_penalties(problem, l2)
    top = lowest = float(entries.max()) or 1.0
    weights = problem.penalty_shape.l1_weights
    widths = np.where(weights > 0, problem.centred.sd / weights, 0.0)
    narrow = widths > 0
    first = int(entries.argmax())
    tall = problem.data.n > problem.data.p
    if widths[first] <= WIDE * widths.min(where=narrow, initial=np.inf):
        return top, depth * top
    typical = _lower_median(widths[narrow])
    while entries[first] > 0 and widths[first] > WIDE * typical:
        narrow &= widths <= WIDE * typical
        wide = (widths > 0) & ~narrow
        # Too many wide columns would fit y by themselves, and leave nothing to enter on.
        if 2 * np.count_nonzero(wide) < problem.data.n:
            entries = entry_penalties(_without_penalty(problem, wide), l2)
        entries = entries * narrow
        first = int(entries.argmax())
        # The floor serves a y that the wide columns fit exactly.
        lowest = min(lowest, max(entries[first], 1e-6 * top * typical / widths.max()))
        # With rows to spare, a longer grid is cheap, so it goes on to the narrowest columns.
        typical = widths[narrow].min() if tall else _lower_median(widths[narrow])
    return top, depth * lowest


def _lower_median(values: Array) -> float:
    return float(np.quantile(values, 0.5, method="lower"))


def _without_penalty(problem: Problem, columns: Array) -> Problem:
    weights = 1.0 if problem.penalty_weights is None else problem.penalty_weights
    return replace(problem, penalty_weights=np.where(columns, 0.0, weights))


def entry_penalties(problem: Problem, l2: float) -> Array:
    """For each column, the l1 below which it would enter a model of the unpenalised ones alone.

    The largest is the smallest l1 that holds every penalised coefficient at zero or its bound.
    """
    centred = problem.centred
    weights = problem.penalty_shape
    penalised = weights.l1_weights > 0
    correlations = centred.xy
    resting = np.clip(0.0, weights.low, weights.high) if problem.bounds else np.zeros(1)
    if not penalised.all() or resting.any():
        correlations = _null_correlations(problem, l2, penalised, resting)
    if problem.bounds:  # only a correlation that the bounds let a coefficient follow counts
        upwards = correlations * (weights.high > resting)
        correlations = np.maximum(upwards, -correlations * (weights.low < resting))
    usable = penalised & (centred.sd > 0)
    return np.where(usable, 2 * np.abs(correlations).max(axis=0) / weights.l1_weights, 0.0)


def _null_correlations(problem: Problem, l2: float, penalised: Array, resting: Array) -> Array:
    """For each target, those of the fit in which the penalised coefficients are held at rest."""
    centred = problem.centred
    weights = problem.penalty_shape
    held = np.where(penalised, resting, weights.low), np.where(penalised, resting, weights.high)
    null = solve(replace(problem, bounds=held), 0.0, l2, SolverOptions())
    points = map(Point.of, null.coef, centred.y_centre)
    evaluations = [problem.evaluate(t, centred.centre, point) for t, point in enumerate(points)]
    correlations = Evaluation.joined(evaluations).correlation - problem.ridge(l2) * null.coef
    return np.asarray(correlations * (1 + HAIR))


def ridge_range(problem: Problem) -> tuple[float, float]:
    """Penalties from one that flattens the widest column to one that the narrowest hardly feels."""
    sd = problem.centred.sd
    weights = problem.ridge(1.0)
    data = problem.data
    variances = (sd**2 / weights)[(sd > 0) & (weights > 0)]
    if len(variances) == 0:
        return 1e2, 1e-6
    # A rare dummy need not stretch the grid, but a column in far smaller units must be reached.
    narrow = min(float(np.quantile(variances, 0.1)), WIDE**2 * variances.min())
    return 100 * float(variances.sum()), 1e-4 * narrow * max(data.p / data.n, 0.1)
