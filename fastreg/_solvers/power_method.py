"""The power method, for the largest eigenvalue of a matrix known only by its products."""

from collections.abc import Callable

import numpy as np

from fastreg._types import Array, dot


def top_eigenvalue(matmul: Callable[[Array], Array], size: int, rounds: int) -> float:
    """An estimate from below, for a semi-definite matrix of this size."""
    # The mean of 0.5 leans towards the vector of ones, which correlated columns share.
    vector = np.random.default_rng(0).standard_normal(size) + 0.5
    value = dot(vector, vector) ** 0.5
    for _ in range(rounds):
        vector = matmul(vector / (value or 1.0))
        value = dot(vector, vector) ** 0.5
    return float(value)
