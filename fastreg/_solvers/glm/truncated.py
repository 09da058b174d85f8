"""Truncated Newton, for a ridge on data whose Gram matrices would cost too much.

Conjugate gradients solve for each step, at a pass for each of their own:

    (XᵀVX + ridge) @ step = g        g = correlation - ridge * coef

They stop once they have shrunk g by as much as the step deserves, which is little while the point
is far off. The ridge bounds the curvature from below, so `g / ridge` bounds the error at the end.
For a few columns without a ridge, a small share of their own curvature stands in for it.
"""

from functools import partial

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._kernels.conjugate import weighted_square
from fastreg._kernels.penalty import Penalty
from fastreg._planning.tolerances import CG_ACCURACY
from fastreg._runtime.progress import Progress
from fastreg._solvers.glm.model import Model, State
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps, scaling_by
from fastreg._solvers.solution import Solution
from fastreg._types import Array, reciprocal

MOST_STEPS = 50
LOOSEST = 0.2  # the share of g that a step may leave
FREE_CURVATURE = 1e-4
DIAGONAL_SHARE = 1e-3  # of the preconditioner; correlated columns do better nearer the ridge alone
FREE_SHARE = 1e-2  # the same, for a column without a ridge


def truncated_newton(
    model: Model, penalty: Penalty, start: Point, most_passes: int
) -> Solution | None:
    """None if it has not converged within so many passes."""
    ridge = penalty.l2 * penalty.l2_weights
    sd = model.problem.centred.sd
    floor = np.where(ridge > 0, ridge, FREE_CURVATURE * model.null.mean_variance * sd**2)
    metric = reciprocal(floor, sd > 0)
    last_pass = model.data.passes + most_passes
    state = model.state_at(start)
    with Progress("newton", None) as progress:
        while progress.done < MOST_STEPS and model.data.passes < last_pass:
            coef = state.point.coef
            gradient = state.evaluation.correlation - ridge * coef
            of_intercept = model.problem.intercept * state.evaluation.mean_residual**2
            square = weighted_square(metric, gradient) + of_intercept / model.null.mean_variance
            size = weighted_square(floor, coef) + CG_ACCURACY**2 * abs(state.evaluation.loss)
            error = np.sqrt(square / size)
            if error <= CG_ACCURACY:
                return model.solution(state, progress.done)
            share = max(min(LOOSEST, error**0.5), CG_ACCURACY / error / 2)
            state, has_moved = _after_a_step(model, penalty, state, gradient, share, last_pass)
            progress.advance()
            if not has_moved:
                break
    return None


def _after_a_step(
    model: Model, penalty: Penalty, state: State, gradient: Array, share: float, last_pass: int
) -> tuple[State, bool]:
    """The intercept is eliminated by centring under the weights of the working problem."""
    working = model.working_problem(state)
    problem, mean_variance = working
    ridge = penalty.l2 * penalty.l2_weights / mean_variance
    drift = problem.statistics.mean_less(model.centre) * model.problem.intercept
    residual = (gradient - drift * state.evaluation.mean_residual) / mean_variance
    sd = problem.centred.sd
    scale = reciprocal(ridge + np.where(ridge > 0, DIAGONAL_SHARE, FREE_SHARE) * sd**2, sd > 0)
    steps = ConjugateSteps(partial(problem.repeated_matmul, ridge), scaling_by(scale), residual)
    metric = reciprocal(np.where(ridge > 0, ridge, FREE_CURVATURE * sd**2), sd > 0)
    goal = share**2 * weighted_square(metric, residual)
    coef = state.point.coef.copy()
    while weighted_square(metric, residual) > goal and model.data.passes < last_pass:
        steps.add_to(coef)
    return model.line_search(penalty, state, model.step_to(state, working, coef, penalty))
