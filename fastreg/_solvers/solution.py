"""What a solver returns."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from fastreg._kernels.full_batch import Trace
from fastreg._planning.routes import FAMILY, Route
from fastreg._types import Array, filled


class Status(IntEnum):
    """How a solve ended. Of several, the caller is warned of the last in this order."""

    CONVERGED = 0
    UNJUDGED = 1  # `tol=0` ran its iterations, and they are not known to have converged
    OUT_OF_ITERATIONS = 2
    UNSETTLED_COEFFICIENTS = 3
    NEARLY_DEPENDENT_SUPPORT = 4
    NEEDS_ROWS = 5
    BEYOND_FLOAT64 = 6
    UNSETTLED_EFFECTS = 7
    SEPARATED = 8


_ADVICE = {
    Status.OUT_OF_ITERATIONS: (
        'solver="{solver}" stopped short of the optimum after {n_iter:,} iterations. '
        'Raise max_iter, or use solver="auto".'
    ),
    Status.UNSETTLED_COEFFICIENTS: (
        "Conjugate gradients could not settle the coefficients in {n_iter:,} steps, and a direct "
        "solve does not fit in memory. Raise max_iter or l2, or put the columns on similar scales."
    ),
    Status.NEARLY_DEPENDENT_SUPPORT: (
        "The columns in the model are too nearly dependent to prove the answer optimal. "
        "Add an l2 penalty, or centre columns before taking their powers "
        "and products."
    ),
    Status.NEEDS_ROWS: (
        "X is too ill-conditioned for its moments alone to give a sound answer. Fit the rows with "
        "fastreg.fit, raise the l2 penalty, or centre columns before taking their powers "
        "and products."
    ),
    Status.BEYOND_FLOAT64: (
        "The problem is too ill-conditioned for float64. Drop nearly dependent columns, "
        "make the weights less uneven, or add an l2 penalty."
    ),
    Status.SEPARATED: (
        "No optimum exists, because of complete or partial separation: some rows, such as a level "
        "with no events, can be predicted ever more surely as coefficients run off to infinity. "
        "Add an l2 or l1 penalty on those columns, or merge or drop such levels."
    ),
    Status.UNSETTLED_EFFECTS: (
        "The absorbed effects are too weakly connected to settle to ten digits. Make the weights "
        "less uneven, or fit each well-connected set of levels by itself."
    ),
}
_ROW_FIELDS = ("coef", "intercept", "loss", "n_iter", "status", "gap")


@dataclass
class Solution:
    """A row for each target of a fit, or for each penalty of a path."""

    coef: Array
    intercept: Array
    loss: Array
    n_iter: Array
    status: Array  # a `Status` for each
    gap: Array  # NaN where no bound is proven
    rank: int | None = None
    condition: float | None = None
    history: list[Trace] | None = None
    columns: Array | None = None  # if known, the only ones that may be non-zero
    steps: tuple[Route, ...] = ()  # the routes that produced it
    reason: str = ""  # why the first of them ran

    @staticmethod
    def direct(coef: Array, intercept: Array, loss: Array) -> "Solution":
        """A converged one, from one step."""
        count = len(coef)
        steps = filled(count, 1, np.intp)
        return Solution(
            coef, intercept, loss, steps, np.zeros(count, np.intp), filled(count, np.nan)
        )

    @property
    def converged(self) -> Array:
        return self.status == Status.CONVERGED.value

    @property
    def solver(self) -> str:
        return next((FAMILY[step] for step in self.steps if step in FAMILY), "newton")

    def advice(self) -> tuple[int, str]:
        """The worst status, and what the caller can do about it, if anything."""
        worst = int(self.status.argmax())
        if (status := int(self.status[worst])) not in _ADVICE:
            return status, ""
        return status, _ADVICE[Status(status)].format(solver=self.solver, n_iter=self.n_iter[worst])

    def ran(self, route: Route, reason: str) -> "Solution":
        """Note the route that this came from, ahead of any further steps that the route took."""
        self.steps = (route, *(step for step in self.steps if step is not route))
        self.reason = reason
        return self

    def take(self, rows: Any) -> "Solution":
        fields = vars(self)
        return Solution(**fields | {name: fields[name][rows] for name in _ROW_FIELDS})

    def put(self, rows: Array, other: "Solution") -> None:
        """Overwrite these rows with those of `other`."""
        for name in _ROW_FIELDS:
            vars(self)[name][rows] = vars(other)[name]

    @staticmethod
    def stack(parts: list["Solution"]) -> "Solution":
        if len(parts) == 1:
            return parts[0]
        rows: Any = {
            name: np.concatenate([vars(part)[name] for part in parts]) for name in _ROW_FIELDS
        }
        history = [trace for part in parts for trace in part.history or []] or None
        return replace(parts[0], **rows, history=history, columns=None, steps=steps_of(parts))


def steps_of(solutions: list[Solution]) -> tuple[Route, ...]:
    """Each route that any of them took, once."""
    return tuple(dict.fromkeys(step for solution in solutions for step in solution.steps))
