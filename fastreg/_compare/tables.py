"""Records as plain text."""

from collections.abc import Callable, Container, Sequence

from fastreg._compare.records import Record, problem_label

BUSY = "Other programs were using the processors, so none of these times can be trusted."


def legend(accuracy: float | None) -> str:
    lines = [
        '"auto" is the solver that fastreg uses by default. A time is the median of the rounds.',
        '"of limit" is the share of the best speed that this machine allows.',
    ]
    return "\n".join(lines) + (f" An error over {accuracy:g} is WRONG." if accuracy else "")


def aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """The first row is the header. The last column is free text, and empty ones are left out."""
    columns = [(at, column) for at, column in enumerate(zip(*rows, strict=True)) if any(column[1:])]
    padded = []
    for at, column in columns:
        pad = str.ljust if at in left or at == len(rows[0]) - 1 else str.rjust
        padded.append([pad(cell, max(map(len, column))) for cell in column])
    return ["  ".join(["", *cells]).rstrip() for cells in zip(*padded, strict=True)]


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 9.995e-4 else f"{seconds * 1e6:.3g} us"


def factor(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 99.5 else f"{ratio:#.2g}".rstrip(".") + "x"


def interval(low: float, high: float) -> str:
    return f"({factor(low)[:-1]} to {factor(high)[:-1]})"


def _size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:,.1f} GB"
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{count / 1e3:.0f} kB"


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.0095 else "<1%"


# The heading of each column, the fields that it shows, and how.
_COLUMNS: list[tuple[str, list[str], Callable[..., str]]] = [
    ("solver", ["solver"], str),
    ("time", ["seconds"], duration),
    ("+/-", ["margin"], "{:.0%}".format),
    ("speed-up", ["speedup"], factor),
    ("interval", ["speedup_low", "speedup_high"], lambda a, b: interval(a, b) if a < b else ""),
    ("GB/s", ["gb_per_second"], "{:.2f}".format),
    ("of limit", ["share_of_limit"], _share),
    ("memory", ["memory_bytes"], _size),
    ("error", ["error"], "{:.0e}".format),
    ("passes", ["passes"], str),
    ("", ["note"], str),
]


def race_table(records: list[Record]) -> str:
    """For the records of one problem."""
    first = records[0]
    lines = [problem_label(first)]
    facts = [f"speed-up over {first['baseline']}"] if first["baseline"] else []
    if first["limit_seconds"]:
        rates = f"{first['machine_gb_per_second']:.0f} GB/s, {first['machine_gflops']:.0f} GFlop/s"
        facts.append(f"limit {duration(first['limit_seconds'])} ({rates})")
    lines += ["; ".join(facts)] * bool(facts) + [BUSY] * bool(first["busy"])
    rows = [[heading for heading, _, _ in _COLUMNS]]
    for record in records:
        shown = (([record[name] for name in names], show) for _, names, show in _COLUMNS)
        rows.append(["" if None in values else show(*values) for values, show in shown])
    return "\n".join(lines + aligned(rows))
