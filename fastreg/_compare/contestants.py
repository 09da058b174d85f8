"""Who can race: fastreg's solvers, NumPy's recipes, other libraries, and the caller's own."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any, Literal, get_args

import numpy as np

from fastreg import baselines
from fastreg._compare import rivals
from fastreg._compare.problems import several
from fastreg._compare.task import PATHS, Job, Task
from fastreg._planning.solver_settings import SolverObject
from fastreg._types import Array

EVERY_JOB: tuple[Job, ...] = get_args(Job)
FAMILIES = "binomial", "poisson"
# Why a contestant that lacks one of a task's features is skipped.
EXCUSES = {
    "l1": "has no l1 penalty",
    "l2": "has no l2 penalty",
    "sparse": "takes no sparse data",
    "binomial": "has no logistic regression",
    "poisson": "has no Poisson regression",
    "stack": "fit_many has no choice of solver",
    "l1 path": "an estimator has one penalty",
    "l2 path": "an estimator has one penalty",
}


@dataclass(frozen=True)
class Contestant:
    name: str
    solve: Callable[..., Any]  # (task) or (task, effort), to coefficients or a result with `coef`
    library: str | None = None  # none for a function of the caller's
    effort: Literal["passes", "tolerance"] | None = None  # what is raised until it is accurate
    lacks: tuple[str, ...] = ()  # of a task's features
    at_once: tuple[Job, ...] = ()  # the jobs that it does in one call; others take a loop of fits
    copies: float = 0  # of X, that it makes
    gram: bool = False  # whether it builds a p x p matrix
    flops: float = 0  # times n * p * min(n, p)
    entry: str | None = None  # its name among the `KNOWN`, by which a saved run can enter it again
    advice: str = ""  # for a wrong answer

    @property
    def is_trusted(self) -> bool:
        """Whether it is known to leave the data alone."""
        return self.entry is not None and self.library in ("fastreg", "numpy")


def _by_fastreg(solver: Any, task: Task, passes: int | None = None) -> Any:
    if passes is None:
        return task.by_fastreg(solver)
    return task.by_fastreg(solver, tol=0, max_iter=passes)


def _fastreg(name: str, solver: Any = None, lacks: tuple[str, ...] = (), **rest: Any) -> Contestant:
    lacks = lacks if name == "auto" else (*lacks, "stack")
    solve = partial(_by_fastreg, solver or name)
    return Contestant(name, solve, "fastreg", lacks=lacks, at_once=EVERY_JOB, **rest)


def _by_recipe(recipe: Callable[..., Array], task: Task) -> Array:
    return recipe(task.X, task.y, task.l2)


def _by_solve(task: Task) -> Array:
    if task.job != "stack":
        return baselines.solve(task.X, task.y, task.l2)
    _, n, p = task.X.shape
    gram = task.X.mT @ task.X
    ridged = gram + n * task.l2 * np.eye(p) if task.l2 else gram
    return np.linalg.solve(ridged, task.X.mT @ task.y[..., None])[..., 0]


def _direct(name: str, **costs: Any) -> Contestant:
    solve = _by_solve if name == "solve" else partial(_by_recipe, getattr(baselines, name))
    at_once: tuple[Job, ...] = ("targets", "stack") if name == "solve" else ("targets",)
    lacks = "l1", "sparse", *FAMILIES
    return Contestant(f"numpy.{name}", solve, "numpy", None, lacks, at_once, **costs)


def _by_descent(recipe: Callable[..., Array], task: Task, passes: int) -> Array:
    """Along a path, each fit starts from the last."""
    coefs: list[Array] = []
    for part in task.parts() if task.job in PATHS else [task]:
        start = coefs[-1] if coefs else None
        coefs.append(recipe(part.X, part.y, part.l2, l1=part.l1, max_iter=passes, init=start))
    return task.joined(coefs) if task.job in PATHS else coefs[0]


def _descent(name: str, recipe: Callable[..., Array], **costs: Any) -> Contestant:
    solve = partial(_by_descent, recipe)
    lacks = "sparse", *FAMILIES
    return Contestant(f"numpy.{name}", solve, "numpy", "passes", lacks, PATHS, **costs)


def _rival(name: str, at_once: tuple[Job, ...], lacks: tuple[str, ...] = ()) -> Contestant:
    return Contestant(name, getattr(rivals, name), name, "tolerance", lacks, at_once, copies=2)


KNOWN = {
    contestant.name: replace(contestant, entry=contestant.name)
    for contestant in (
        _fastreg("auto"),
        _fastreg("cholesky", lacks=("l1",), flops=1),
        _fastreg("qr", lacks=("l1",), flops=8),
        _fastreg("svd", lacks=("l1",), flops=10),
        _fastreg("cg", lacks=("l1",), effort="passes"),
        *(_fastreg(name, effort="passes") for name in ("gd", "sgd", "cd")),
        _direct("inverse", gram=True, flops=2),
        _direct("solve", gram=True, flops=1),
        _direct("qr", copies=3, flops=25),
        _direct("pinv", copies=4, flops=40),
        _direct("lstsq", copies=2, flops=15),
        _descent("gd", baselines.gradient_descent, flops=1),
        _descent("cd", partial(baselines.coordinate_descent, tol=0), copies=1),
        _rival("sklearn", ("targets", *PATHS)),
        _rival("scipy", (), ("l1", *FAMILIES)),
        _rival("statsmodels", (), ("l1", "l2", "sparse")),
        _rival("glum", PATHS),
        _rival("skglm", PATHS, ("poisson",)),
        _rival("celer", PATHS, FAMILIES),
        _rival("glmnet", ("l1 path",), ("l2", "poisson")),
    )
}
_SMOOTH = ["auto", "qr", "cg", "gd", "sgd", "cd", "numpy.inverse", "numpy.solve", "numpy.qr"]
_LASSO = ["auto", "gd", "sgd", "numpy.gd", "numpy.cd"]


def is_installed(name: str) -> bool:
    return find_spec(KNOWN[name].library or name) is not None


def yardsticks(task: Task) -> list[str]:
    """Speed-ups are over the first of these that gets the answer right."""
    if task.sparse or task.family != "gaussian":
        names = ["sklearn", "scipy", "statsmodels"]
    elif "l1" in task.features:
        names = ["numpy.cd", "sklearn"] if task.job == "fit" else ["sklearn", "numpy.cd"]
    else:
        names = ["numpy.solve", "numpy.lstsq"]
    return [n for n in names if is_installed(n) and not task.features & set(KNOWN[n].lacks)]


def line_up(solvers: Any, task: Task) -> list[Contestant]:
    if solvers is None:
        solvers = _usual(task)
    if isinstance(solvers, Mapping):
        return [replace(entrant(solver), name=str(name)) for name, solver in solvers.items()]
    contestants = [entrant(solver) for solver in several(solvers)]
    names = [contestant.name for contestant in contestants]
    repeats = (names[: at + 1].count(name) for at, name in enumerate(names))
    return [  # records are told apart by name
        contestant if repeat == 1 else replace(contestant, name=f"{contestant.name} ({repeat})")
        for contestant, repeat in zip(contestants, repeats, strict=True)
    ]


def _usual(task: Task) -> list[str]:
    if task.job == "fit" and task.family == "gaussian":
        names = _LASSO if task.l1 else _SMOOTH
    else:
        names = ["auto", *yardsticks(task)[:1]]
    return names + ["sklearn"] * ("sklearn" not in names and is_installed("sklearn"))


def entrant(solver: Any) -> Contestant:
    if isinstance(solver, str):
        return _named(solver)
    if isinstance(solver, SolverObject):
        return _fastreg(repr(solver), solver, effort="passes")
    if hasattr(solver, "fit") and hasattr(solver, "get_params"):
        return _estimator(solver() if isinstance(solver, type) else solver)
    if not callable(solver):
        raise ValueError(
            "solvers must hold names, solver objects, estimators or functions, "
            f"but one is {solver!r}."
        )
    name = getattr(solver, "__name__", repr(solver))
    return Contestant(name, partial(_by_function, solver), at_once=EVERY_JOB)


def _named(given: str) -> Contestant:
    name = {"scikit-learn": "sklearn"}.get(given, given if given in KNOWN else f"numpy.{given}")
    if name not in KNOWN:
        raise ValueError(f"Unknown solver {given!r}. Use one of {', '.join(KNOWN)}, or a function.")
    return KNOWN[name]


def _by_function(function: Callable[..., Any], task: Task) -> Any:
    penalties = {"l1": task.l1, "l2": task.l2}
    options = {name: value for name, value in penalties.items() if name in task.features}
    if task.family != "gaussian":
        options["family"] = task.family
    return function(task.X, task.y, **options)


def _estimator(model: Any) -> Contestant:
    """Each call fits a new one with the same parameters, but for the intercept."""
    kind = type(model)
    parameters = model.get_params(deep=False)
    if "fit_intercept" in parameters:
        parameters["fit_intercept"] = False
    library = kind.__module__.partition(".")[0]
    return Contestant(
        f"{library}.{kind.__name__}",
        lambda task: rivals.fitted_coef(kind(**parameters), task),
        library,
        lacks=PATHS,
        advice="check its penalty and its tolerance",
    )
