"""Pictures of results. Each function takes and returns a matplotlib ``Axes``."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fastreg import _checks as checks
from fastreg._compare.records import Record, job_label, settings_label
from fastreg._compare.saved import upgraded
from fastreg._data.convert import real_array
from fastreg._export import column_names
from fastreg._inputs.categories import dummy_names
from fastreg._inputs.groups import as_labels, places_among
from fastreg._inputs.labels import positions, require_same_rows
from fastreg._inputs.options import in_column_order
from fastreg._inputs.tables import read_features
from fastreg._types import Array, Data, PerColumn
from fastreg.fits import Fits
from fastreg.results import CrossValidation, Fit, Path, layout_of

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.dates import ConciseDateFormatter
    from matplotlib.lines import Line2D
    from matplotlib.ticker import NullFormatter
except ImportError as error:
    raise ImportError("fastreg.plot needs matplotlib: pip install matplotlib") from error

__all__ = ["coefficients", "cv", "history", "path", "predictions", "rolling", "throughput"]

_NAMED_LINES = 10  # as many as there are distinct colours
_PANELS_ACROSS = 3
_MARKERS = "os^Dv*"
_LIMIT_STYLE: dict[str, Any] = {
    "color": "0.6",
    "linewidth": 4,
    "alpha": 0.5,
    "marker": "_",
    "markersize": 12,
}


def _axes(ax: Axes | None, **labels: Any) -> Axes:
    ax = ax or plt.subplots(layout="constrained")[1]
    ax.set(**labels)
    return ax


def _legend(ax: Axes, lines: Sequence[Any], names: Iterable[Any], **options: Any) -> None:
    """Names stay text: none is read as mathematics, or dropped for a leading underscore."""
    legend = ax.legend(lines, [" "] * len(lines), fontsize="small", **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=str(name), parse_math=False)


def _require_one_target(coef: Array, ndim: int) -> None:
    if coef.ndim != ndim:
        raise ValueError("This plot shows one target. Fit that column of y alone.")


def _penalty_axis(ax: Axes, fits: Path) -> Array:
    """Set the x axis to the penalty that varies, and return its values."""
    name = "l2" if np.ptp(fits.l1) == 0 and fits.l2.any() else "l1"
    values: Array = getattr(fits, name)
    if values.all():
        ax.set_xscale("log")
    elif values.any():
        ax.set_xscale("symlog", linthresh=values[values > 0].min())
    ax.set_xlabel(f"penalty {name}")
    return values


def history(fit: Fit, ax: Axes | None = None, *, label: str | None = None) -> Axes:
    """Plot the loss against the iteration, and the objective if it differs.

    Parameters
    ----------
    fit : Fit
        Made with ``history=True`` or ``"loss"``.
    ax : Axes, optional
    label : str, optional
        For the legend, to compare fits on one `ax`. The default is the solver's name.

    Returns
    -------
    Axes
    """
    if fit.history is None:
        raise ValueError("This fit has no history. Fit again with history=True.")
    _require_one_target(fit.coef, 1)
    ax = _axes(
        ax, xlabel="iteration", ylabel="loss" if fit.family == "gaussian" else "mean deviance"
    )
    loss = fit.history.loss
    label = label or fit.solver
    marker = "." if len(loss) < 30 else None
    (line,) = ax.plot(np.append(loss, fit.loss), label=label, marker=marker)
    if fit.l1 or fit.l2:
        objective = np.append(fit.history.objective, fit.objective)
        ax.plot(objective, "--", color=line.get_color(), label=f"{label}, with penalty")
    ax.set_yscale("log" if fit.loss > 0 else "linear")
    ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    _legend(ax, list(ax.lines), [line.get_label() for line in ax.lines])
    return ax


def path(path: Path | CrossValidation, ax: Axes | None = None) -> Axes:
    """Plot each coefficient against the penalty, and name the first ten to enter.

    Parameters
    ----------
    path : Path or CrossValidation
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    fits = path.path if isinstance(path, CrossValidation) else path
    _require_one_target(fits.coef, 2)
    ax = _axes(ax, ylabel="coefficient")
    penalties = _penalty_axis(ax, fits)
    order = np.argsort(penalties)
    used = np.flatnonzero(fits.coef.any(axis=0))
    coef = fits.coef[np.ix_(order, used)]
    ranking = np.lexsort((-np.abs(coef).max(axis=0), -np.count_nonzero(coef, axis=0)))
    named = ranking[:_NAMED_LINES]
    others = ranking[_NAMED_LINES:]
    if len(others):
        ax.plot(penalties[order], coef[:, others], color="0.8", linewidth=0.8)
    if len(named):
        names = [fits.feature_names[j] if fits.feature_names else f"x{j}" for j in used[named]]
        _legend(ax, ax.plot(penalties[order], coef[:, named]), names, ncols=2)
    return ax


