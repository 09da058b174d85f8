"""Wide least squares and ridge by Cholesky on the dual system of `row_space`.

It costs n² p / 2 multiplications, and is the usual route when there are more columns than rows. It
declines if the rows are dependent without a large enough ridge.
"""

import numpy as np

from fastreg._kernels.rank import clears_noise
from fastreg._planning import tolerances
from fastreg._planning.planner import most_heavy_columns
from fastreg._solvers.direct.factor import Factor, factorise
from fastreg._solvers.direct.rank import Noise
from fastreg._solvers.direct.row_space import Duals, RowSpace
from fastreg._solvers.direct.woodbury import Woodbury
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, dot, filled


def solve_dual_cholesky(problem: Problem, l2: float) -> Solution | None:
    return _solve(RowSpace(problem, l2 > 0, most_heavy_columns(problem.profile)), l2, float)


def solve_dual_cholesky_float32(problem: Problem, l2: float) -> Solution | None:
    """The products are summed in float32, at half the cost, if the columns are within its range."""
    space = RowSpace(problem, l2 > 0, most_heavy_columns(problem.profile))
    largest = (space.scale * space.centred.sd**2).max()
    in_range = 1 / tolerances.FLOAT32_SQUARES < largest < tolerances.FLOAT32_SQUARES
    return _solve(space, l2, np.float32) if in_range else None


def _solve(space: RowSpace, l2: float, dtype: type) -> Solution | None:
    if len(space.apart) >= space.A.n:
        return None
    K = space.definite_row_gram(dtype)
    factor = _sound_factor(space, K, l2, dtype)
    if factor is None:
        return None
    columns = space.apart_columns
    solved = factor.solve(columns) if len(columns) else columns
    woodbury = Woodbury(space, columns, solved[None], np.array([factor.condition**2]))
    if not woodbury.is_sound[0]:
        return None

    def inverse(right: Array) -> Duals:
        return woodbury.complete(right, factor.solve(right))

    k = space.problem.data.k
    error = factor.error * woodbury.condition[0] ** 0.5
    solution = space.solve(inverse, error, filled(k, l2), np.arange(k))
    if solution and (l2 == 0 or _sound_factor(space, K, 0.0, dtype)):
        solution.rank = len(K) - space.problem.intercept
        solution.condition = np.inf
    return solution


def _sound_factor(space: RowSpace, K: Array, l2: float, dtype: type) -> Factor | None:
    """The factor, if it is accurate and proves that no rows are dependent."""
    problem = space.problem
    n = len(K)
    exact = dtype is float
    gram_error = tolerances.GRAM_ERROR if exact else tolerances.FLOAT32_GRAM_ERROR
    # Without a ridge, an ill-conditioned matrix may hide doubtful directions, which QR must judge.
    limit = tolerances.TRUSTED_ERROR if exact and l2 == 0 else tolerances.QUICKLY_REFINABLE_ERROR
    factor = factorise(K, filled(n, l2), K.diagonal() + l2 > 0, gram_error)
    if factor is None or factor.rank < n or factor.error > limit:
        return None
    noise = Noise.of(problem, space.centred, problem.ridge(l2), factor.largest).total
    row_noise = dot(space.scale * noise, noise) ** 0.5 * (space.A.root_weights * factor.scale).max()
    return factor if clears_noise(factor.smallest, row_noise) else None
