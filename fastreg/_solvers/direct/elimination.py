"""Least squares and ridge on sparse dummies, by block elimination of the largest factor.

The dummies of one factor share no row, so their block D of the normal equations is diagonal:

    [D  Bᵀ] [u]   [f]
    [B  C ] [v] = [g]        (C - B D⁻¹ Bᵀ) v = g - B D⁻¹ f        u = D⁻¹ (f - Bᵀ v)

Only the Schur complement `C - B D⁻¹ Bᵀ` is factored, so the cost is the cube of the number of other
columns. The intercept is one of those, since centring would fill D. Pivoting finds the dependences
among the dummies, and the route declines unless the rows show each of them to be exact.
"""

import numpy as np

from fastreg._kernels.rank import clears_noise
from fastreg._planning import tolerances
from fastreg._runtime import memory
from fastreg._solvers.direct.factor import Pivoted, graded_qr
from fastreg._solvers.direct.pivoted_cholesky import confirm
from fastreg._solvers.direct.rank import Noise
from fastreg._solvers.direct.refinement import Inverse, refine
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, reciprocal


def solve_by_elimination(problem: Problem, l2: float) -> Solution | None:
    centred = problem.centred
    ridge = problem.ridge(l2)
    system = _System(problem, ridge)
    core = system.core
    noise = Noise.of(problem, centred, ridge, core.largest)
    scaled_noise = noise.total * reciprocal(np.sqrt(centred.sd**2 + ridge), centred.sd > 0)
    if core.error > tolerances.QUICKLY_REFINABLE_ERROR:
        return None
    if not clears_noise(core.smallest / core.largest, scaled_noise.max()):
        return None
    null_basis = _null_basis(problem, ridge, system, noise)
    if null_basis is None:
        return None

    def solve(right: Array) -> Array:
        coef = system.solve(right)
        return np.asarray(coef - coef @ null_basis @ null_basis.T)

    targets = np.arange(problem.data.k)
    coef = solve(centred.xy)
    solution = Solution.direct(coef, problem.intercepts(coef, targets), centred.yy.copy())
    if not refine(
        problem, centred, ridge, Inverse(solve, core.condition, core.error), solution, targets
    ):
        return None
    if l2 == 0:
        solution.rank = int(np.count_nonzero(centred.sd)) - null_basis.shape[1]
        solution.condition = core.condition if solution.rank == problem.data.p else np.inf
    return solution


class _System:
    """Solves the centred normal equations, with zero for the dependent columns."""

    def __init__(self, problem: Problem, ridge: Array) -> None:
        live = problem.centred.sd > 0
        self._p = p = len(live)
        self._blocks = blocks = problem.data.normal_blocks(problem.intercept)
        self._others = np.delete(np.arange(p + problem.intercept), blocks.disjoint)
        self._inverse = reciprocal(blocks.diagonal + ridge[blocks.disjoint], live[blocks.disjoint])
        self._zeros = np.zeros(len(self._inverse))
        other_ridge = np.append(ridge, 0.0)[self._others]
        is_live = np.append(live, True)[self._others]

        # The scale is that before the elimination, so that a pivot shows all that a column lost.
        scale = np.sqrt(reciprocal(blocks.core.diagonal() + other_ridge, is_live))
        schur = blocks.core
        schur -= blocks.border.row_gram(self._zeros, self._inverse)
        schur[np.diag_indices(len(scale))] += other_ridge
        schur *= scale
        schur *= scale[:, None]
        self._scale = scale
        self._pivoted = pivoted = Pivoted.of(schur, tolerances.SUSPECT_PIVOT)
        self.core = pivoted.factor(scale)
        self._is_dependent = is_live[pivoted.others]
        self.dependent = pivoted.others[self._is_dependent]

    def solve(self, right: Array) -> Array:
        """For each row of correlations. The intercept's own is zero, as they are centred."""
        f = right[:, self._blocks.disjoint]
        g = np.pad(right, ((0, 0), (0, 1)))[:, self._others]
        v = self.core.solve(g - self._blocks.border.matmul(f * self._inverse, self._zeros))
        return self._completed(f, v)

    def null_vectors(self) -> Array:
        """A row for each dependent column: coefficients that should leave the fit as it is."""
        v = np.zeros((len(self.dependent), len(self._others)))
        v[:, self.core.basic] = -self._pivoted.combinations(self._is_dependent) * self.core.scale
        v[np.arange(len(v)), self.dependent] = self._scale[self.dependent]
        return self._completed(np.zeros((len(v), len(self._zeros))), v)

    def _completed(self, f: Array, v: Array) -> Array:
        coef = np.zeros((len(v), self._p + 1))
        coef[:, self._others] = v
        u = (f - self._blocks.border.rmatmul(v, self._zeros)) * self._inverse
        coef[:, self._blocks.disjoint] = u
        return np.ascontiguousarray(coef[:, :-1])


def _null_basis(problem: Problem, ridge: Array, system: _System, noise: Noise) -> Array | None:
    """Orthonormal columns that span the dependences, if all of them are exact."""
    p = problem.data.p
    if len(system.dependent) == 0:
        return np.empty((p, 0))
    if not memory.fits(8 * len(system.dependent) * p):
        return None
    null = system.null_vectors()
    exact = Noise(noise.arithmetic, noise.arithmetic)
    # Left in, a term of mere rounding would let a column of tiny units pull the answer far away.
    sizes = np.abs(null) * problem.centred.sd
    is_rounding = sizes < tolerances.ROUNDING_OF_NULL * sizes.max(axis=1, keepdims=True)
    null[is_rounding] = 0.0

    def solve(right: Array) -> Array:
        return np.where(is_rounding, 0.0, system.solve(right))

    return None if confirm(problem, ridge, solve, null, exact) is None else graded_qr(null.T)[0]
