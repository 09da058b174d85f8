"""Who can enter a race, and what each would cost."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from fastreg import baselines
from fastreg._api.fit import fit
from fastreg._planning.solver_settings import SolverObject


@dataclass(frozen=True)
class Task:
    """The problem that everyone solves. It has no intercept, as the baselines fit none."""

    X: Any
    y: Any
    l1: float
    l2: float
    sparse: bool


@dataclass(frozen=True)
class Contestant:
    name: str
    solve: Callable[..., Any]  # (task) -> coef or Fit; if iterative, (task, passes=None)
    copies: float = 0  # of X, that it makes
    gram: bool = False  # whether it builds a p x p matrix
    flops: float = 0  # times n * p * min(n, p)
    iterative: bool = False
    handles_l1: bool = True
    handles_sparse: bool = True


def _fastreg(solver: Any, task: Task, passes: int | None = None) -> Any:
    fixed: dict[str, Any] = {} if passes is None else {"tol": 0, "max_iter": passes}
    return fit(
        task.X,
        task.y,
        l1=task.l1,
        l2=task.l2,
        intercept=False,
        solver=solver,
        progress=False,
        **fixed,
    )


def _direct(baseline: Callable[..., Any], task: Task) -> Any:
    return baseline(task.X, task.y, task.l2)


def _numpy_gd(task: Task, passes: int) -> Any:
    return baselines.gradient_descent(task.X, task.y, task.l2, l1=task.l1, max_iter=passes)


def _numpy_cd(task: Task, passes: int) -> Any:
    return baselines.coordinate_descent(task.X, task.y, task.l2, l1=task.l1, max_iter=passes, tol=0)


def _sklearn(task: Task) -> Any:
    from sklearn import linear_model

    if task.l1:
        alpha = task.l1 / 2 + task.l2
        model = linear_model.ElasticNet(
            alpha, l1_ratio=task.l1 / 2 / alpha, tol=1e-6, max_iter=10_000
        )
    else:
        model = (
            linear_model.Ridge(task.l2 * len(task.y), tol=1e-6)
            if task.l2
            else linear_model.LinearRegression()
        )
    return model.set_params(fit_intercept=False).fit(task.X, task.y).coef_


def _numpy(name: str, **costs: Any) -> Contestant:
    solve = partial(_direct, getattr(baselines, name))
    return Contestant(f"numpy.{name}", solve, handles_l1=False, handles_sparse=False, **costs)


KNOWN = {
    contestant.name: contestant
    for contestant in (
        Contestant("auto", partial(_fastreg, "auto")),
        Contestant("cholesky", partial(_fastreg, "cholesky"), flops=1, handles_l1=False),
        Contestant("qr", partial(_fastreg, "qr"), flops=8, handles_l1=False),
        Contestant("svd", partial(_fastreg, "svd"), flops=10, handles_l1=False),
        Contestant("cg", partial(_fastreg, "cg"), iterative=True, handles_l1=False),
        *(
            Contestant(name, partial(_fastreg, name), iterative=True)
            for name in ("gd", "sgd", "cd")
        ),
        _numpy("inverse", gram=True, flops=2),
        _numpy("solve", gram=True, flops=1),
        _numpy("qr", copies=3, flops=25),
        _numpy("pinv", copies=4, flops=40),
        _numpy("lstsq", copies=2, flops=15),
        Contestant("numpy.gd", _numpy_gd, flops=1, iterative=True, handles_sparse=False),
        Contestant("numpy.cd", _numpy_cd, copies=1, iterative=True, handles_sparse=False),
        Contestant("sklearn", _sklearn, copies=2),
    )
}
_SMOOTH = ["auto", "qr", "cg", "gd", "sgd", "cd", "numpy.inverse", "numpy.solve", "numpy.qr"]
_LASSO = ["auto", "gd", "sgd", "numpy.gd", "numpy.cd"]


def yardsticks(task: Task) -> list[str]:
    """Speed-ups are over the first of these that can solve the problem."""
    return (
        ["sklearn"]
        if task.sparse
        else ["numpy.cd", "sklearn"]
        if task.l1
        else ["numpy.solve", "numpy.lstsq"]
    )


def _own(function: Callable[..., Any], task: Task) -> Any:
    penalties = {name: value for name, value in (("l1", task.l1), ("l2", task.l2)) if value}
    return function(task.X, task.y, **penalties)


def _entrant(name: str | None, solver: Any) -> Contestant:
    if isinstance(solver, str):
        known = KNOWN.get(solver) or KNOWN.get(f"numpy.{solver}")
        if known is None:
            raise ValueError(
                f"Unknown solver {solver!r}. Use one of {', '.join(KNOWN)}, or a function."
            )
        return replace(known, name=name or known.name)
    if isinstance(solver, SolverObject):
        return Contestant(name or repr(solver), partial(_fastreg, solver), iterative=True)
    if not callable(solver):
        raise ValueError(
            f"solvers must hold names, solver objects or functions, but one is {solver!r}."
        )
    return Contestant(name or getattr(solver, "__name__", repr(solver)), partial(_own, solver))


def line_up(solvers: Any, l1: float) -> list[Contestant]:
    if solvers is None:
        solvers = (_LASSO if l1 else _SMOOTH) + ["sklearn"] * (find_spec("sklearn") is not None)
    if isinstance(solvers, Mapping):
        return [_entrant(str(name), solver) for name, solver in solvers.items()]
    return [
        _entrant(None, solver)
        for solver in (solvers if isinstance(solvers, list | tuple) else [solvers])
    ]
