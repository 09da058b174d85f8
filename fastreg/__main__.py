"""The command line: race solvers, check a run against a saved one, or compile ahead of time."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import fastreg

_DESCRIPTION = """Race fastreg's solvers against NumPy and other libraries, and check each answer.
With no options, it takes a short tour: least squares, a lasso path and many small fits."""
_EXAMPLES = """examples:
  fastreg --shape 5000x20 1e6x10 --layout C F      every solver, on generated data
  fastreg --data mine.csv --target price --output before.json
  fastreg --against before.json                    run it again, and fail if fastreg has slowed
  fastreg --shape 2000x500 --l1 auto --solver auto sklearn      a lasso path
  fastreg --shape 10000x30x3                       ten thousand small fits
"""
_SOLVERS = """fastreg's auto, cholesky, qr, svd, cg, gd, sgd and cd; numpy.inverse, numpy.solve,
numpy.qr, numpy.pinv, numpy.lstsq, numpy.gd and numpy.cd; the libraries sklearn, scipy, statsmodels,
glum, skglm, celer and glmnet; or your own, as module:function"""


def _penalty(text: str) -> float | str:
    return text if text == "auto" else float(text)


def _add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("your own data").add_argument
    add("--data", metavar="FILE", help="CSV, TSV, Parquet, .npy, or .npz from NumPy or SciPy")
    add("--target", metavar="COLUMN", help="y, by default the last column; for arrays, its file")
    add("--ignore", action="extend", nargs="+", metavar="COLUMN", help="columns to leave out")
    add("--missing", choices=["raise", "drop"], help="what to do about rows with a gap")
    add("--separator", dest="sep", metavar="TEXT", help="if it is no comma, semicolon, tab or bar")
    add("--decimal", dest="decimal_separator", metavar="MARK", help="a point or a comma")
    add("--encoding", choices=["utf-8", "utf-16", "latin-1"])
    add("--skip", type=int, metavar="LINES", help="that stand above the header")


def _add_problem_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the problem").add_argument
    many: dict[str, Any] = {"action": "extend", "nargs": "+"}
    add("--shape", dest="shapes", **many, metavar="NxP", help="to generate; MxNxP is M small fits")
    add("--density", type=float, help="generate sparse data with this share of non-zeros")
    add("--targets", type=int, metavar="K", help="generate this many columns of y")
    add("--l1", type=_penalty, help='the lasso penalty, or "auto" for a path')
    add("--l2", type=_penalty, help='the ridge penalty, or "auto" for a path')
    add("--family", choices=["gaussian", "binomial", "poisson"])
    add("--dtype", **many, choices=["float64", "float32"])
    add("--layout", **many, choices=["C", "F"], help="by rows or by columns")
    add("--threads", **many, type=int, metavar="N", help="the most threads")


def _add_race_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the race").add_argument
    add("--solver", action="extend", nargs="+", metavar="NAME", help=_SOLVERS)
    add("--accuracy", type=float, help="the error that counts as right (1e-4)")
    add("--time-limit", type=float, metavar="SECONDS", help="skip a longer solve (4)")
    add("--rounds", type=int, metavar="N", help="the turns that each solver has (9)")
    add("--output", type=Path, metavar="FILE", help="save the run as .json or .csv")
    add("--plot", type=Path, metavar="FILE", help="save throughput against size; needs matplotlib")
    add("--against", type=Path, metavar="FILE", help="repeat a saved run; exit with 1 if slower")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="fastreg",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=fastreg.__version__)
    parser.add_argument("--precompile", action="store_true", help="compile the common kernels now")
    _add_data_options(parser)
    _add_problem_options(parser)
    _add_race_options(parser)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    """It exits with 1 for a clear slowdown, and with 2 for an error."""
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.precompile:
        return fastreg.precompile()
    print(f"fastreg {fastreg.__version__} is racing solvers on this machine.", flush=True)
    from fastreg._compare.command import run_command

    try:
        status = run_command(options)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        parser.exit(2, f"fastreg: {error}\n")
    if status:
        sys.exit(status)


if __name__ == "__main__":
    main()
