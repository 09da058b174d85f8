"""The options of `summary` that say how rows belong together: clusters, lags and fixed effects."""

from typing import Any, NamedTuple

import numpy as np

from fastreg import _checks as checks
from fastreg._data.factors import Factors
from fastreg._inputs.categories import Category
from fastreg._inputs.groups import read_labels
from fastreg._inputs.missing import unmasked
from fastreg._inputs.rows import Given
from fastreg._kernels.effects import drop_singletons
from fastreg._solvers.variance.robust import Errors
from fastreg._solvers.variance.sandwich import LEVERAGE_POWER

MOST_WAYS = 2  # of clustering


class Panel(NamedTuple):
    errors: Errors
    effects: Factors | None = None
    cluster_names: tuple[Any, ...] = ()
    effect_names: tuple[Any, ...] = ()
    n_singletons: int = 0


def robust_kind(robust: Any, cluster: Any, lags: Any) -> str | None:
    """Its name, once it is clear that only one kind of standard error is asked for."""
    kind = {False: None, True: "HC3"}.get(robust, robust)
    if kind is not None and kind not in LEVERAGE_POWER:
        raise ValueError(
            f"robust must be True, False or one of {', '.join(LEVERAGE_POWER)}, not {robust!r}."
        )
    if (kind is not None) + (cluster is not None) + (lags is not None) > 1:
        options = {"robust": kind, "cluster": cluster, "lags": lags}
        given = " and ".join(name for name, value in options.items() if value is not None)
        raise ValueError(
            f"{given} contradict each other, as each chooses the standard errors. Give only one. "
            "Those of cluster and lags are robust already."
        )
    return kind


def read_panel(given: Given, robust: str | None, cluster: Any, lags: Any, absorb: Any) -> Panel:
    """This leaves out of `given` the rows that lack a label, a weight or company in a level."""
    lags = checks.optional_count(lags, "lags")
    seen: dict[Any, Any] = {}
    ways = _labels(given, cluster, "cluster", seen)
    absorbed = _labels(given, absorb, "absorb", seen)
    if len(ways) > MOST_WAYS:
        raise ValueError(f"cluster takes one column of labels or two, but it has {len(ways)}.")
    if len(absorbed) > 1 and LEVERAGE_POWER[robust or "HC0"]:
        raise ValueError(
            f"{robust} errors need each row's leverage, which is not known with several absorbed "
            'effects. Use robust="HC1", or cluster.'
        )
    if ways or absorbed or lags is not None or given.features.categories:
        _leave_out_weightless(given)
    n_singletons = _leave_out_singletons(given, absorbed) if absorbed else 0
    kept = given.kept()
    if kept is not None and not given.drops:
        given.find_all_gaps()  # a bad value is an error, even in a row that is left out
    n = given.n if kept is None else len(kept)
    if lags is not None and lags >= n:
        raise ValueError(f"lags must be fewer than the {n:,} rows, but it is {lags:,}.")
    clusters, effects = (_factors(labels, kept) for labels in (ways, absorbed))
    for name, size in zip(ways, clusters.sizes if clusters else (), strict=True):
        if size < 2:
            raise ValueError(
                f"Clustered errors need at least two clusters, but {name!r} has only one."
            )
    return Panel(
        Errors(robust, clusters, lags), effects, tuple(ways), tuple(absorbed), n_singletons
    )


def _labels(given: Given, value: Any, option: str, seen: dict[Any, Any]) -> dict[Any, Category]:
    if value is None:
        return {}
    labels = read_labels(unmasked(value) if given.drops else value, given.n, option, seen)
    for name, column in labels.items():
        given.check_labels(column, option if name == option else f"Column {name!r} of {option}")
    return labels


def _leave_out_weightless(given: Given) -> None:
    """A weight of zero is a dropped row, so it must not count for a level or a cluster."""
    if given.weights is not None:
        given.leave_out(np.asarray(given.weights) == 0)
        if given.n_dropped < given.n and given.is_kept is not None and not given.is_kept.any():
            raise ValueError("weights are all zero, so no rows are left to fit.")


def _leave_out_singletons(given: Given, absorbed: dict[Any, Category]) -> int:
    """A row that is alone in a level is fitted exactly by its effect, and so tells nothing."""
    labels = absorbed.values()
    levels = Factors([own.codes for own in labels], [len(own.levels) for own in labels])
    is_kept = np.ones(given.n, bool) if given.is_kept is None else given.is_kept.copy()
    if not drop_singletons(levels.stacked, levels.total, is_kept):
        return 0
    if not is_kept.any():
        raise ValueError(
            "Each row is alone in a level of absorb, or becomes so once others are left out. "
            "The effects would fit every row exactly."
        )
    return given.leave_out(~is_kept)


def _factors(labels: dict[Any, Category], kept: Any) -> Factors | None:
    own = [column.on_rows(kept) for column in labels.values()]
    codes = [column.codes.astype(np.int32, copy=False) for column in own]
    return Factors(codes, [len(column.levels) for column in own]) if own else None
