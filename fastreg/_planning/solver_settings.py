"""The solvers that users choose, by name or as objects. They hold settings and no algorithm."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from fastreg._checks import optional_count, optional_positive


@dataclass(frozen=True)
class GradientDescent:
    """Full-batch gradient descent, also named ``"gd"``.

    Parameters
    ----------
    step : float, optional
        Run plain ``coef -= step * gradient``. By default the columns are scaled, the step is
        found, and momentum is added.
    subgradient : bool, default False
        Add ``l1 * sign(coef)`` to the gradient in place of soft-thresholding. Needs a `step`.
    """

    step: float | None = None
    subgradient: bool = False

    def __post_init__(self) -> None:
        optional_positive(self.step, "step")
        if self.subgradient and self.step is None:
            raise ValueError("subgradient=True is a textbook form, and needs a step.")


@dataclass(frozen=True)
class MiniBatch:
    """Mini-batch descent, also named ``"sgd"``. An iteration is an epoch.

    Parameters
    ----------
    batch_size : int, optional
        Rows for each step. The default is 32 with a `step`, and otherwise suits the data.
    step : float, optional
        Run plain ``coef -= step * gradient`` on each batch. By default the columns are scaled,
        the step is found, and the variance is reduced, so that the optimum is reached.
    shuffle : bool, default True
        Visit the rows in a new random order each epoch.
    seed : int, default 0
        Seeds that order.
    """

    batch_size: int | None = None
    step: float | None = None
    shuffle: bool = True
    seed: int | None = 0

    def __post_init__(self) -> None:
        optional_count(self.batch_size, "batch_size", least=1)
        optional_positive(self.step, "step")


@dataclass(frozen=True)
class CoordinateDescent:
    """Coordinate descent with soft-thresholding, also named ``"cd"``.

    Parameters
    ----------
    working_set : bool, default True
        Work on a growing set of columns, and finish each iteration with an exact solve on the
        support. If false, an iteration is one cyclic sweep over all columns, and nothing more.
    """

    working_set: bool = True


SolverName: TypeAlias = Literal["auto", "cholesky", "qr", "svd", "cg", "gd", "sgd", "cd"]
SolverObject: TypeAlias = GradientDescent | MiniBatch | CoordinateDescent
Solver: TypeAlias = SolverName | SolverObject

TEXTBOOK_BATCH = 32  # rows, when a step is given and a batch size is not

BY_NAME: dict[str, Solver] = {
    "auto": "auto",
    "cholesky": "cholesky",
    "qr": "qr",
    "svd": "svd",
    "cg": "cg",
    "gd": GradientDescent(),
    "sgd": MiniBatch(),
    "cd": CoordinateDescent(),
}
