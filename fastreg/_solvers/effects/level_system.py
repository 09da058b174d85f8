"""The normal equations of a fit on the dummies of some factors, for many right-hand sides.

They are tables of the weight that two levels share. The block D of the largest factor is diagonal,
so it is eliminated, as in `direct/elimination`:

    [D  B] [u]   [f]
    [Bᵀ C] [v] = [g]        S = C - Bᵀ D⁻¹ B        S v = g - Bᵀ D⁻¹ f        u = D⁻¹ (f - B v)

Conjugate gradients solve for v without forming S. If the levels are barely connected, as along a
chain, they need a step for each link. S then has a sparse factor, which takes over.

S is singular, since a constant can move from one factor to another. A tiny shift makes it definite.
"""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.factors import Border, Factors, pairs_of
from fastreg._kernels.conjugate import weighted_square
from fastreg._kernels.jit.aligned import lane_zeros
from fastreg._kernels.jit.simd import LANES
from fastreg._lazy import lazy
from fastreg._planning import costs
from fastreg._planning.tolerances import EFFECTS_RESIDUAL, EFFECTS_SHIFT, TINY
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress
from fastreg._runtime.threads import slices
from fastreg._solvers.effects.envelope import Envelope
from fastreg._solvers.iterative.conjugate_steps import ConjugateSteps, scaling_by
from fastreg._types import Array, Operator

STEPS_PER_LEVEL = 20  # the most; without rounding, one would be enough


class Effects(NamedTuple):
    values: Array  # a row for each level, with an item for each right-hand side
    error: float  # an estimate of the root mean square of that of the fitted values


class LevelSystem:
    """The largest factor must come first. Empty weights are ones."""

    def __init__(self, factors: Factors, weights: Array) -> None:
        self._factors = factors
        self._weights = weights
        self._first_totals = factors.totals(0, weights)
        self._weight = float(self._first_totals.sum())
        self._solve_directly: Operator | None = None

    def solve(self, sums: Array) -> Effects:
        """For each column of weighted sums by level, of values whose root mean square is one."""
        if len(self._factors.sizes) == 1:
            return Effects(sums / self._first_totals[:, None], EFFECTS_RESIDUAL)
        parts = [self._solve_lanes(sums[:, some]) for some in slices(0, sums.shape[1], LANES)]
        return Effects(
            np.hstack([part.values for part in parts]), max(part.error for part in parts)
        )

    def _solve_lanes(self, sums: Array) -> Effects:
        first = len(self._first_totals)
        sides = lane_zeros((len(sums),))
        sides[:, : sums.shape[1]] = sums
        f = sides[:first]
        g = sides[first:]
        right = g - self._border.eliminate(f, np.zeros(g.shape))
        effects = lane_zeros((len(sums),))
        v = effects[first:]
        error = self._by_factor(right, v) if self._solve_directly else self._by_steps(right, v)
        self._border.eliminate(f, v, effects[:first])
        return Effects(effects[:, : sums.shape[1]], error / self._weight**0.5)

    # The blocks.

    @lazy
    def _border(self) -> Border:
        return Border(self._factors, self._weights, self._first_totals)

    @lazy
    def _diagonal(self) -> Array:
        """That of C, with the shift."""
        others = range(1, len(self._factors.sizes))
        totals = np.concatenate([self._factors.totals(other, self._weights) for other in others])
        return np.asarray((1 + EFFECTS_SHIFT) * totals)

    @lazy
    def _off_diagonal(self) -> Any:
        """The rest of C, or None if it is that of one factor."""
        from scipy.sparse import block_array

        count = len(self._factors.sizes) - 1
        blocks: list[list[Any]] = [[None] * count for _ in range(count)]
        for a, b in combinations(range(count), 2):
            blocks[a][b] = pairs_of(self._factors, a + 1, b + 1).table(self._weights)
            blocks[b][a] = blocks[a][b].T
        return block_array(blocks, format="csr") if count > 1 else None

    def _matmul(self, flat: Array) -> Array:
        """`S @ v`. The right-hand sides are solved as one system, since they share a spectrum."""
        v = flat.reshape(-1, LANES)
        product = self._border.eliminate(None, v)
        product += self._diagonal[:, None] * v
        if self._off_diagonal is not None:
            product += self._off_diagonal @ v
        return product.ravel()

    # The two methods. Each fills v, and returns the norm of the error of the fitted values.

    def _by_steps(self, right: Array, v: Array) -> float:
        diagonal = self._diagonal
        of_schur = diagonal - self._border.diagonal()
        # A level that the first factor spans leaves only the shift, and takes no part.
        scale = np.where(of_schur > 10 * EFFECTS_SHIFT * diagonal, 1 / of_schur, 0.0)
        metric = np.repeat((scale > 0) / diagonal, LANES)
        residual = right.flatten()
        steps = ConjugateSteps(self._matmul, scaling_by(np.repeat(scale, LANES)), residual)
        goal = EFFECTS_RESIDUAL**2 * self._weight
        most = costs.LEAST_EFFECT_STEPS + STEPS_PER_LEVEL * len(v)
        with Progress("absorb", None) as progress:
            while weighted_square(metric, residual) > goal and steps.count < most:
                if self._is_time_to_factor(steps.count):
                    self._solve_directly = self._envelope.factor()
                    return self._by_factor(right, v)
                steps.add_to(v.reshape(-1))
                progress.advance()
        # The squared error is `r @ inverse(S) @ r`, which the least eigenvalue bounds.
        error = steps.norm / max(min(steps.least_eigenvalue(), 1.0), TINY) ** 0.5
        return float(max(error, goal**0.5))

    def _is_time_to_factor(self, steps: int) -> bool:
        """Once the steps have cost as much, it at most doubles the time."""
        spent = steps * (self._border.seconds + 4 * costs.PYTHON_STEP)
        if steps < costs.LEAST_EFFECT_STEPS or not self._may_form_schur:
            return False
        if spent < costs.FACTOR_ENTRY * self._border.product_values:
            return False
        return spent > self._envelope.seconds

    @lazy
    def _may_form_schur(self) -> bool:
        return memory.fits(costs.QR_COPIES * self._border.product_values)

    @lazy
    def _envelope(self) -> Envelope:
        from scipy.sparse import diags_array

        schur = diags_array(self._diagonal) - self._border.product()
        return Envelope(schur if self._off_diagonal is None else schur + self._off_diagonal)

    def _by_factor(self, right: Array, v: Array) -> float:
        """Nothing here measures what the shift leaves, so the error is taken to be the whole."""
        assert self._solve_directly
        v[:] = self._solve_directly(right)
        return float(np.sqrt(abs(np.vdot(v, right)) + EFFECTS_RESIDUAL**2 * self._weight))
