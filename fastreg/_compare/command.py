"""What the command line does with its options. `__main__` parses them."""

import os
import sys
from argparse import Namespace
from dataclasses import asdict, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from fastreg._compare import replay, run, saved, tables, tour
from fastreg._compare.comparison import Comparison
from fastreg._compare.contestants import entrant
from fastreg._compare.files import CSV_OPTIONS, DataFile
from fastreg._compare.run import Request

# The options that say what to race on, and are named as in `compare`.
PROBLEM = "shapes", "l1", "l2", "family", "targets", "dtype", "layout", "density", "threads"
SETTINGS: dict[str, Any] = {
    "accuracy": run.ACCURACY,
    "time_limit": run.TIME_LIMIT,
    "rounds": run.ROUNDS,
}

say = partial(print, flush=True)


def run_command(options: Namespace) -> int:
    """Return the exit status."""
    _require_outputs(options)
    old = Comparison.load(options.against) if options.against else None
    before = old.settings if old else {}
    settings = SETTINGS | {name: before[name] for name in SETTINGS if name in before}
    results = run.new_comparison(**settings | _given(options, SETTINGS))
    say(results.machine)
    data = _read_data(options, before, results)
    requests = _requests(options, data, old)
    say(tables.legend(results.accuracy))
    for request in requests or tour.requests():
        for records in request.run(results):
            say(f"\n{tables.race_table(records)}")
    if summary := tour.summary(results):
        say(f"\n{summary}")
    if not requests:
        say(f"\n{tour.NEXT_STEPS}")
    _write_outputs(options, results)
    if old is None:
        return 0
    changes = results.against(old)
    say(f"\nAgainst {options.against}: {changes}")
    return int(changes.slowed)


def _given(options: Namespace, names: Any) -> dict[str, Any]:
    return {name: vars(options)[name] for name in names if vars(options)[name] is not None}


def _require_outputs(options: Namespace) -> None:
    """A mistake here should not cost the whole run."""
    if options.output:
        saved.require_suffix(options.output)
    if options.plot:
        import_module("fastreg.plot")
    for file in filter(None, [options.output, options.plot]):
        if not file.parent.is_dir():
            raise ValueError(f"There is no folder {file.parent} to write {file.name} in.")


def _write_outputs(options: Namespace, results: Comparison) -> None:
    if options.output:
        results.save(options.output)
    if options.plot:
        figure = import_module("fastreg.plot").throughput(results).figure
        figure.savefig(options.plot, dpi=110, bbox_inches="tight")


def _read_data(options: Namespace, before: dict[str, Any], results: Comparison) -> Any:
    """X and y from the file that the options name, or else that an old run did, or else None."""
    given = _given(options, ["data", "target", "ignore", "missing"])
    if csv := _given(options, CSV_OPTIONS):
        given["csv"] = csv
    if "data" not in (chosen := before.get("file", {}) | given):
        if given or "checksum" in before:
            cause = "These options need a file" if given else "The old run was on your own data"
            raise ValueError(f"{cause}. Name it with --data.")
        return None
    file = DataFile(**chosen)
    X, y, source = file.read()
    say(source)
    is_file = file.target and Path(file.data).suffix.lower() in (".npy", ".npz")
    target = os.path.abspath(file.target) if file.target and is_file else file.target
    results.settings["file"] = asdict(replace(file, data=os.path.abspath(file.data), target=target))
    return X, y


def _requests(options: Namespace, data: Any, old: Comparison | None) -> list[Request]:
    """There are none if the options leave everything open."""
    solvers = {name: _solver(name) for name in options.solver or []}
    problem = _given(options, PROBLEM)
    if old and not problem:
        return replay.requests_like(old, data, _labelled(solvers))
    if not (problem or data or solvers or options.plot):
        return []
    X, y = data or (None, None)
    return [Request(X, y, solvers=list(solvers.values()) or None, **problem)]


def _labelled(solvers: dict[str, Any]) -> dict[str, Any]:
    """By the names that their records get."""
    return {entrant(solver).name: solver for solver in solvers.values()}


def _solver(name: str) -> Any:
    """A known name, or `module:function`."""
    module, colon, attribute = name.rpartition(":")
    if not colon:
        return name
    # `python -m` looks in the current folder, and the console script should do the same.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return getattr(import_module(module.removesuffix(".py")), attribute)
    except AttributeError as error:
        raise ValueError(f"--solver {name}: {error}") from error
