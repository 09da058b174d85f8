"""The Gram matrix of sparse data with short rows, which is sparse too if it is left uncentred.

The dummies of a few factors give one with about as many values as X. A sweep or a product on it
then touches a vector of length p, which stays in cache, in place of one of length n.
"""

from dataclasses import dataclass

import numpy as np

from fastreg._data.evaluation import Evaluation
from fastreg._data.sparse import Sparse
from fastreg._kernels.coordinate import Columns
from fastreg._kernels.linalg.covariance import explained
from fastreg._kernels.linalg.storage import CompressedGram
from fastreg._types import Array, dot, weight_sum


@dataclass(frozen=True)
class SparseGram:
    """The centred Gram matrix is `_share * _products - outer(_mean, _mean)`."""

    _products: Sparse
    _share: float  # one over the total weight
    _mean: Array  # zero without an intercept

    @classmethod
    def of(cls, X: Sparse, weights: Array, intercept: bool) -> "SparseGram":
        products, sums = X.uncentred_gram(weights, shifted=intercept)
        share = 1 / weight_sum(weights, X.n)
        return cls(products, share, sums * (share * intercept))

    def matmul(self, coef: Array) -> Array:
        product = self._products.dots(coef)
        product *= self._share
        product -= dot(self._mean, coef) * self._mean
        return np.asarray(product)

    def view(self, xy: Array, yy: float) -> "GramView":
        """For the target with these moments."""
        return GramView(self, xy, yy)


@dataclass(frozen=True)
class GramView:
    """What sweeps need of a `ColumnView`, with `X.T @ residual` in place of the residual."""

    _gram: SparseGram
    _xy: Array
    _yy: float

    @property
    def pass_seconds(self) -> float:
        return self._gram._products.pass_seconds

    def for_sweeps(self, variance: Array) -> Columns:
        storage = CompressedGram(*self._gram._products.compressed)
        return Columns(storage, self._gram._mean, variance, self._gram._share)

    def residual(self, coef: Array) -> Array:
        return self._correlation(coef) / self._gram._share

    def _correlation(self, coef: Array) -> Array:
        return self._xy - self._gram.matmul(coef) if coef.any() else self._xy

    def evaluate(self, coef: Array) -> Evaluation:
        correlation = self._correlation(coef)
        return Evaluation(
            correlation, 0.0, abs(self._yy - explained(coef, self._xy, correlation).sum())
        )