def cv(cv: CrossValidation, ax: Axes | None = None) -> Axes:
    """Plot the held-out error and its standard error, and mark the two choices of penalty.

    Parameters
    ----------
    cv : CrossValidation
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _require_one_target(cv.error, 1)
    loss = "squared error" if cv.path.family == "gaussian" else "deviance"
    ax = _axes(ax, ylabel=f"held-out mean {loss}")
    penalties = _penalty_axis(ax, cv.path)
    order = np.argsort(penalties)
    (line,) = ax.plot(penalties[order], cv.error[order])
    band = (cv.error - cv.error_se)[order], (cv.error + cv.error_se)[order]
    ax.fill_between(penalties[order], *band, color=line.get_color(), alpha=0.2, linewidth=0)
    choices = ("best", cv.best_index, "--"), ("one standard error", cv.one_se_index, ":")
    marks = [ax.axvline(penalties[at], color="0.2", linestyle=style) for _, at, style in choices]
    _legend(ax, marks, [f"{name}: {len(cv.path[at].support)} non-zero" for name, at, _ in choices])
    return ax


def coefficients(fit: Fit, truth: PerColumn | None = None, ax: Axes | None = None) -> Axes:
    """Plot the fitted coefficients, beside the true ones if they are known.

    Parameters
    ----------
    fit : Fit
    truth : array of shape (p,), optional
    ax : Axes, optional

    Returns
    -------
    Axes
    """
    _require_one_target(fit.coef, 1)
    ax = _axes(ax, xlabel="column", ylabel="coefficient")
    columns = np.arange(len(fit.coef))
    ax.axhline(0, color="0.8", linewidth=0.8)
    ax.vlines(fit.support, 0, fit.coef[fit.support], linewidth=1)
    lines = ax.plot(columns, fit.coef, "o", markersize=4)
    if truth is not None:
        truth = in_column_order(truth, layout_of(fit), "truth")
        if np.shape(truth) != fit.coef.shape:
            raise ValueError(
                f"truth must have shape {fit.coef.shape}, but it has {np.shape(truth)}."
            )
        lines += ax.plot(columns, truth, "o", markersize=8, fillstyle="none")
        _legend(ax, lines, ["fitted", "true"])
    shown = columns if len(columns) <= 40 else fit.support
    if fit.feature_names and len(shown) <= 40:
        ax.set_xticks(
            shown, [str(fit.feature_names[j]) for j in shown], rotation=90, parse_math=False
        )
        ax.set_xlabel("")
    else:
        ax.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    return ax


def predictions(
    fit: Fit, X: Data, y: Data, ax: Axes | None = None, *, column: int | str | None = None
) -> Axes:
    """Plot predictions over the data: against one column, or else observed against predicted.

    Rows with a missing value are left out.

    Parameters
    ----------
    fit : Fit
    X, y
        As for `fastreg.fit`.
    ax : Axes, optional
    column : int or name, optional
        The column of X for the horizontal axis. If only one column varies, it is the default.

    Returns
    -------
    Axes
    """
    _require_one_target(fit.coef, 1)
    require_same_rows(X=X, y=y)
    predicted = np.asarray(fit.predict(X, missing="drop"))
    y = real_array(y, "y")
    is_shown = ~np.isnan(predicted + y)
    predicted = predicted[is_shown]
    y = y[is_shown]
    dots: dict[str, Any] = {"s": 12, "alpha": 0.6 if len(y) < 2000 else 0.1, "linewidths": 0}
    if axis := _horizontal_axis(fit, X, column, is_shown):
        name, values = axis
        ax = _axes(ax, ylabel="y")
        order = np.argsort(values)
        ax.set_xlabel(str(name), parse_math=False)
        observed = ax.scatter(values, y, **dots)
        (line,) = ax.plot(values[order], predicted[order], "C1")
        _legend(ax, [observed, line], ["observed", "predicted"])
        return ax
    ax = _axes(ax, xlabel="predicted", ylabel="observed")
    ax.scatter(predicted, y, **dots)
    ax.axline((predicted.mean(), predicted.mean()), slope=1, color="C1")
    return ax


def _horizontal_axis(fit: Fit, X: Data, column: Any, rows: Any) -> tuple[Any, Any] | None:
    """The name and the values of the column to plot against, if there is one."""
    names = fit.feature_names
    if column is None and (fit.levels or len(fit.coef) > 2):
        return None
    if fit.levels and names:
        name = column if column in names or not isinstance(column, int) else names[column]
        if name not in names or name in dummy_names(fit.levels):
            raise ValueError(f"column must be a numeric column of X, but it is {column!r}.")
        names, column = (name,), name
    values = real_array(read_features(X, names).values, "X")[rows]
    varying = np.flatnonzero(values.min(axis=0) != values.max(axis=0))
    at: Any = names.index(column) if names and column in names else column
    at = varying[0] if at is None and len(varying) == 1 else at
    return None if at is None else (names[at] if names else f"x{at}", values[:, at])


def rolling(
    fits: Fits,
    ax: Axes | None = None,
    *,
    group: Any = None,
    target: Any = None,
    columns: Sequence[Any] | None = None,
    level: float = 0.95,
) -> Axes:
    """Plot rolling coefficients over time, with confidence bands if they have standard errors.

    Parameters
    ----------
    fits : Fits
        From `fastreg.rolling`. The horizontal axis is its times, its index or its row numbers.
    ax : Axes, optional
    group : label, optional
        The group to show, if there are several.
    target : name or position, optional
        The series to show, if there are several.
    columns : names or positions, optional
        The columns of X to show. The default is the first ten.
    level : float, default 0.95
        Of the bands.

    Returns
    -------
    Axes
    """
    if fits.kind != "rolling":
        raise ValueError("This plot shows fits over time. Make them with fastreg.rolling.")
    checks.confidence_level(level)
    rows = _rows_of_group(fits, group)
    series = _series(fits, target)
    names = column_names(fits.feature_names, fits.coef.shape[1])
    columns = [columns] if isinstance(columns, str | int) else columns
    shown = _chosen(names[:_NAMED_LINES] if columns is None else columns, names, "columns")
    x, label = _time_axis(fits, rows)
    ax = _axes(ax, ylabel="coefficient")
    ax.set_xlabel(label, parse_math=False)
    dof = fits.n[rows, *series] - fits.rank[rows, *series] - fits.has_intercept
    quantile = stdtrit(dof, (1 + level) / 2)
    lines = []
    for j in shown:
        coef = fits.coef[rows, j, *series]
        lines += ax.plot(x, coef, linewidth=1)
        if fits.se is not None:
            reach = quantile * fits.se[rows, j, *series]
            shade: dict[str, Any] = {"color": lines[-1].get_color(), "alpha": 0.2, "linewidth": 0}
            ax.fill_between(x, coef - reach, coef + reach, **shade)
    if x.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    _legend(ax, lines, [names[j] for j in shown])
    return ax


def _chosen(wanted: Sequence[Any], names: Sequence[Any], what: str) -> list[int]:
    """Positions, from names or else from positions."""
    places = range(len(names))
    wanted = [names[item] if item not in names and item in places else item for item in wanted]
    return positions(wanted, names, f"These fits lack the {what}")


def _rows_of_group(fits: Fits, group: Any) -> Array:
    if fits.labels is None or fits.group is None:
        if group is not None:
            raise ValueError("These fits have no groups.")
        return np.arange(len(fits))
    if group is None and len(fits.labels) > 1:
        raise ValueError(f"This plot shows one group. Pass group, such as {fits.labels[0]!r}.")
    label = fits.labels[0] if group is None else group
    label = np.array([label], fits.labels.dtype) if fits.labels.dtype.kind == "M" else [label]
    place = places_among(fits.labels, as_labels(label, 1, "group"), "group")
    return np.flatnonzero(fits.group == place)


def _series(fits: Fits, target: Any) -> list[int]:
    """The index along the last axis, if there is one for the series."""
    if fits.coef.ndim == 2:
        return []
    names = column_names(fits.target_names, fits.coef.shape[2], "y")
    if target is None and len(names) > 1:
        raise ValueError(f"This plot shows one series. Pass target, such as {names[0]!r}.")
    return _chosen([0 if target is None else target], names, "target")


def _time_axis(fits: Fits, rows: Array) -> tuple[Array, str]:
    if fits.times is not None:
        return fits.times[rows], "time"
    if fits.index is not None:
        index = fits.index[rows].get_level_values(-1)
        index = index.to_timestamp() if index.inferred_type == "period" else index
        if index.dtype.kind in "Mif" and index.is_monotonic_increasing:
            return index.values, str(index.name or ("time" if index.dtype.kind == "M" else "row"))
    return rows, "row"


def throughput(records: Iterable[Record], ax: Axes | None = None) -> Axes:
    """Plot each solver's throughput against the rows of X, in a panel for each column count.

    A grey line is the machine's limit. Error bars are the times' intervals, and a cross marks a
    wrong answer.

    Parameters
    ----------
    records : Comparison
        From `fastreg.compare` or `Comparison.load`, or a list read back from its JSON.
    ax : Axes, optional
        Several panels share its place in its figure.

    Returns
    -------
    Axes
        The first panel. Its ``figure`` holds them all.
    """
    timed = [upgraded(record) for record in records if record["seconds"]]
    if not timed:
        raise ValueError("These records hold no times to plot.")
    panels: dict[str, list[Record]] = {}
    for record in sorted(timed, key=lambda r: (job_label(r), r["columns"], r["rows"])):
        columns = f"{record['columns']:,} column{'s' * (record['columns'] > 1)}"
        panels.setdefault(f"{job_label(record)}, {columns}", []).append(record)
    is_varied = any(len(set(map(settings_label, own))) > 1 for own in panels.values())
    styles = _solver_styles(timed, is_varied)
    axes = _panels(ax, len(panels))
    for panel, (title, own) in zip(axes, panels.items(), strict=True):
        panel.set(xlabel="rows", xscale="log", yscale="log")
        panel.set_title(title, fontsize="medium")
        panel.grid(alpha=0.3)
        _draw_throughput(panel, own, styles, is_varied)
    rows = sorted({record["rows"] for record in timed})
    axes[0].xaxis.set_minor_formatter(NullFormatter())
    if len(rows) <= 4:
        axes[0].set_xticks(rows, [f"{count:,}" for count in rows])
    for panel in axes[::_PANELS_ACROSS]:
        panel.set_ylabel("GB of X solved a second")
    keys = {name: Line2D([], [], **style) for name, style in styles.items()}
    if any(record["limit_seconds"] for record in timed):
        keys["this machine's limit"] = Line2D([], [], **_LIMIT_STYLE)
    rightmost = axes[:_PANELS_ACROSS][-1]
    beside = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "frameon": False}
    _legend(rightmost, list(keys.values()), keys, **beside)
    return axes[0]


def _panels(ax: Axes | None, count: int) -> list[Axes]:
    """Panels that share their axes, in the place of `ax` or in a new figure."""
    across = min(count, _PANELS_ACROSS)
    down = -(-count // across)
    size = 2.5 + 3.5 * across, 0.5 + 3.5 * down
    ax = ax or plt.subplots(figsize=size, layout="constrained")[1]
    if count == 1:
        return [ax]
    if (place := ax.get_subplotspec()) is None:
        raise ValueError("These records need several panels, so ax must be a subplot.")
    grid = place.subgridspec(down, across)
    ax.set_subplotspec(grid[0])
    return [ax, *(ax.figure.add_subplot(grid[at], sharex=ax, sharey=ax) for at in range(1, count))]


def _series_name(record: Record, is_varied: bool) -> str:
    return str(record["solver"]) + f" ({settings_label(record)})" * is_varied


def _solver_styles(records: list[Record], is_varied: bool) -> dict[str, dict[str, Any]]:
    """A colour for each solver, and a marker for each setting. Other libraries are dashed."""
    solvers = list(dict.fromkeys(record["solver"] for record in records))
    settings = list(dict.fromkeys(settings_label(record) * is_varied for record in records))
    return {
        _series_name(record, is_varied): {
            "color": f"C{solvers.index(record['solver'])}",
            "marker": _MARKERS[settings.index(settings_label(record) * is_varied) % len(_MARKERS)],
            "markersize": 4,
            "linestyle": "-" if record["library"] == "fastreg" else "--",
            "linewidth": 2.5 if record["entry"] == "auto" else 1.2,
        }
        for record in records
    }


def _draw_throughput(ax: Axes, records: list[Record], styles: Any, is_varied: bool) -> None:
    for name, style in styles.items():
        if own := [record for record in records if _series_name(record, is_varied) == name]:
            fields = "rows", "gb_per_second", "margin", "correct"
            rows, rate, margin, correct = np.array([[r[f] or 0 for f in fields] for r in own]).T
            ax.plot(rows, rate, **style)
            ax.vlines(rows, rate / (1 + margin), rate * (1 + margin), style["color"], linewidth=1)
            ax.plot(rows[correct == 0], rate[correct == 0], "kx", markersize=9)
    limits: dict[int, float] = {}
    for record in filter(itemgetter("share_of_limit"), records):
        limit = record["gb_per_second"] / record["share_of_limit"]
        limits[record["rows"]] = max(limit, limits.get(record["rows"], 0.0))
    ax.plot(list(limits), list(limits.values()), **_LIMIT_STYLE)
