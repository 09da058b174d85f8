"""Cholesky on a rough Gram matrix, with passes in float64 to make up for it.

Products in float32 cost half as much as in float64, and in 16-bit integers a quarter or less. Their
factor only preconditions `refinement`, so the answer is as accurate as that of `cholesky`. Float32
usually needs one pass, and integers three. This runs on dense data with many columns.
"""

import numpy as np

from fastreg._kernels.linalg import integer_gram
from fastreg._planning import tolerances
from fastreg._planning.planner import sample_stride
from fastreg._planning.tolerances import FLOAT32_GRAM_ERROR, FLOAT32_SQUARES
from fastreg._solvers.direct.cholesky import definite_factor, solve_by_factor
from fastreg._solvers.direct.factor import factorise
from fastreg._solvers.problem import Centred, Problem
from fastreg._solvers.solution import Solution


def solve_rough_cholesky(problem: Problem, l2: float, dtype: type) -> Solution | None:
    centred = rough_moments(problem, dtype) if _looks_well_conditioned(problem, l2) else None
    if centred is None:
        return None
    factor = definite_factor(problem, centred, problem.ridge(l2))
    return solve_by_factor(problem, centred, l2, factor) if factor else None


def rough_moments(problem: Problem, dtype: type) -> Centred | None:
    """With a Gram matrix from products in this dtype; or None if the data are out of its range."""
    statistics = problem.data.rough_statistics(dtype)
    variance = statistics.variance
    in_range = (variance > 1 / FLOAT32_SQUARES) & (variance < FLOAT32_SQUARES)
    if not (statistics.weight > 0 and (in_range | (variance == 0)).all()):
        return None
    # A column in tiny units underflows, and then only looks constant.
    if not in_range.all() and problem.data.statistics().variance[~in_range].any():
        return None
    centred = problem.centre(statistics, with_gram=True)
    if dtype is not np.int16:
        return centred._replace(gram_error=FLOAT32_GRAM_ERROR)
    squared_norms = 1 + statistics.offset[in_range] ** 2 / variance[in_range]  # about the shift
    data_error = integer_gram.ROUNDING * float(squared_norms.sum()) ** 0.5
    return centred._replace(data_error=data_error)


def _looks_well_conditioned(problem: Problem, l2: float) -> bool:
    """Ask a sample of the rows, where that is cheap, so that no rough Gram matrix is wasted."""
    stride = sample_stride(problem.profile)
    if stride == 0:
        return True
    sample = problem.data.sample_statistics(stride)
    if not (sample.weight > 0 and np.isfinite(sample.variance).all()):
        return False
    centred = problem.centre(sample, with_gram=True)
    assert centred.gram is not None
    factor = factorise(centred.gram, problem.ridge(l2), centred.sd > 0)
    return factor is not None and factor.condition < tolerances.REFINE_FROM_CONDITION
