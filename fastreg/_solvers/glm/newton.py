"""Newton's method with a line search, also known as iteratively reweighted least squares.

Each step solves the working problem of `model`, with the same penalties and bounds, by any solver.
With D the fall in the objective that its slope promises, the step is halved until the objective
falls by a small share of D (Armijo's rule).

It stops once a step hardly moves any row's linear predictor. That proves that an optimum exists,
since the means which the step predicts then satisfy the optimality conditions within their range.
Under *separation* there is none, and some rows keep moving by about one, each towards its own y.
"""

from contextlib import suppress

import numpy as np

from fastreg._data.evaluation import Point
from fastreg._data.statistics import OutOfRangeError
from fastreg._kernels.full_batch import record
from fastreg._kernels.penalty import Penalty
from fastreg._planning import tolerances
from fastreg._planning.routes import Plan, Route
from fastreg._runtime.progress import Progress
from fastreg._solvers.dispatch import solve
from fastreg._solvers.glm.model import Model, State, Step
from fastreg._solvers.glm.null_model import require_no_overflow
from fastreg._solvers.iterative.driver import joined_trace, new_trace
from fastreg._solvers.problem import SolverOptions
from fastreg._solvers.solution import Solution, Status
from fastreg._types import dot

MAX_ITER = 200  # far from the answer, a step moves a linear predictor by only about one
RUNNING = 0.01  # of its linear predictor: a separated row moves by more in each step


class _SeparationWatch:
    """Tells separation from slow progress, by the share of a step that goes the wrong way.

    Under separation that share is zero, or falls by about 1/e a step, as the pull of the separated
    rows does. A row that is merely far out leaves it level.
    """

    def __init__(self, model: Model, penalty: Penalty) -> None:
        self._model = model
        self._penalty = penalty
        self._is_free = model.free_columns(penalty)
        self._shares: list[float] = []

    def sees_it(self, point: Point, move: Point, last_look: bool) -> bool:
        ends = np.where(move.coef > 0, self._penalty.high, self._penalty.low)
        endless = Point.of(move.coef * (self._is_free & np.isinf(ends)), move.offset)
        moves = self._model.moves(point, endless)
        # A far row moves a long way with any step, but only by a tiny part of where it is.
        is_running = moves.outward > 0.1 and moves.relative > RUNNING
        self._shares.append(moves.other / moves.outward if is_running else np.inf)
        recent = np.array(self._shares[-3:])
        rates = recent[1:] / recent[:-1]
        is_falling = len(rates) == 2 and bool(np.all((rates > 0.1) & (rates < 0.7)))
        if last_look:
            return bool(recent[-1] <= tolerances.LIKELY_SEPARATED)
        most = tolerances.NEARLY_SEPARATED if is_falling else tolerances.SEPARATED
        return bool(recent[-1] <= most)


def newton(model: Model, penalty: Penalty, start: Point, options: SolverOptions) -> Solution:
    """`options` are those of the steps as a whole.

    A start may lie so far out that separated rows have no weight left, and a step overlooks them.
    If that could be so, it starts again from the null model.
    """
    if start.coef.any() and model.free_columns(penalty).any() and options.tol != 0:
        with suppress(OutOfRangeError):
            solution, state = _take_steps(model, penalty, start, options)
            if solution.converged[0]:
                if _saw_every_direction(model, solution, state):
                    return solution
            elif solution.status[0] == Status.SEPARATED or options.max_iter is not None:
                return solution
        start = model.start(None)
    return _take_steps(model, penalty, start, options)[0]


def _saw_every_direction(model: Model, solution: Solution, state: State) -> bool:
    if solution.rank == np.count_nonzero(model.problem.centred.sd):
        return True
    least = tolerances.UNSEEN_VARIANCE * model.null.mean_variance
    return bool(np.all(state.weights >= least * model.data.row_weights()))


