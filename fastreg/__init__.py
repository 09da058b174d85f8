"""Fast linear models with answers that can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import baselines
from .api import cv, fit, loss_and_gradient, path
from .data.thread_limits import thread_limit
from .errors import ConvergenceWarning, DivergenceError, UnsuitableSolverError
from .inference import Summary, summary
from .race.report import Comparison
from .race.run import compare
from .results import CrossValidation, Fit, History, Path
from .solvers.coordinate_descent import CoordinateDescent
from .solvers.gradient_descent import GradientDescent
from .solvers.minibatch import MiniBatch
from .streaming import Moments

if TYPE_CHECKING:
    from . import estimators as estimators
    from . import plot as plot

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "CoordinateDescent",
    "CrossValidation",
    "DivergenceError",
    "Fit",
    "GradientDescent",
    "History",
    "MiniBatch",
    "Moments",
    "Path",
    "Summary",
    "UnsuitableSolverError",
    "baselines",
    "compare",
    "cv",
    "fit",
    "loss_and_gradient",
    "path",
    "summary",
    "thread_limit",
]


def __getattr__(name: str) -> Any:
    if name in ("estimators", "plot"):  # they need optional packages, which are slow to import
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
