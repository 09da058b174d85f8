"""Fast linear models with answers that can be trusted.

Every module whose name starts with an underscore is private. `docs/design.md` is their map.
"""

import concurrent.futures.thread  # noqa: F401  SciPy needs it, and it cannot be loaded at exit
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastreg._errors import ConvergenceWarning, DivergenceError, UnsuitableSolverError

if TYPE_CHECKING:
    from fastreg import baselines
    from fastreg import estimators as estimators
    from fastreg import plot as plot
    from fastreg._api.cv import cv
    from fastreg._api.fit import fit
    from fastreg._api.gradient import loss_and_gradient
    from fastreg._api.many.fit_many import fit_many
    from fastreg._api.many.rolling import rolling
    from fastreg._api.path import path
    from fastreg._compare.changes import Changes
    from fastreg._compare.comparison import Comparison
    from fastreg._compare.run import compare
    from fastreg._planning.solver_settings import CoordinateDescent, GradientDescent, MiniBatch
    from fastreg._precompile import precompile
    from fastreg._runtime.thread_limits import thread_limit
    from fastreg.fits import Fits
    from fastreg.inference import FTest, Prediction, Summary, summary
    from fastreg.results import CrossValidation, Fit, History, Path
    from fastreg.streaming import Moments

__version__ = "0.1.0"
__all__ = [
    "Changes",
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
    "precompile",
    "rolling",
    "summary",
    "thread_limit",
]

# Each name loads on its first use. Numba and SciPy take most of a second to import, and the command
# line should speak before that.
_MODULES = "baselines", "estimators", "fits", "inference", "plot", "results", "streaming"
_HOMES = {
    "_api.cv": ["cv"],
    "_api.fit": ["fit"],
    "_api.gradient": ["loss_and_gradient"],
    "_api.many.fit_many": ["fit_many"],
    "_api.many.rolling": ["rolling"],
    "_api.path": ["path"],
    "_compare.changes": ["Changes"],
    "_compare.comparison": ["Comparison"],
    "_compare.run": ["compare"],
    "_planning.solver_settings": ["CoordinateDescent", "GradientDescent", "MiniBatch"],
    "_precompile": ["precompile"],
    "_runtime.thread_limits": ["thread_limit"],
    "fits": ["Fits"],
    "inference": ["FTest", "Prediction", "Summary", "summary"],
    "results": ["CrossValidation", "Fit", "History", "Path"],
    "streaming": ["Moments"],
}

# Tracebacks should name them as users do.
for _error in (ConvergenceWarning, DivergenceError, UnsuitableSolverError):
    _error.__module__ = __name__


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f".{name}", __name__)
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f".{home}", __name__), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
