"""What SVRG does between its epochs: momentum on the anchor, and undoing an epoch that failed.

    anchor = point + momentum * (point - previous)

Correlations are linear in the point, so those of the anchor follow from the last two evaluations.
`minibatch` has the epoch itself.
"""

from typing import NamedTuple

from fastreg._kernels.full_batch import CURRENT, PREVIOUS, TRIAL, ahead, copy_point, momentum
from fastreg._kernels.gradient import SQUARES
from fastreg._kernels.jit.compile import allocating, kernel
from fastreg._kernels.minibatch import Steps
from fastreg._kernels.penalty import Penalty, cost
from fastreg._planning.tolerances import REFINED
from fastreg._types import Array

SIZE, ANCHOR, ANCHOR_CORRELATION = range(3)  # the rows of `steps`
STREAK, GAIN = range(2)  # the items of `pace`: the epochs with momentum, and what the last gained
EXPLODED = 1000  # times the loss: after an epoch so bad, halving the step would not do


class State(NamedTuple):
    points: Array  # the current, previous and trial ones, as in `full_batch`
    evaluations: Array
    steps: Array
    pace: Array


@allocating
def steps_of(s: State) -> Steps:
    return Steps(s.steps[SIZE], s.steps[ANCHOR], s.steps[ANCHOR_CORRELATION])


@kernel
def set_anchor(s: State) -> None:
    """Also start the trial point there. The caller runs an epoch on it, and evaluates it."""
    push = momentum(s.pace[STREAK])
    for j in range(s.points.shape[1]):
        s.points[TRIAL, j] = s.steps[ANCHOR, j] = ahead(s.points, j, push)
        s.steps[ANCHOR_CORRELATION, j] = ahead(s.evaluations, j, push)


@kernel
def accept_or_undo(s: State, penalty: Penalty) -> None:
    """Move to the trial point, unless it is worse. Then blame the momentum, and next the step."""
    # The gain comes from the two gradients: a difference of losses would lose it to rounding.
    gain = present_cost = 0.0
    for j in range(s.points.shape[1]):
        move = s.points[TRIAL, j] - s.points[CURRENT, j]
        gain += move * (s.evaluations[CURRENT, j] + s.evaluations[TRIAL, j])
    for j in range(len(penalty.low)):
        present_cost += cost(penalty, j, s.points[CURRENT, j])
        gain += cost(penalty, j, s.points[CURRENT, j]) - cost(penalty, j, s.points[TRIAL, j])

    if gain >= -REFINED * present_cost:
        is_slow = gain > s.pace[GAIN] / 10  # fast progress needs no momentum
        s.pace[STREAK] = s.pace[STREAK] + 1 if is_slow else 0.0
        s.pace[GAIN] = gain
        copy_point(s.points, s.evaluations, CURRENT, PREVIOUS)
        copy_point(s.points, s.evaluations, TRIAL, CURRENT)
    elif s.pace[STREAK]:
        s.pace[STREAK] = 0.0
    else:
        divisor = 2 if gain > -EXPLODED * s.evaluations[CURRENT, SQUARES] else 8
        for j in range(s.points.shape[1]):
            s.steps[SIZE, j] /= divisor
