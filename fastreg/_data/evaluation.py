"""Linear models, and what the fused gradient finds when it evaluates them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastreg._kernels.precise_gradient import HIGH, LOW, two_sum
from fastreg._types import Array

if TYPE_CHECKING:
    from fastreg._data.likelihood import Likelihood


class Point(NamedTuple):
    """The model `offset + (X - centre) @ coef`, in the one array that kernels read and update."""

    packed: Array

    @staticmethod
    def of(coef: Array, offset: Any) -> "Point":
        packed = np.empty(len(coef) + 1)
        packed[:-1] = coef
        packed[-1] = offset
        return Point(packed)

    @property
    def coef(self) -> Array:
        return self.packed[:-1]

    @property
    def offset(self) -> float:
        return float(self.packed[-1])


@dataclass(frozen=True)
class Models:
    """Models `offset + (X - centre)[:, columns] @ coef`, one for each row of `coef`."""

    coef: Array
    offset: Array
    centre: Array
    targets: Array | None  # the target of each; None compares them with zero
    columns: Array | None = None  # None for all
    likelihood: "Likelihood | None" = None  # None for squared error; else it names their one target


@dataclass(slots=True)
class Evaluation:
    """Weighted means over the rows, with r the residual. Within a pass they are still sums.

    For several models, each field has a first axis.
    """

    correlation: Array  # of each centred column times r: minus half the gradient of the loss
    mean_residual: Any  # of r
    loss: Any  # of r**2

    @staticmethod
    def from_kernel(packed: Array) -> "Evaluation":
        return Evaluation(packed[:-2], packed[-2], packed[-1])

    def for_kernel(self) -> Array:
        return np.concatenate([self.correlation, (self.mean_residual, self.loss)])

    @staticmethod
    def joined(parts: list["Evaluation"]) -> "Evaluation":
        """One evaluation of all the models in `parts`, each of which holds one or several."""
        if len(parts) == 1 and parts[0].correlation.ndim == 1:  # the usual case, without copies
            only = parts[0]
            sums = np.array([[only.mean_residual], [only.loss]])
            return Evaluation(only.correlation[None], *sums)
        return Evaluation(
            np.vstack([part.correlation for part in parts]),
            np.hstack([part.mean_residual for part in parts]),
            np.hstack([part.loss for part in parts]),
        )

    def __add__(self, other: "Evaluation") -> "Evaluation":
        return Evaluation(
            self.correlation + other.correlation,
            self.mean_residual + other.mean_residual,
            self.loss + other.loss,
        )

    def __truediv__(self, weight: float) -> "Evaluation":
        return Evaluation(
            self.correlation / weight, self.mean_residual / weight, self.loss / weight
        )


@dataclass(frozen=True)
class PreciseEvaluation:
    """An evaluation in double-double arithmetic, as its kernels return it."""

    parts: Array

    def __add__(self, other: "PreciseEvaluation") -> "PreciseEvaluation":
        high, error = two_sum(self.parts[HIGH], other.parts[HIGH])
        return PreciseEvaluation(np.array([high, error + self.parts[LOW] + other.parts[LOW]]))

    def rounded(self) -> Evaluation:
        return Evaluation.from_kernel(self.parts[HIGH] + self.parts[LOW])
