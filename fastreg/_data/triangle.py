"""Tall-skinny QR (TSQR): the R of some rows, which merges with that of others.

If `A = Q1 @ R1` and `B = Q2 @ R2`, then A stacked on B has the same R as R1 stacked on R2. So
blocks of rows are factored apart, and no Q is ever kept.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fastreg._types import Array

REFLECTORS = 32  # that LAPACK applies together


@dataclass(frozen=True)
class Triangle:
    R: Array

    @staticmethod
    def of(rows: Array) -> "Triangle":
        """Factor `rows`, which may be overwritten."""
        size = min(rows.shape)
        factored, _, _ = lapack.dgeqrt(min(size, REFLECTORS), rows, overwrite_a=True)
        return Triangle(np.triu(factored[:size]))

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle.of(np.vstack([self.R, other.R]))
