"""From the keywords that users pass to what solvers take."""

from collections.abc import Mapping
from typing import Any, TypeGuard

import numpy as np

from fastreg import _checks as checks
from fastreg._data.convert import real_array
from fastreg._data.evaluation import Point
from fastreg._data.kinds import is_frame, is_pandas
from fastreg._data.source import Source
from fastreg._inputs.categories import dummy_names
from fastreg._inputs.labels import Layout, as_names, is_plain, positions
from fastreg._planning.routes import Plan
from fastreg._planning.solver_settings import BY_NAME, Solver, SolverObject
from fastreg._solvers.problem import Problem, SolverOptions
from fastreg._types import Array, Fitted, filled


def non_negative_array(value: Any, name: str) -> Array:
    array = np.array(real_array(value, name), float)
    if not ((array >= 0) & (array < np.inf)).all():
        raise ValueError(f"{name} must be finite and non-negative, but some are not.")
    return array


def as_penalty(value: Any, layout: Layout, k: int, name: str) -> float | Array:
    """One penalty, or one for each target. Named ones are matched to the columns of y."""
    if (
        layout.single
        or isinstance(value, str)
        or not getattr(value, "ndim", hasattr(value, "__len__"))
    ):
        return checks.non_negative(value, name)
    names = layout.target_names
    if is_pandas(value) and names and (set(value.index) == set(names) or not is_plain(value.index)):
        value = dict(zip(as_names(value.index, name), value.to_numpy(), strict=True))
    if isinstance(value, Mapping):
        if names is None:
            raise ValueError(f"{name} is a dict, but y has no column names. Pass y as a frame.")
        positions(list(value), names, f"{name} names targets that y does not have")
        order = positions(names, list(value), f"{name} has no value for these targets")
        value = np.array(list(value.values()))[order]
    values = non_negative_array(value, name)
    if values.shape != (k,):
        raise ValueError(
            f"{name} must be one number, or one for each of the {k} targets, but its shape is "
            f"{values.shape}. For a sequence of penalties, use fastreg.path."
        )
    return values


def is_fit(value: Any) -> TypeGuard[Fitted]:
    """Whether this is a `Fit`, a class that this layer is below."""
    return hasattr(type(value), "support") and hasattr(value, "coef")


def as_problem(
    data: Source,
    layout: Layout,
    intercept: Any,
    standardize: Any = False,
    penalty_weights: Any = None,
    bounds: Any = None,
) -> Problem:
    if penalty_weights is not None:
        penalty_weights = as_penalty_weights(penalty_weights, layout)
    intercept = checks.flag(intercept, "intercept")
    standardize = checks.flag(standardize, "standardize")
    bounds = None if bounds is None else as_bounds(bounds, layout)
    return Problem(data, intercept, standardize, penalty_weights, bounds, uses_gram=data.gram_given)


def as_penalty_weights(given: Any, layout: Layout) -> Array:
    values = _per_column(given, layout, "penalty_weights", default=1.0)
    return non_negative_array(values, "penalty_weights")


def as_options(
    data: Source,
    layout: Layout,
    solver: Any,
    tol: Any,
    max_iter: Any,
    *,
    init: Any,
    history: Any = False,
) -> SolverOptions:
    if not (isinstance(history, str) and history == "loss"):
        history = checks.flag(history, 'history, unless it is "loss",')
    return SolverOptions(
        _as_solver(solver),
        None if tol is None else checks.non_negative(tol, "tol"),
        checks.optional_count(max_iter, "max_iter"),
        None if init is None else _as_start(data, layout, init),
        history,
    )


def _as_solver(solver: Any) -> Solver | Plan:
    if isinstance(solver, str) and solver in BY_NAME:
        return BY_NAME[solver]
    if isinstance(solver, SolverObject | Plan):
        return solver
    raise ValueError(
        f"Unknown solver {solver!r}. Use one of {', '.join(BY_NAME)}, or a solver object."
    )


def in_column_order(value: Any, layout: Layout, name: str, default: float = 0.0) -> Array:
    """The numbers in `value`, with their first axis in the order of X's columns.

    A dict, a pandas object or a `Fit` is matched by name. A dict may leave columns at `default`.
    """
    names = layout.feature_names
    if layout.levels and is_pandas(value) and value.index.isin(list(layout.levels)).any():
        value = _whole_dict(value, layout, name)
    if isinstance(value, Mapping):
        if names is None:
            raise ValueError(f"{name} is a dict, but X has no column names. Give feature_names.")
        value = _for_each_level(value, layout)
        positions(list(value), names, f"{name} names columns that X does not have")
        given = {key: item for key, item in value.items() if item is not None}
        items = [real_array(given.get(column, default), name) for column in names]
        return np.array(np.broadcast_arrays(*items))
    if is_fit(value) and layout.levels and names and value.feature_names:
        return _in_own_levels(value, layout, name, default)
    labels = None
    values = real_array(value.coef if is_fit(value) else value, name)
    if is_fit(value):
        labels = value.feature_names
    elif names and is_pandas(value):
        labels = as_names(value.index, name)
        labels = None if is_plain(value.index) and set(labels) != set(names) else labels
    if labels is None or names is None:
        return values
    positions(labels, names, f"{name} names columns that X does not have")
    return values[positions(names, labels, f"{name} has no value for these columns of X")]


