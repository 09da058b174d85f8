"""Fast linear models with answers that can be trusted.

Every module whose name starts with an underscore is private. `docs/design.md` is their map.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastreg import baselines
from fastreg._api.cv import cv
from fastreg._api.fit import fit
from fastreg._api.gradient import loss_and_gradient
from fastreg._api.many.fit_many import fit_many
from fastreg._api.many.rolling import rolling
from fastreg._api.path import path
from fastreg._compare.report import Comparison
from fastreg._compare.run import compare
from fastreg._errors import ConvergenceWarning, DivergenceError, UnsuitableSolverError
from fastreg._planning.solver_settings import CoordinateDescent, GradientDescent, MiniBatch
from fastreg._runtime.thread_limits import thread_limit
from fastreg.fits import Fits
from fastreg.inference import FTest, Prediction, Summary, summary
from fastreg.results import CrossValidation, Fit, History, Path
from fastreg.streaming import Moments

if TYPE_CHECKING:
    from fastreg import estimators as estimators
    from fastreg import plot as plot

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "ConvergenceWarning",
    "CoordinateDescent",
    "CrossValidation",
    "DivergenceError",
    "FTest",
    "Fit",
    "Fits",
    "GradientDescent",
    "History",
    "MiniBatch",
    "Moments",
    "Path",
    "Prediction",
    "Summary",
    "UnsuitableSolverError",
    "baselines",
    "compare",
    "cv",
    "fit",
    "fit_many",
    "loss_and_gradient",
    "path",
    "rolling",
    "summary",
    "thread_limit",
]

# Tracebacks should name them as users do.
for _error in (ConvergenceWarning, DivergenceError, UnsuitableSolverError):
    _error.__module__ = __name__


def __getattr__(name: str) -> Any:
    if name in ("estimators", "plot"):  # they need optional packages, which are slow to import
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
