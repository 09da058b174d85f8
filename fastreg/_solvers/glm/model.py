"""One target of a generalised linear model.

The objective is the mean deviance plus the penalties of the `Problem`. Near a point, the deviance
is a weighted sum of squares, the *working problem*:

    mean(v * (z - fitted)**2)        z = fitted_here + (y - mean) / v        v = the variance
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fastreg._data import likelihood as passes
from fastreg._data.evaluation import Evaluation, Point
from fastreg._data.likelihood import AtPoints, Likelihood, Moves
from fastreg._data.source import Source
from fastreg._kernels.penalty import Penalty, penalty_value
from fastreg._lazy import lazy
from fastreg._planning.tolerances import EPS
from fastreg._solvers.glm.null_model import NullFit, null_fit
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, dot

ARMIJO = 1e-4  # the share of its promise that a step must keep
MOST_HALVINGS = 60
NEGLIGIBLE_WEIGHT = 1e-100  # beside a mean of about one


class State(NamedTuple):
    """A point, on X less the centre, and what one pass finds there."""

    point: Point
    evaluation: Evaluation
    weights: Array  # of the working problem
    y: Array

    def objective(self, penalty: Penalty) -> float:
        return float(self.evaluation.loss) + penalty_value(penalty, self.point.coef)


class Step(NamedTuple):
    move: Point
    end: Point
    promise: float  # the fall in the objective, if it went on at its first slope


class WorkingProblem(NamedTuple):
    problem: Problem
    # Its weights sum to one, so its loss is the model's over this, and so must its penalties be.
    mean_variance: float


@dataclass(frozen=True)
class Model:
    problem: Problem
    likelihood: Likelihood
    known_null: NullFit | None = None  # that of a model on the same rows

    @property
    def data(self) -> Source:
        return self.problem.data

    @property
    def centre(self) -> Array:
        return self.problem.centred.centre

    @lazy
    def null(self) -> NullFit:
        """The fit of the intercept alone."""
        if self.known_null:
            return self.known_null
        return null_fit(self.likelihood, *self.responses(), self.problem.intercept)

    def responses(self) -> tuple[Array, Array, Array]:
        """y, the offset and the weights, in memory. Either of the last two may be empty."""
        y, offset, weights = zip(*self.data.total(passes.responses, self.likelihood), strict=True)
        return _joined(y), _joined(offset), _joined(weights)

    def free_columns(self, penalty: Penalty) -> Array:
        """Whether each column varies and has no penalty."""
        strength = penalty.l1 * penalty.l1_weights + penalty.l2 * penalty.l2_weights
        return np.asarray((strength == 0) & (self.problem.centred.sd > 0))

    def start(self, init: tuple[Point, ...] | None) -> Point:
        """From `init` if there is one, whose offset is the plain intercept."""
        shape = self.problem.penalty_shape
        given = init[self.likelihood.target] if init else Point(np.zeros(self.data.p + 1))
        coef = np.clip(given.coef * (self.problem.centred.sd > 0), shape.low, shape.high)
        if given.offset and self.problem.intercept:
            return Point.of(coef, given.offset + dot(given.coef, self.centre))
        return Point.of(coef, self.null.level)

    def start_at_zero(self) -> Point:
        return Point.of(np.zeros(self.data.p), self.null.level)

    def point_of(self, solution: Solution) -> Point:
        coef = solution.coef[0]
        return Point.of(coef, solution.intercept[0] + dot(coef, self.centre))

    def solution(self, state: State, n_iter: int) -> Solution:
        points = state.point.packed[None]
        loss = np.array([max(state.evaluation.loss, 0.0)])
        solution = Solution.direct(points[:, :-1].copy(), self.intercepts(points), loss)
        solution.n_iter[0] = n_iter
        return solution

    def intercepts(self, points: Array) -> Array:
        return np.asarray(points[:, -1] - np.einsum("mj,j->m", points[:, :-1], self.centre))

    def evaluate(self, centre: Array, point: Point) -> Evaluation:
        return self.data.total(passes.evaluate, self.likelihood, centre, point) / self.data.weight

    def deviances(self, point: Point) -> tuple[float, float]:
        """That of a point whose offset is the plain intercept, and that of the null model."""
        loss = self.evaluate(np.zeros(self.data.p), point).loss
        return loss, self.null.loss * self.null.exists if np.isfinite(loss) else np.nan

    def state_at(self, point: Point, with_y: bool = True) -> State:
        found = self.data.total(passes.working, self.likelihood, self.centre, point, with_y)
        evaluation = found.evaluation / self.data.weight
        return State(point, evaluation, _joined(found.weights), _joined(found.y))

    def at_points(self, points: Array) -> AtPoints:
        return self.data.total(passes.at_points, self.likelihood, self.centre, points)

    def moves(self, point: Point, step: Point) -> Moves:
        return self.data.total(passes.moves, self.likelihood, self.centre, point, step)

    def working_problem(self, state: State) -> WorkingProblem:
        problem = self.problem
        data, mean_variance = working_source(self.data, state.y, state.weights)
        data.judges_rank_as_weighted = problem.evenly_weighted is problem.data
        scales = problem.variances if problem.standardize else None
        working = replace(problem, data=data, uses_gram=False, fixed_variances=scales)
        return WorkingProblem(working, mean_variance)

    def step_to(self, state: State, working: WorkingProblem, coef: Array, penalty: Penalty) -> Step:
        """To a solution of the working problem. Its level follows from the means, which spares it
        the rounding of a far-off intercept."""
        here = state.point
        evaluation = state.evaluation
        change = coef - here.coef
        drift = working.problem.statistics.mean_less(self.centre)
        level = evaluation.mean_residual / working.mean_variance - dot(drift, change)
        level *= self.problem.intercept
        slope = dot(evaluation.correlation, change) + evaluation.mean_residual * level
        promise = 2 * slope + penalty_value(penalty, here.coef) - penalty_value(penalty, coef)
        return Step(Point.of(change, level), Point.of(coef, here.offset + level), promise)

    def rounding(self, state: State, penalty: Penalty) -> float:
        """That of the objective: of its sum, and of the linear predictors that go into it."""
        objective = abs(state.objective(penalty))
        size = 1 + abs(state.point.offset) + dot(np.abs(state.point.coef), self.problem.centred.sd)
        noise = 16 * EPS * size * (float(state.weights.sum()) / self.data.weight) ** 0.5
        return 64 * EPS * objective + noise * (objective**0.5 + noise)

    def line_search(self, penalty: Penalty, state: State, step: Step) -> tuple[State, bool]:
        """Halve the step until it keeps a share of its promise. Say whether any length did."""
        allowed = state.objective(penalty) + self.rounding(state, penalty)
        for halvings in range(MOST_HALVINGS):
            length = 0.5**halvings
            point = Point(state.point.packed + length * step.move.packed) if halvings else step.end
            trial = self.state_at(point)
            if trial.objective(penalty) <= allowed - ARMIJO * length * max(step.promise, 0.0):
                return trial, True
        return state, False

    def on_columns(self, columns: Array, data: Source) -> "Model":
        """`data` holds only those."""
        problem = self.problem
        shape = problem.penalty_shape.on(columns)
        part = Problem(
            data.with_means(problem.statistics.on_columns(columns)),
            problem.intercept,
            problem.standardize,
            None if problem.penalty_weights is None else problem.penalty_weights[columns],
            problem.bounds and (shape.low, shape.high),
            problem.unit,
        )
        return Model(part, self.likelihood, self.null)


def working_source(data: Source, y: Array | None, weights: Array) -> tuple[Source, float]:
    """And the mean variance. The weights are brought near one, where their products are safe."""
    total = float(weights.sum())
    exponent = int(np.frexp(total / len(weights))[1])
    scaled = weights if abs(exponent) < 10 else np.ldexp(weights, -exponent)
    if scaled.min() < NEGLIGIBLE_WEIGHT:  # a column that only such rows hold would underflow
        scaled = np.where(scaled < NEGLIGIBLE_WEIGHT, 0.0, scaled)
    return data.with_response(y, scaled), total / data.weight


def _joined(pieces: list[Array] | tuple[Array, ...]) -> Array:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)
