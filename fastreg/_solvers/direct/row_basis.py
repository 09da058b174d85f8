"""An orthonormal basis Q of the row space of wide data, found without making them dense.

Let B be `A √S`, in the terms of `row_space`. Pivoted Cholesky on `B Bᵀ` picks *basic* rows that are
well-conditioned, with the factor L. They give the first part of Q, which is never formed:

    Q1 = B[basic].T @ L⁻ᵀ

Each other row is a combination T of the basic ones, plus a remainder that a pass computes. Most
remainders are only rounding, as that of a repeated row is. QR of the others gives the rest of Q.
The cost is the row Gram matrix, and a few products with X for each row that is not basic.
"""

import numpy as np
from scipy.linalg import blas

from fastreg._data.triangle import Triangle
from fastreg._planning import tolerances
from fastreg._planning.costs import QR_COPIES
from fastreg._planning.tolerances import DUAL_REFINED, EPS, ESTIMATE_MARGIN, TINY
from fastreg._runtime import memory
from fastreg._runtime.threads import slices
from fastreg._solvers.direct import rank
from fastreg._solvers.direct.factor import Factor, Pivoted, graded_qr
from fastreg._solvers.direct.row_space import RowSpace
from fastreg._types import Array, reciprocal

MERE_ROUNDING = 1 / 8  # of the noise that is allowed for, which is generous
FAR_ABOVE_NOISE = 30  # remainders that are so far above any rounding need no further test
NARROW = 1e-2  # of the typical spread of a column
SMALL_ROW = 1e-3  # of the mean square of all rows: a smaller one is not scaled up any further


