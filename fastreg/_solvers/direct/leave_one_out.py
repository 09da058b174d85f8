"""Leave-one-out ridge on tall data, in the basis of a `ColumnSpectrum`.

With z a row of X in that basis, c the target there, w the row's share of the weight, and
`d = a + b * l2`,

    residual = y - sum(z * c / d)        leverage = w * (intercept + sum(z**2 / d))

The left-out residual is `residual / (1 - leverage)`. One pass gives it, at n p (p + penalties * k).

A *lone* row, such as the only member of a level, would be fitted exactly without the ridge, so both
differences cancel. With `g = 1 / a - 1 / d = b * l2 / (a * d)` they are then plain sums:

    residual = sum(z * c * g)        1 - leverage = w * sum(z**2 * g)
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastreg._data.block import Block
from fastreg._data.convert import as_matrix
from fastreg._data.matrix import Matrix
from fastreg._kernels.leave_one_out import spectral_sums
from fastreg._kernels.linalg.products import cross_workspace
from fastreg._planning.costs import CACHED_VALUES, MULTIPLY
from fastreg._planning.tolerances import EPS, LEVERAGE_SLACK, QR_ERROR, ROW_EIGEN_ERROR
from fastreg._runtime import blas, memory, threads
from fastreg._runtime.thread_limits import serial
from fastreg._solvers.problem import Problem
from fastreg._types import Array

SPANNED = 1e-3  # an `a` under this marks a direction that the penalty holds, more than the data


class Diagonal(NamedTuple):
    """A ridge system in the basis that makes it diagonal."""

    basis: Array
    targets: Array  # c, a row for each
    a: Array
    b: Array
    condition: float  # of the factor that the basis came from


@dataclass(frozen=True)
class _Job:
    """What a pass needs."""

    system: Diagonal
    l2: Array
    centre: Array
    y_centre: Array
    intercept: bool
    weight: float  # of all rows
    rescale: bool

    def in_basis(self, X: Matrix, rows: Array | slice) -> Array:
        """z for these rows, as columns."""
        part = X.take_rows(rows)
        dense = part if part.slices_are_views else as_matrix(part.to_array())  # to centre exactly
        return np.ascontiguousarray(dense.matmul(self.system.basis, self.centre))


def residuals(problem: Problem, system: Diagonal, l2: Array, rescale: bool) -> Array:
    """As `Spectrum.left_out_residuals`."""
    data = problem.data
    centred = problem.centred
    job = _Job(
        system, l2, centred.centre, centred.y_centre, problem.intercept, data.weight, rescale
    )
    parts = data.total(_of_block, job)
    out = parts[0] if len(parts) == 1 else np.concatenate(parts)
    is_lost = np.isnan(out[:, l2.argmin(), 0])  # leverages are highest at the least penalty
    if np.count_nonzero(is_lost) and l2.any() and len(system.a):
        _mend_lone_rows(problem, job, np.flatnonzero(is_lost), out)
    return out


def _of_block(block: Block, job: _Job) -> list[Array]:
    """This block's rows of the result, in a list so that the sum of blocks joins them."""
    X = block.X.for_taking_rows()
    k = block.Y.p
    shares = block.row_weights() / job.weight
    l2_factors = 1 - job.rescale * shares
    out = np.empty((X.n, len(job.l2), k))
    if k > 1 and not np.ptp(l2_factors):
        _fill_by_products(block, job, l2_factors[0] * job.l2, out)
        return [out]
    system = job.system
    width = max(X.p, len(job.l2))
    height = max(CACHED_VALUES // width, 64)

    @np.errstate(all="ignore")
    @serial()
    def fill(start: int, stop: int) -> None:
        for rows in threads.slices(start, stop, height):
            Z = job.in_basis(X, rows)
            Y = block.Y.take_rows(rows).to_array() - job.y_centre
            for target, c in enumerate(system.targets):
                squares, fitted = spectral_sums(
                    Z, c.copy(), system.a, system.b, job.l2, l2_factors[rows]
                )
                slack = _slack(job, shares[rows], squares)
                np.divide(Y[:, target, None] - fitted, slack, out=out[rows, :, target])

    seconds = MULTIPLY * X.n * X.p * (X.p + 4 * k * len(job.l2))
    workspace = cross_workspace(len(system.basis)) + 4 * height * width
    threads.run(fill, X.n, seconds, workspace=workspace)
    return [out]


def _slack(job: _Job, shares: Array, squares: Array) -> Array:
    """One less the leverages, or NaN where that has lost its digits."""
    slack = (1 - job.intercept * shares[:, None]) - shares[:, None] * squares
    if slack.min() < LEVERAGE_SLACK:
        slack[slack < LEVERAGE_SLACK] = np.nan
    return np.asarray(slack)


def _fill_by_products(block: Block, job: _Job, l2: Array, out: Array) -> None:
    """Several targets share their leverages, and their fitted values are one matrix product."""
    X = block.X.for_taking_rows()
    system = job.system
    shares = block.row_weights() / job.weight
    inverse = 1 / (system.a[:, None] + np.outer(system.b, l2))
    coef = (inverse[:, :, None] * system.targets.T[:, None]).reshape(len(inverse), out[0].size)
    height = max(4 * CACHED_VALUES // max(coef.shape), 256)

    @np.errstate(all="ignore")
    @serial()
    def fill(start: int, stop: int) -> None:
        for rows in threads.slices(start, stop, height):
            Z = job.in_basis(X, rows).T
            part = out[rows]
            np.matmul(Z, coef, out=part.reshape(len(part), -1))
            Y = block.Y.take_rows(rows).to_array() - job.y_centre
            np.subtract(Y[:, None], part, out=part)
            part *= 1 / _slack(job, shares[rows], Z**2 @ inverse)[:, :, None]

    with blas.held_to(1):
        threads.run(fill, X.n, MULTIPLY * X.n * (coef.size + X.p**2), workspace=4 * height * X.p)


def _mend_lone_rows(problem: Problem, job: _Job, rows: Array, out: Array) -> None:
    """Fill in the lost residuals of those among these rows that prove to be lone."""
    data = problem.data
    system = job.system
    shares = data.row_weights()[rows] / job.weight
    slots = np.full(len(out), -1)
    slots[rows] = np.arange(len(rows))
    Z = np.hstack(data.total(_chosen_in_basis, job, by_row=slots)).T
    inverse_a = np.where(system.a > SPANNED, 1 / system.a, 0.0)

    # Fit each row's indicator without the ridge. Any error of that fit is taken off what is left.
    sums = data.total(_indicator_sums, job, shares, Z * inverse_a, by_row=slots)
    left = (sums[:, -1] - sums[:, :-1] ** 2 @ inverse_a) / shares
    is_lone = left <= (QR_ERROR * system.condition) ** 2
    for share in np.unique(shares[is_lone]):
        alike = is_lone & (shares == share)
        mended = _lone_residuals(system, Z[alike], share, job.l2 * (1 - job.rescale * share))
        out[rows[alike]] = np.where(np.isnan(mended), out[rows[alike]], mended)


def _lone_residuals(system: Diagonal, Z: Array, share: float, l2: Array) -> Array:
    """The left-out residuals of lone rows of one weight. NaN where they are not sure."""
    a = system.a[:, None]
    growth = np.outer(system.b, l2)
    g = np.where(a > SPANNED, growth / a, -1.0) / (a + growth)
    slack = share * Z**2 @ g
    rounding = 8 * EPS * system.b.max() * l2  # of the eigenvalues
    is_sound = (slack > QR_ERROR * system.condition) & (rounding < ROW_EIGEN_ERROR * slack)
    sums = np.tensordot(Z, g[:, :, None] * system.targets.T[:, None], axes=1)
    return np.asarray(sums / np.where(is_sound, slack, np.nan)[:, :, None])


def _chosen_in_basis(block: Block, slots: Array, job: _Job) -> list[Array]:
    rows = np.flatnonzero(slots >= 0)
    return [job.in_basis(block.X.for_taking_rows(), rows)] if len(rows) else []


def _indicator_sums(block: Block, slots: Array, job: _Job, shares: Array, coef: Array) -> Array:
    """For each chosen row, with u the residual of its indicator: the means of `u * z` and `u²`."""
    X = block.X.for_taking_rows()
    own_shares = block.row_weights() / job.weight
    sums = np.zeros((len(coef), coef.shape[1] + 1))
    for rows in block.pieces(memory.CHUNK_VALUES // X.p):
        Z = job.in_basis(X, rows)
        is_own = slots[rows] == np.arange(len(coef))[:, None]
        u = is_own - shares[:, None] * (job.intercept + coef @ Z)
        weighted = u * own_shares[rows]
        sums[:, :-1] += weighted @ Z.T
        sums[:, -1] += np.einsum("mi,mi->m", weighted, u)
    return sums