def _take_steps(
    model: Model, penalty: Penalty, start: Point, options: SolverOptions
) -> tuple[Solution, State]:
    limit = MAX_ITER if options.max_iter is None else options.max_iter
    fixed = options.tol == 0
    watch = _SeparationWatch(model, penalty)
    state = _first_state(model, penalty, start)
    status = Status.UNJUDGED if fixed else Status.OUT_OF_ITERATIONS
    is_over = False
    traces = []
    inner = None
    with Progress("newton", limit if fixed else None) as progress:
        while progress.done < limit and (fixed or not is_over):
            traces.append(new_trace(options, 1, model.data.p))
            record(traces[-1], 0, penalty, state.point.packed, state.evaluation.for_kernel(), False)
            step, inner = _step(model, penalty, state, options)
            progress.advance()
            verdict = _verdict(
                model, penalty, state, step, options.tol, watch, progress.done == limit
            )
            state, has_moved = model.line_search(penalty, state, step)
            if verdict is Status.CONVERGED and inner.advice()[1]:
                verdict = Status(inner.status[0])
            status = status if verdict is None else verdict
            is_over = verdict is not None or not has_moved
            if verdict is None and not (has_moved or fixed):
                status = Status.BEYOND_FLOAT64
    solution = _result(model, state, inner, progress.done, status)
    if options.history:
        solution.history = [joined_trace(traces or [new_trace(options, 0, model.data.p)])]
    return solution, state


def _first_state(model: Model, penalty: Penalty, start: Point) -> State:
    """A start that is far worse than no columns at all could take hundreds of steps."""
    state = model.state_at(start)
    if not state.objective(penalty) <= tolerances.HOPELESS_START * (model.null.loss + 1):
        state = model.state_at(model.start(None))
    require_no_overflow(state.evaluation.loss)
    return state


def _step(
    model: Model, penalty: Penalty, state: State, options: SolverOptions
) -> tuple[Step, Solution]:
    working = model.working_problem(state)
    scale = working.mean_variance
    here = state.point
    start = Point.of(here.coef, here.offset - dot(here.coef, model.centre))
    of_step = _options_of_a_step(options, start)
    inner = solve(working.problem, penalty.l1 / scale, penalty.l2 / scale, of_step)
    return model.step_to(state, working, inner.coef[0], penalty), inner


def _options_of_a_step(options: SolverOptions, start: Point) -> SolverOptions:
    """The limit and the history are those of Newton's steps, and each is solved in full."""
    solver = "auto" if isinstance(options.solver, Plan) else options.solver
    tol = None if solver == "auto" else options.tol or None
    return SolverOptions(solver, tol, init=(start,))


def _verdict(
    model: Model,
    penalty: Penalty,
    state: State,
    step: Step,
    tol: float | None,
    watch: _SeparationWatch,
    is_last: bool,
) -> Status | None:
    """How the fit ends with this step, if it does."""
    if not model.null.exists:
        return Status.SEPARATED
    objective = state.objective(penalty)
    rounding = model.rounding(state, penalty)
    enough = max(rounding, (tol or 0.0) * objective)
    if step.promise > max(tolerances.NEARLY_SETTLED * model.null.loss, enough):
        return None
    moves = model.moves(state.point, step.move)
    largest = max(moves.outward, moves.other)
    is_stalled = step.promise <= enough
    if moves.relative <= tolerances.SETTLED_MOVE or (
        is_stalled and moves.relative < RUNNING and largest < 0.5
    ):
        return Status.CONVERGED
    is_lost = step.promise <= rounding
    return Status.SEPARATED if watch.sees_it(state.point, step.move, is_last or is_lost) else None


def _result(
    model: Model, state: State, inner: Solution | None, count: int, status: Status
) -> Solution:
    solution = model.solution(state, count)
    solution.status[0] = status
    solution.steps = Route.NEWTON, *(inner.steps if inner else ())
    if inner:
        solution.rank = inner.rank
        solution.condition = inner.condition
    return solution
