"""Fail if the working tree is slower than another commit: python -m bench.suite.gate [BASE]

Both versions stay loaded in a process each and take turns, so a slow spell of the machine hits
both. A case that looks slower is timed again in fresh processes, and fails only if it always is.
"""

import argparse
import io
import os
import re
import subprocess
import sys
import tarfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

ROOT = Path(__file__).parents[2]
TURNS = (7, 21, 41)  # for each case in the first look, and in the two that confirm it
TURN_SECONDS = 0.02


def serve():
    """Answer each line "name size" with the best time of a short turn, or with "failed"."""
    from bench.cases import prepared

    current, run = None, None
    for line in sys.stdin:
        try:
            if line != current:
                current, run = line, prepared(*line.split())
            times, end = [], time.perf_counter() + TURN_SECONDS
            while not times or time.perf_counter() < end:
                start = time.perf_counter()
                run()
                times.append(time.perf_counter() - start)
            print(min(times), flush=True)
        except Exception as error:
            current = None
            print("failed", repr(error), flush=True)


class Version:
    def __init__(self, source, stack):
        # Idle OpenBLAS threads would spin through the other version's turn.
        environment = {
            **os.environ,
            "PYTHONPATH": f"{source}{os.pathsep}{ROOT}",
            "OPENBLAS_THREAD_TIMEOUT": "16",
        }
        command = [sys.executable, "-P", "-m", "bench.suite.gate", "--serve"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        self.process = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))

    def ask(self, pair):
        print(*pair, file=self.process.stdin)

    def answer(self):
        line = self.process.stdout.readline()
        if not line or line.startswith("failed"):
            raise RuntimeError(line.strip() or "the process died")
        return float(line)

    def time(self, pair):
        self.ask(pair)
        return self.answer()


def ratio(old, new, pair, turns):
    """New time over old: infinite if only the new version fails, and None if the old one does."""
    old.ask(pair)
    new.ask(pair)  # the two compile side by side
    errors = {}
    for version in (old, new):
        try:
            version.answer()
        except RuntimeError as error:
            errors[version] = error
    if errors:
        print(
            *pair,
            "on",
            "this tree:" if new in errors else "the base:",
            errors.get(new, errors.get(old)),
        )
        return float("inf") if new in errors else None
    return median(new.time(pair) / old.time(pair) for _ in range(turns))


def regressions(base_folder, pairs, factor):
    for turns in TURNS:
        with ExitStack() as stack:
            old, new = Version(base_folder, stack), Version(ROOT, stack)
            ratios = {}
            for pair in pairs:
                ratios[pair] = ratio(old, new, pair, turns)
                if ratios[pair]:
                    print(f"{ratios[pair]:5.2f}", *pair, flush=True)
        pairs = [pair for pair, value in ratios.items() if value and value > factor]
        if not pairs:
            break
        print(f"-- {len(pairs)} slower than {factor} times the base, over {turns} turns")
    return pairs


def checked_out(revision):
    """A folder with that commit's package. It is kept, and with it the compiled kernels."""

    def git(*arguments):
        return subprocess.run(
            ["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True
        ).stdout

    folder = ROOT / ".asv" / "gate" / git("rev-parse", f"{revision}:fastreg").decode().strip()
    if not folder.exists():
        with tarfile.open(fileobj=io.BytesIO(git("archive", revision, "fastreg"))) as archive:
            archive.extractall(folder, filter="data")
    return folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base", nargs="?", default="main", help="the commit to compare with")
    parser.add_argument("--factor", type=float, default=1.15, help="the slowdown that fails")
    parser.add_argument("--only", default="", metavar="REGEX", help="the cases to time")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve()
    from bench.cases import PAIRS

    pairs = [
        pair
        for pair in PAIRS
        if re.search(options.only, pair[0]) and not pair[0].startswith("numpy")
    ]
    slower = regressions(checked_out(options.base), pairs, options.factor)
    print(
        "Slower than the base: " + ", ".join(map(" ".join, slower)) if slower else "No regression."
    )
    return 1 if slower else 0


if __name__ == "__main__":
    sys.exit(main())
