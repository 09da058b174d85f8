"""Passes for a generalised linear model. Any offset rides along as the last column of Y."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastreg._data.evaluation import Evaluation, Point
from fastreg._kernels.families import Family
from fastreg._kernels.full_batch import WeightedRows
from fastreg._kernels.gradient import ByColumns
from fastreg._kernels.linalg.storage import DenseUncentred
from fastreg._kernels.response import Response, residuals
from fastreg._planning import costs
from fastreg._planning.tolerances import LEAST_VARIANCE
from fastreg._runtime import threads
from fastreg._types import NONE, Array, frozen

if TYPE_CHECKING:
    from fastreg._data.block import Block


@dataclass(frozen=True)
class Working:
    """An evaluation, with the weighted least-squares problem of a Newton step from there."""

    evaluation: Evaluation
    weights: list[Array]  # a piece from each block
    y: list[Array]

    def __add__(self, other: "Working") -> "Working":
        evaluation = self.evaluation + other.evaluation
        return Working(evaluation, self.weights + other.weights, self.y + other.y)


@dataclass(frozen=True)
class Moves:
    """The most that a step changes any row's linear predictor, in three senses."""

    outward: float  # towards the end of the range at which the row's y lies
    other: float
    relative: float  # either way, over one plus the size of that predictor

    def __add__(self, other: "Moves") -> "Moves":
        return Moves(*map(max, vars(self).values(), vars(other).values()))


class AtPoints(NamedTuple):
    """Each field has a row for each of several points."""

    products: Array  # `(X - centre) @ coef`
    residuals: Array  # weighted, as are the variances
    variances: Array
    loss: Array


class Likelihood(NamedTuple):
    family: Family
    has_offset: bool
    target: int = 0
    least_variance: float = LEAST_VARIANCE

    def response(self, block: "Block", weights: bool = False, y: bool = False) -> Response:
        """The flags say which parts of the working problem to make room for."""
        offset = block.y(block.Y.p - 1) if self.has_offset else NONE
        outputs = np.empty(block.X.n * weights), np.empty(block.X.n * y)
        return Response(self.family, block.y(self.target), offset, *outputs, self.least_variance)


def evaluate(block: "Block", likelihood: Likelihood, centre: Array, point: Point) -> Evaluation:
    return block.X.evaluate(likelihood.response(block), block.weights, centre, point)


def working(
    block: "Block", likelihood: Likelihood, centre: Array, point: Point, with_y: bool
) -> Working:
    response = likelihood.response(block, True, with_y)
    evaluation = block.X.evaluate(response, block.weights, centre, point)
    return Working(evaluation, [response.working_weights], [response.working_y])


def at_points(block: "Block", likelihood: Likelihood, centre: Array, points: Array) -> AtPoints:
    """For data that are one block."""
    products = block.X.matmul(points[:, :-1], centre)
    found = AtPoints(products, products.copy(), np.empty_like(products), np.empty(len(points)))
    response = likelihood.response(block)
    for at, level in enumerate(points[:, -1].tolist()):
        own = response._replace(working_weights=found.variances[at])
        _, deviance = residuals(own, block.weights, (0, block.X.n), level, found.residuals[at])
        found.loss[at] = deviance / block.weight()
    return found


def responses(block: "Block", likelihood: Likelihood) -> list[tuple[Array, Array, Array]]:
    """y, the offset and the weights, in a list so that adding blocks collects them."""
    response = likelihood.response(block)
    return [(response.y, response.offset, block.weights)]


def moves(block: "Block", likelihood: Likelihood, centre: Array, at: Point, step: Point) -> Moves:
    change, linear = (block.X.matmul(p.coef[None], centre)[0] + p.offset for p in (step, at))
    if len(block.weights):
        change *= block.weights > 0
    y = block.y(likelihood.target)
    is_outward = np.where(change > 0, y >= likelihood.family.high, y <= likelihood.family.low)
    np.abs(change, out=change)
    outward = change * is_outward
    return Moves(outward.max(), (change - outward).max(), (change / (1 + np.abs(linear))).max())


def rows_for_a_kernel(block: "Block", likelihood: Likelihood, centre: Array) -> WeightedRows:
    """A centred dense copy, for a compiled loop over the fused gradient."""
    columns = np.subtract(block.X.to_array().T, centre[:, None], order="C")
    response = likelihood.response(block, weights=True)
    return _as_rows(columns, response, block.weights, 1 / block.weight())


def no_rows(family: Family) -> WeightedRows:
    """Of the same type, so that the loop is compiled once."""
    response = Response(family, NONE, NONE, np.empty(0), np.empty(0), 0.0)
    return _as_rows(np.empty((0, 0)), response, NONE, 1.0)


def _as_rows(columns: Array, response: Response, weights: Array, share: float) -> WeightedRows:
    data = ByColumns(DenseUncentred(frozen(columns)), response, weights, np.empty(0), 512, (0, 0))
    return WeightedRows(data, columns.shape[1], share)


def to_residuals(response: Response, weights: Array, levels: Array, fitted: Array) -> Array:
    """Turn each row of `levels + fitted` into weighted residuals. Return their sums and losses."""

    def part(start: int, stop: int) -> Array:
        pairs = zip(levels.tolist(), fitted, strict=True)
        return np.array(
            [residuals(response, weights, (start, stop), a, b[start:]) for a, b in pairs]
        )

    return threads.total(part, fitted.shape[1], costs.RESPONSE * fitted.size).T
