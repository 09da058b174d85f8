"""A record: one solver's result on one problem. `docs/comparing.md` explains each field."""

from typing import Any

Record = dict[str, Any]

# Each field with its type. Any of them may be None.
FIELDS: dict[str, type] = {
    "solver": str,
    "library": str,
    "entry": str,
    # The problem.
    "job": str,
    "family": str,
    "rows": int,
    "columns": int,
    "fits": int,
    "density": float,
    "dtype": str,
    "layout": str,
    "l1": float,
    "l2": float,
    "penalties": list,
    "threads": int,
    # The time.
    "seconds": float,
    "margin": float,
    "spread": float,
    "samples": list,
    "noisy": bool,
    "busy": bool,
    "rows_per_second": float,
    "gb_per_second": float,
    "speedup": float,
    "speedup_low": float,
    "speedup_high": float,
    "baseline": str,
    "baseline_seconds": float,
    "share_of_limit": float,
    "limit_seconds": float,
    "machine_gb_per_second": float,
    "machine_gflops": float,
    # The answer, and what it took.
    "error": float,
    "correct": bool,
    "passes": int,
    "seconds_per_pass": float,
    "tolerance": float,
    "memory_bytes": int,
    "compile_seconds": float,
    "note": str,
}

_MODELS = {"binomial": "logistic", "poisson": "Poisson"}


def job_label(record: Record) -> str:
    """What was fitted, such as "logistic lasso path"."""
    l1, l2 = record["l1"] or record["job"] == "l1 path", record["l2"] or record["job"] == "l2 path"
    penalty = "elastic net" if l1 and l2 else "lasso" if l1 else "ridge" if l2 else ""
    family = _MODELS.get(record["family"])
    model = f"{family} {penalty or 'regression'}" if family else penalty or "least squares"
    count = record["fits"]
    return {
        "fit": model,
        "targets": f"{model} for {count:,} targets",
        "stack": f"{model} on {count:,} problems",
    }.get(record["job"], f"{model} path of {count:,} penalties")


def settings_label(record: Record) -> str:
    """Everything about a record's problem but its job and its shape."""
    parts = [record["dtype"], record["layout"]]
    if record["density"] < 1:
        parts.append(f"density {record['density']:.2g}")
    for name in ("l1", "l2"):
        if record[name] and record["job"] != f"{name} path":
            parts.append(f"{name}={record[name]:g}")
    return ", ".join([*parts, f"{record['threads']} thread{'s' * (record['threads'] != 1)}"])


def shape_label(record: Record) -> str:
    return f"{record['rows']:,} x {record['columns']:,}"


def problem_label(record: Record) -> str:
    """Two records are of the same problem if they have the same label."""
    return f"{job_label(record)}, {shape_label(record)}, {settings_label(record)}"


def by_problem(records: list[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(problem_label(record), []).append(record)
    return groups
