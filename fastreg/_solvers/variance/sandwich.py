"""Heteroskedasticity-robust covariances, HC0 to HC3: the rows are independent.

With the terms of `scores`, and `h = w * z @ z` a row's leverage,

    scatter = sum((w * r)**2 / (1 - h)**power * outer(z, z))
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_matrix
from fastreg._planning.costs import CACHED_VALUES, MULTIPLY
from fastreg._runtime import threads
from fastreg._runtime.thread_limits import serial
from fastreg._solvers.variance.scores import Scores
from fastreg._types import Array, frozen

LEVERAGE_POWER = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}


class Leverage(NamedTuple):
    power: int
    tolerance: float  # how near one a leverage must be to count as that


@dataclass(frozen=True)
class Meat:
    """The middle of the sandwich."""

    scatter: Array
    lone: list[Array]  # the z of the rows of leverage one, which have no part in it

    def __add__(self, other: "Meat") -> "Meat":
        return Meat(self.scatter + other.scatter, self.lone + other.lone)


def _inflated(squares: Array, slack: Array, rule: Leverage) -> Array:
    """Divide the squares by a power of `slack`, which is 1 - h. Return the rows that have none."""
    alone = np.flatnonzero(slack <= rule.tolerance)
    squares[alone] = 0.0
    slack[alone] = 1.0
    squares /= slack**rule.power
    return alone


def meat_by_rows(block: Block, free: Array, scores: Scores, rule: Leverage) -> Meat:
    """`free` is one less the leverage that each row has from any absorbed effect."""
    X = block.X.for_taking_rows()
    squares = np.square(scores.weighted_residuals(block))
    shares = block.row_weights() / scores.weight
    step = max(2 * CACHED_VALUES // X.p, 256)
    zero = np.zeros(scores.size)

    @serial()
    def part(start: int, stop: int) -> Meat:
        scatter = np.zeros((scores.size, scores.size))
        lone = []
        for rows in threads.slices(start, stop, step):
            Z = scores.whitened(X.take_rows(rows))
            slack = free[rows] - shares[rows] * np.einsum("ki,ki->i", Z, Z)
            lone += list(Z.T[_inflated(squares[rows], slack, rule)])
            scatter += as_matrix(Z.T).rmatmul(Z * squares[rows], zero)
        return Meat(scatter, lone)

    seconds = 2 * MULTIPLY * X.n * X.p**2
    return threads.total(part, X.n, seconds, workspace=X.p * (2 * scores.size + 3 * step))


def meat_by_gram(block: Block, free: Array, scores: Scores, rule: Leverage) -> Meat:
    """The same from a weighted Gram matrix, at the cost of the pairs of values in a sparse row."""
    X = block.X
    centre = scores.model.centre
    squares = np.square(scores.weighted_residuals(block))
    lengths = X.quadratic_forms(scores.whitening.T @ scores.whitening, centre) + scores.intercept
    alone = _inflated(squares, free - block.row_weights() / scores.weight * lengths, rule)
    lone = list(scores.whitened(X.take_rows(alone)).T) if len(alone) else []
    moments = X.statistics(block.Y, frozen(squares), gram=True)
    to_whitened = scores.to_whitened
    mean = np.append(moments.mean_less(centre), 1.0) @ to_whitened
    about_mean = to_whitened[:-1].T @ moments.gram @ to_whitened[:-1]
    return Meat(moments.weight * (about_mean + np.outer(mean, mean)), lone)
