"""The options `family` and `offset`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg._data.convert import real_array
from fastreg._data.likelihood import Likelihood
from fastreg._inputs.rows import Rows
from fastreg._kernels.families import FAMILIES, Family
from fastreg._solvers.glm.model import Model
from fastreg._solvers.problem import Problem

GAUSSIAN = "gaussian"


def as_family(name: Any) -> Family | None:
    """None stands for squared error."""
    if not (isinstance(name, str) and (name == GAUSSIAN or name in FAMILIES)):
        names = ", ".join(f'"{known}"' for known in (GAUSSIAN, *FAMILIES))
        raise ValueError(f"family must be one of {names}, but it is {name!r}.")
    return FAMILIES.get(name)


def for_family(rows: Rows, name: Any) -> Rows:
    """For squared error, y loses the offset. For a family, y is loaded and checked."""
    family = as_family(name)
    if family is None and rows.offset is None:
        return rows
    y = real_array(rows.y, "y")
    if family is None:
        return rows._replace(y=(y.T - rows.offset).T, offset=None)
    if (is_outside := np.isfinite(y) & ((y < family.low) | (y > family.high))).any():
        allowed = "not be negative" if family.high == np.inf else "lie between 0 and 1"
        hint = " For counts of successes, pass their share, with the trials as weights."
        raise ValueError(
            f'For family="{name}", y must {allowed}, but it holds {y[is_outside][0].item()!r}.'
            + hint * (family.high < np.inf)
        )
    return rows._replace(y=y, layout=replace(rows.layout, family=name))


def models_of(problem: Problem, rows: Rows) -> list[Model]:
    """One for each target."""
    k = problem.data.k
    if rows.offset is not None:
        both = np.empty((len(rows.offset), k + 1), order="F")
        both[:, :k] = rows.y.reshape(len(both), k)
        both[:, k] = rows.offset
        problem = problem.on(problem.data.with_targets(both))
    family = FAMILIES[rows.layout.family]
    return [Model(problem, Likelihood(family, rows.offset is not None, t)) for t in range(k)]