def _in_own_levels(fit: Any, layout: Layout, name: str, default: float) -> Array:
    """A fit may have had other levels. Those that it lacks get the default."""
    theirs = dummy_names(fit.levels)
    names = layout.feature_names or ()
    ours = dummy_names(layout.levels)
    numeric = [own for own in names if own not in ours]
    positions(numeric, fit.feature_names, f"{name} has no value for these columns of X")
    given = dict(zip(fit.feature_names, fit.coef, strict=True))
    known = set(names)
    kept = {own: value for own, value in given.items() if own in known or own not in theirs}
    return in_column_order(kept, layout, name, default)


def _for_each_level(given: Mapping[Any, Any], layout: Layout) -> Mapping[Any, Any]:
    """The name of a category column covers all of its levels that are not named themselves."""
    if not layout.levels:
        return given
    owners = dummy_names(layout.levels)
    dummies = (name for name in layout.feature_names or () if name in owners)
    covered = {name: given[owners[name]] for name in dummies if owners[name] in given}
    return covered | {name: item for name, item in given.items() if name not in layout.levels}


def _whole_dict(given: Any, layout: Layout, name: str) -> Mapping[Any, Any]:
    """From a pandas object, which must name every column."""
    items = dict(zip(as_names(given.index, name), real_array(given, name), strict=True))
    named = list(_for_each_level(items, layout))
    positions(layout.feature_names or (), named, f"{name} has no value for these columns of X")
    return items


def in_target_order(values: Array, owner: Any, layout: Layout) -> Array:
    """`values`, taken from a `Fit` or a frame, with the last axis in the order of y's columns."""
    labels = owner.columns.tolist() if is_pandas(owner) and is_frame(owner) else None
    labels = owner.target_names if is_fit(owner) else labels
    if not (labels and layout.target_names and set(labels) == set(layout.target_names)):
        return values
    return values[..., [labels.index(name) for name in layout.target_names]]


def coefficient_rows(coef: Array, data: Source) -> Array:
    """The caller's coefficients as solvers hold them: a row for each target.

    An X with no columns is given one of zeros, which gets a coefficient of zero here.
    """
    rows = np.zeros((data.k, data.p))
    rows[:, : len(coef)] = coef.T
    return rows


def _per_column(value: Any, layout: Layout, name: str, default: float) -> Array:
    if type(value) in (int, float) and layout.p:
        return filled(layout.p, value)
    array = in_column_order(value, layout, name, default)
    if array.shape not in ((), (layout.p,)):
        raise ValueError(
            f"{name} needs one value for each of the {layout.p} columns, "
            f"but has shape {array.shape}."
        )
    return np.full(layout.p, array, float) if layout.p else np.array([default])


def as_bounds(bounds: Any, layout: Layout) -> tuple[Array, Array] | None:
    """The low and high bound of each column, or None if there are in effect none."""
    low, high = (
        _per_column(default if side is None else side, layout, "Each of the bounds", default)
        for side, default in zip(_sides(bounds), (-np.inf, np.inf), strict=True)
    )
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError("bounds must have low <= high, with no NaN, and allow a finite value.")
    return (low, high) if np.isfinite(low).any() or np.isfinite(high).any() else None


def _sides(bounds: Any) -> tuple[Any, Any]:
    """The low and the high side, of a pair or of a pair for each named column."""
    if is_pandas(bounds) and bounds.ndim == 1 and all(map(_is_pair, bounds)):
        bounds = bounds.to_dict()
    if isinstance(bounds, Mapping) and all(map(_is_pair, bounds.values())):
        low, high = ({name: list(pair)[side] for name, pair in bounds.items()} for side in (0, 1))
        return low, high
    labelled = is_pandas(bounds) and not is_plain(bounds.index)
    if labelled or is_frame(bounds) or isinstance(bounds, Mapping) or not _is_pair(bounds):
        raise ValueError(
            "bounds must be a pair (low, high), or a dict with a pair for each name, "
            f"but it is {bounds!r}."
        )
    low, high = bounds
    return low, high


def _is_pair(value: Any) -> bool:
    return hasattr(value, "__len__") and len(value) == 2


def _as_start(data: Source, layout: Layout, init: Any) -> tuple[Point, ...]:
    coef = in_target_order(in_column_order(init, layout, "init"), init, layout)
    if coef.shape not in ((layout.p,), (layout.p, data.k)):
        raise ValueError(
            f"init needs one value for each of the {layout.p} columns, but has shape {coef.shape}."
        )
    intercept = in_target_order(np.asarray(init.intercept), init, layout) if is_fit(init) else 0.0
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("init contains NaN or infinity.")
    return tuple(map(Point.of, coefficient_rows(coef, data), np.broadcast_to(intercept, data.k)))
