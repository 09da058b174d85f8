"""Ridge at many penalties from one decomposition, and its exact leave-one-out residuals.

In a basis where the ridge system is diagonal, with entries `a + b * l2`, each further penalty costs
one division and one product with the basis. The same basis gives each row's leverage h, and so its
residual when it is left out of the fit: `residual / (1 - h)`.
"""

from abc import ABC, abstractmethod

from fastreg._solvers.solution import Solution
from fastreg._types import Array


class Spectrum(ABC):
    @abstractmethod
    def serves(self, l2: Array) -> Array:
        """Which penalties it solves accurately."""

    @abstractmethod
    def solve(self, l2: Array, targets: Array) -> Solution:
        """A row for each penalty, which fits its item of `targets`."""

    @abstractmethod
    def left_out_residuals(self, l2: Array, rescale: bool) -> Array:
        """Each row's residual when it is left out, (n, penalties, k); NaN where digits are lost.

        With `rescale` the penalty is held against the mean over the other rows, as `cv` does.
        Without, it is held against the sum, as scikit-learn does.
        """
