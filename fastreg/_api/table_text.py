"""A `Summary` as text and as HTML. Its class lies a layer above, so it is not named here."""

from html import escape
from typing import Any

import numpy as np

from fastreg._inputs.categories import dummy_name

TITLES = {
    "gaussian": "Least squares",
    "binomial": "Logistic regression",
    "poisson": "Poisson regression",
}


def as_text(table: Any) -> str:
    rows = _cells(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    )
    return "\n".join([*_caption(table), "", *lines])


def as_html(table: Any) -> str:
    head, *rows = ([escape(cell) for cell in row] for row in _cells(table))
    body = "".join(
        f"<tr><th>{name}</th><td>{'</td><td>'.join(cells)}</td></tr>" for name, *cells in rows
    )
    return (
        # The classes stop a notebook from reading dollar signs in names as mathematics.
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>{'<br>'.join(map(escape, _caption(table)))}</caption>"
        f"<thead><tr><th>{'</th><th>'.join(head)}</th></tr></thead><tbody>{body}</tbody></table>"
    )


def _cells(table: Any) -> list[list[str]]:
    tail = (1 - table.level) / 2
    statistic = "t" if table.fit.family == "gaussian" else "z"
    rows = [["", "coef", "std err", statistic, "p", f"{100 * tail:g}%", f"{100 * (1 - tail):g}%"]]
    no_error = "leverage one" if table.robust else "no variance"
    for at, name in enumerate(table.names):
        figures = [
            f"{table.se[at]:.4g}",
            f"{table.t[at]:.2f}",
            f"{table.p[at]:.3g}",
            *(f"{end:.5g}" for end in table.interval[at]),
        ]
        if np.isnan(table.se[at]):
            figures = [no_error if table.identified[at] else "not identified", *[""] * 4]
        rows.append([name, f"{table.coef[at]:.6g}", *figures])
    return rows


def _caption(table: Any) -> list[str]:
    lines = [
        f"{TITLES[table.fit.family]} on {table.n:,} rows, "
        f"{table.dof:,} residual degrees of freedom, {_kind_of_errors(table)}",
        _rows_left_out(table),
        _listed("Absorbed effects", _counts(table.absorbed or {}, "level")),
        _listed("Clusters", _clusters(table)),
        _listed("Reference levels", _references(table)),
        f"{_quality(table)}, condition number {table.condition:.3g}",
        "" if table.fit.converged else "The fit did not converge, so these figures do not hold",
        "" if np.isnan(table.f) else f"All slopes are zero: {table.f!r}",
        _why_errors_lack(table),
    ]
    return list(filter(None, lines))


def _quality(table: Any) -> str:
    uncentred = " (uncentred)" * table.uncentred
    if table.fit.family != "gaussian":
        return f"Deviance {table.deviance:,.6g}, share explained{uncentred} {table.r2:.4f}"
    within = "" if table.within_r2 is None else f"within {table.within_r2:.4f}, "
    return (
        f"R²{uncentred} {table.r2:.4f}, adjusted {table.adjusted_r2:.4f}, "
        f"{within}residual sd {table.sigma:.5g}"
    )


def _kind_of_errors(table: Any) -> str:
    if table.n_clusters is not None:
        return f"{'two-way ' * (np.size(table.n_clusters) > 1)}clustered standard errors"
    if table.lags is not None:
        return f"Newey-West standard errors with {_count(table.lags, 'lag')}"
    return f"{f'robust ({table.robust})' if table.robust else 'classical'} standard errors"


def _rows_left_out(table: Any) -> str:
    causes = []
    if table.n_dropped:
        causes.append(f"{_count(table.n_dropped, 'row')} with a missing value")
    if table.n_singletons:
        causes.append(f"{_count(table.n_singletons, 'singleton')} (alone in an absorbed level)")
    return _listed("Dropped", causes)


def _clusters(table: Any) -> list[str]:
    if table.n_clusters is None:
        return []
    counts = dict(zip(table.cluster_names, np.atleast_1d(table.n_clusters), strict=True))
    freedom = [f"so tests have {table.test_dof:,} degrees of freedom"] * (table.test_dof < np.inf)
    return _counts(counts, "cluster") + freedom


def _references(table: Any) -> list[str]:
    firsts = (dummy_name(column, levels[0]) for column, levels in (table.fit.levels or {}).items())
    return [name for name in firsts if name not in table.names]


def _why_errors_lack(table: Any) -> str:
    if not (table.identified & np.isnan(table.se)).any():
        return ""
    if not table.robust:
        return (
            "A variance came out as zero or less, as for a level that is a whole cluster or one "
            "row, or from two-way clustering"
        )
    return "A row of leverage one is fitted exactly, so what rests on it has no robust error"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * int(count != 1)}"


def _counts(counts: dict[Any, int], noun: str) -> list[str]:
    return [f"{name} ({_count(count, noun)})" for name, count in counts.items()]


def _listed(title: str, items: list[str]) -> str:
    return f"{title}: {', '.join(items)}" if items else ""