class RowBasis:
    rotated: Array  # `B @ Q`
    is_doubtful: Array  # for each of its columns, whether stored rounding could have made it
    null: Array  # rows that span the vectors v with `v @ B = 0`, of norm near one

    def __init__(self, space: RowSpace, most_error: float) -> None:
        """`most_error` limits how far Q1 may be from orthonormal."""
        self._space = space
        self._root_scale = np.sqrt(space.scale)
        self._factor = factor = _basic_rows(space, most_error)
        self._noise = space.noise(factor.largest)
        others = np.delete(np.arange(space.A.n), factor.basic)
        # Centred rows sum to zero, so one of them follows from the rest.
        root = space.A.root_weights
        implied = others[root[others].argsort()[-1:]] if space.problem.intercept else others[:0]
        others = np.delete(others, others.searchsorted(implied))
        vectors = self._less_basic_rows(others)
        rows, remainders = self._remainders(vectors)
        lengths = space.A.magnification(vectors[rows])[:, None]
        remainders /= lengths
        self._Q2, R, clearance = self._orthonormal(remainders)
        cancelling = np.empty((0, len(rows)))
        if len(rows) and (clearance.min() < FAR_ABOVE_NOISE or self.rests_on_narrow_columns()):
            mixing, remainders, cancelling = self._independent(remainders)
            self._Q2, R, clearance = self._orthonormal(remainders)
            R = mixing @ R

        count = len(factor.basic)
        of_basic = factor.L / factor.scale[:, None]
        self.rotated = np.zeros((space.A.n, count + len(clearance)))
        self.rotated[factor.basic, :count] = of_basic
        self.rotated[others, :count] = -vectors[:, factor.basic] @ of_basic
        self.rotated[others[rows], count:] = R * lengths
        centring = root / root[implied, None]
        self.rotated[implied] = -centring @ self.rotated
        self.is_doubtful = np.append(np.zeros(count, bool), clearance <= 1)
        self.null = np.vstack(
            [centring, np.delete(vectors, rows, axis=0), cancelling @ (vectors[rows] / lengths)]
        )

    def rests_on_narrow_columns(self) -> bool:
        """Whether some rows differ only in columns of far smaller units than the rest.

        Such columns get huge coefficients, whose rounding would show in all the others.
        """
        spread = self._space.centred.sd * self._root_scale
        along = np.linalg.norm(self._Q2 * spread[:, None], axis=0)
        return bool((along**2 < NARROW**2 * self._space.trace / len(spread)).any())

    def coefficients(self, z: Array) -> Array:
        """`√S Q z`, for each row of z."""
        A = self._space.A
        fitted = z @ self.rotated.T
        coef = z[:, len(self._factor.basic) :] @ self._Q2.T * self._root_scale
        coef += self._fitting_basic_rows(fitted - A.matmul(coef) if self._Q2.size else fitted)
        if self._factor.error > tolerances.DUAL_REFINED:
            coef += self._fitting_basic_rows(fitted - A.matmul(coef))
        return np.asarray(coef)

    def _fitting_basic_rows(self, values: Array) -> Array:
        """The coefficients of least penalty that give the basic rows these fitted values."""
        return self._combined(self._factor.solve(values)) * self._space.scale

    def _combined(self, vectors: Array) -> Array:
        """`vectors @ A`"""
        A = self._space.A
        return A.rmatmul(A.without_intercept(vectors))

    def _less_basic_rows(self, others: Array) -> Array:
        """For each of these rows, the vector that takes its combination of basic rows off it."""
        K = self._space.row_gram()
        is_lower = np.arange(len(K)) <= others[:, None]
        vectors = -self._factor.solve(np.where(is_lower, K[others], K[:, others].T))
        vectors[np.arange(len(others)), others] = 1.0
        return vectors

    def _remainders(self, vectors: Array) -> tuple[Array, Array]:
        """Correct them in place. Return which rows of `vectors @ A` are not rounding, and those."""
        p = len(self._root_scale)
        rows = [np.empty(0, np.intp)]
        remainders = [np.empty((0, p))]
        for some in slices(0, len(vectors), max(memory.CHUNK_VALUES // p, 8)):
            remainder, is_real = self._remainder(vectors[some])
            rows.append(some.start + np.flatnonzero(is_real))
            remainders.append(remainder[is_real])
            what = "A factorisation of this wide matrix, whose rows are nearly dependent,"
            memory.require(QR_COPIES * sum(map(len, rows)) * p, what, "Use a larger l2.")
        return np.concatenate(rows), np.concatenate(remainders)

    def _remainder(self, vectors: Array) -> tuple[Array, Array]:
        """`vectors @ A`, and which of its rows exceed the rounding of some column in the matrix."""
        space = self._space
        noise = np.where(space.scale > 0, self._noise.arithmetic, np.inf)
        floor = np.outer(space.A.magnification(vectors), noise)
        remainder = self._combined(vectors)
        error = self._factor.error
        while True:
            excess = (np.abs(remainder) / floor).max(axis=1)
            # A combination that is good to rounding can still push a remainder over its floor.
            may_change = (excess < FAR_ABOVE_NOISE) | (error > DUAL_REFINED)
            if error < EPS or not (may_change & (excess > 1)).any():
                return remainder, excess > 1
            vectors -= self._factor.solve(space.A.matmul(remainder * space.scale))
            remainder = self._combined(vectors)
            error *= self._factor.error

    def _in_noise(self, noise: Array) -> Array:
        """What takes each column of the matrix to units of its noise. Others become zero."""
        return reciprocal(noise, where=self._root_scale > 0)

    def _independent(self, remainders: Array) -> tuple[Array, Array, Array]:
        """M, E and N, such that `remainders = M @ E` and `N @ remainders = 0`, up to rounding.

        The rows of E are independent. Their items of mere rounding are zero, since those could
        swamp a real item in a column of tiny units.
        """
        noise = self._noise.arithmetic
        in_noise = remainders * self._in_noise(noise)
        U, sizes, _ = np.linalg.svd(Triangle.of(in_noise.T.copy("F")).R.T)
        count = np.count_nonzero(sizes > self._noise_threshold)
        independent = U[:, :count].T @ in_noise
        is_small = np.abs(independent) < 1
        looks_like_rounding = (np.abs(independent) * is_small).max(axis=1) < MERE_ROUNDING
        independent[is_small & looks_like_rounding[:, None]] = 0.0
        return U[:, :count], independent * noise, U[:, count:].T

    @property
    def _noise_threshold(self) -> float:
        return rank.noise_threshold(self._space.A.n, int(np.count_nonzero(self._root_scale)))

    def _orthonormal(self, remainders: Array) -> tuple[Array, Array, Array]:
        """Q2, `remainders √S Q2`, and the size of each of its columns over that of any rounding."""
        if len(remainders) == 0:
            return remainders.T, np.empty((0, 0)), np.empty(0)
        Q, R, pivots = graded_qr((remainders * self._root_scale).T)
        in_noise = Q * self._in_noise(self._noise.total * self._root_scale)[:, None]
        sizes = np.abs(R).max(axis=1) * np.linalg.norm(in_noise, axis=0)
        return Q, R.T[np.argsort(pivots)], sizes / self._noise_threshold


def _basic_rows(space: RowSpace, most_error: float) -> Factor:
    """The factor of as many rows as stand clear of their noise, and solve to `most_error`."""
    K = _centred_exactly(space)
    cut = tolerances.BASIC_ROW_PIVOT
    # Scaled like this, a row whose remainder may be noise has a pivot under the cut.
    noise = ESTIMATE_MARGIN**2 * space.scale @ space.noise(np.sqrt(len(K))).total ** 2
    floor = space.A.root_weights**2 * (SMALL_ROW * space.trace + noise / cut)
    scale = 1 / np.sqrt(np.maximum(K.diagonal(), 0.0) + floor + TINY)
    K *= scale
    K *= scale[:, None]
    pivoted = Pivoted.of(K, cut)
    while (factor := pivoted.down_to(cut).factor(scale)).error > most_error:
        cut *= 4
    return factor


def _centred_exactly(space: RowSpace) -> Array:
    """A copy of the row Gram matrix, less the trace of the intercept that a rounded mean leaves."""
    K = np.array(space.row_gram(), order="C")
    if not space.problem.intercept:
        return K
    root = space.A.root_weights
    along = blas.dsymv(1.0, K.T, root)
    along -= along @ root / 2 * root
    return np.asarray(blas.dsyr2(-1.0, root, along, a=K.T, overwrite_a=True).T)
