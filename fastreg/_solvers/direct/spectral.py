"""Find the decompositions that serve a set of ridge penalties. `spectrum` says what one is."""

from typing import NamedTuple

import numpy as np

from fastreg._planning.planner import most_columns_beside_a_spectrum, most_heavy_columns
from fastreg._planning.routes import Plan, Route
from fastreg._planning.tolerances import NEAR_LEVERAGE_ERROR
from fastreg._solvers.direct import leave_one_out
from fastreg._solvers.direct.column_spectrum import ColumnSpectrum
from fastreg._solvers.direct.reduction import Reduction
from fastreg._solvers.direct.row_space import RowSpace
from fastreg._solvers.direct.row_spectrum import RowSpectrum
from fastreg._solvers.direct.spectrum import Spectrum
from fastreg._solvers.problem import Problem
from fastreg._solvers.solution import Solution
from fastreg._types import Array, filled


class Decomposition(NamedTuple):
    route: Route
    spectrum: Spectrum
    served: Array  # the positions of its penalties


def decompose(problem: Problem, plan: Plan, l2: Array) -> list[Decomposition]:
    """Decompositions that serve all these penalties between them. Usually there is one."""
    left = filled(len(l2), True, bool)
    parts = []
    spectrum: Spectrum | None
    if plan.routes[0] is Route.ROW_EIGEN and (spectrum := _row_spectrum(problem)):
        left = ~spectrum.serves(l2)
        if not left.all():
            parts.append(Decomposition(Route.ROW_EIGEN, spectrum, np.flatnonzero(~left)))
    route = plan.routes[-1]
    reduction = None
    if route is Route.REDUCED_EIGEN and left.any():
        reduction = Reduction(problem, penalised=True)
    while left.any():  # each is built for the least penalty that is left, and serves at least that
        least = float(l2[left].min())
        spectrum = _Reduced(reduction, least) if reduction else ColumnSpectrum(problem, least)
        served = spectrum.serves(l2) & left
        parts.append(Decomposition(route, spectrum, np.flatnonzero(served)))
        left &= ~served
    return parts


def solve_each(parts: list[Decomposition], l2: Array, targets: Array, reason: str) -> Solution:
    """A row for each penalty that the parts serve, in order, which fits its item of `targets`."""
    solutions = [
        spectrum.solve(l2[served], targets[served]).ran(route, reason)
        for route, spectrum, served in parts
    ]
    served = np.concatenate([part.served for part in parts])
    solution = Solution.stack(solutions)
    return (
        solution.take(served.argsort()) if np.count_nonzero(served[1:] < served[:-1]) else solution
    )


def _row_spectrum(problem: Problem) -> RowSpectrum | None:
    most_apart = most_columns_beside_a_spectrum(problem.profile)
    space = RowSpace(problem, True, min(most_apart, most_heavy_columns(problem.profile)))
    return RowSpectrum(space) if len(space.apart) <= most_apart else None


class _Reduced(Spectrum):
    """A `ColumnSpectrum` of wide data, after their `Reduction`."""

    def __init__(self, reduction: Reduction, least: float) -> None:
        self.reduction = reduction
        self.inner = ColumnSpectrum(reduction.problem, least)

    def serves(self, l2: Array) -> Array:
        return self.inner.serves(l2)

    def solve(self, l2: Array, targets: Array) -> Solution:
        return self.reduction.expand(self.inner.solve(l2, targets), targets)

    def left_out_residuals(self, l2: Array, rescale: bool) -> Array:
        """Leverages near one magnify errors, so this takes more accurate bases."""
        whole = self.reduction.with_whole_targets()
        out = np.empty((len(whole.data.row_weights()), len(l2), whole.data.k))
        left = filled(len(l2), True, bool)
        while left.any():
            inner = ColumnSpectrum(self.inner.problem, l2[left].min(), NEAR_LEVERAGE_ERROR)
            served = inner.serves(l2) & left
            out[:, served] = leave_one_out.residuals(whole, inner.diagonal, l2[served], rescale)
            left &= ~served
        return out
