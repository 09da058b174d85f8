"""The command line of `fastreg.compare`."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from fastreg import __version__
from fastreg._compare.contestants import KNOWN
from fastreg._compare.run import compare

_EXAMPLES = """examples:
  fastreg                                        a sweep of shapes, in about 30 seconds
  fastreg --shape 5000x20 --shape 1e6x10 --layout C --layout F
  fastreg --data mine.npz --l1 0.1 --output times.csv
  fastreg --shape 20000x5000 --density 0.01 --l2 0.01 --plot throughput.png
"""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastreg",
        description="Race fastreg's solvers against NumPy and scikit-learn, and check each answer.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--shape", action="extend", nargs="+", metavar="NxP", help="rows x columns to generate")
    add("--data", type=Path, metavar="FILE.npz", help="race on the arrays X and y of this file")
    add(
        "--solver",
        action="extend",
        nargs="+",
        metavar="NAME",
        help=f"any of: {', '.join(KNOWN)}; or module:function",
    )
    add("--l1", type=float, default=0.0, help="the lasso penalty")
    add("--l2", type=float, default=0.0, help="the ridge penalty")
    add("--dtype", action="extend", nargs="+", choices=["float64", "float32"])
    add("--layout", action="extend", nargs="+", choices=["C", "F"], help="by rows or by columns")
    add("--density", type=float, help="generate sparse data with this share of non-zeros")
    add("--threads", action="extend", nargs="+", type=int, metavar="N", help="the most threads")
    add("--accuracy", type=float, default=1e-4, help="the error that counts as right (%(default)g)")
    add(
        "--time-limit",
        type=float,
        default=4.0,
        metavar="SECONDS",
        help="skip a solve expected to take longer (%(default)g)",
    )
    add("--output", type=Path, metavar="FILE", help="save the records as .json or .csv")
    add("--plot", type=Path, metavar="FILE", help="save throughput against size; needs matplotlib")
    add("--version", action="version", version=__version__)
    return parser


def _solver(name: str) -> Any:
    module, _, function = name.partition(":")
    try:
        return getattr(import_module(module), function) if function else name
    except AttributeError as error:
        raise ValueError(error) from error


def _run(options: argparse.Namespace) -> None:
    if options.output and options.output.suffix not in (".json", ".csv"):
        raise ValueError("--output must end in .json or .csv")
    plot = import_module("fastreg.plot") if options.plot else None
    data = dict(np.load(options.data)) if options.data else {"X": None, "y": None}
    if not {"X", "y"} <= set(data):
        raise ValueError(
            f"{options.data} must hold arrays named X and y, but has {', '.join(data)}"
        )
    shared = ("l1", "l2", "dtype", "layout", "density", "threads", "accuracy", "time_limit")
    solvers = options.solver and [_solver(name) for name in options.solver]
    results = compare(
        data["X"],
        data["y"],
        shapes=options.shape,
        solvers=solvers,
        **{name: vars(options)[name] for name in shared},
    )
    print(results)
    if options.output:
        results.save(options.output)
    if plot:
        plot.throughput(results).figure.savefig(options.plot, dpi=110, bbox_inches="tight")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    try:
        _run(options)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        parser.exit(2, f"fastreg: {error}\n")


if __name__ == "__main__":
    main()
