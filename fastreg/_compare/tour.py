"""What the command line runs when it is given no problem: a short race for each main job."""

from fastreg._compare import tables
from fastreg._compare.contestants import is_installed
from fastreg._compare.records import Record, by_problem, job_label, shape_label
from fastreg._compare.run import Request

NEXT_STEPS = "Try your own data with --data FILE, or every solver with --shape 5000x20. See --help."


def requests() -> list[Request]:
    lasso_rival = "sklearn" if is_installed("sklearn") else "numpy.cd"
    direct = ["auto", "numpy.solve", "numpy.lstsq"]
    return [
        Request(shapes=["1000x10", "100000x50"], solvers=direct),
        Request(shapes="2000x100", l1="auto", solvers=["auto", lasso_rival]),
        Request(shapes="20000x30x3", solvers=direct[:2]),
    ]


def summary(records: list[Record]) -> str:
    """A line for each problem, on fastreg's default solver against the baseline."""
    rows = [["job", "shape", "fastreg", "against", "speed-up", "interval", ""]]
    for group in by_problem(records).values():
        for record in group:
            if record["entry"] == "auto" and record["speedup"]:
                rows.append(_row(record))
    return "\n".join(["Summary", *tables.aligned(rows, left=(0, 3))]) if len(rows) > 1 else ""


def _row(record: Record) -> list[str]:
    return [
        job_label(record),
        shape_label(record),
        tables.duration(record["seconds"]),
        record["baseline"],
        tables.factor(record["speedup"]),
        tables.interval(record["speedup_low"], record["speedup_high"]),
        record["note"],
    ]
