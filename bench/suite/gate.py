"""Fail if the working tree is slower than another commit: python -m bench.suite.gate [BASE]

Both versions stay loaded in a process each and take turns, so a slow spell of the machine hits
both. Where its arrays happen to lie can change a process's speed by a fifth, so there are several
rounds, each in fresh processes, and a case is judged by its median.
"""

import argparse
import io
import os
import re
import subprocess
import sys
import tarfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from ..harness import timing

ROOT = Path(__file__).parents[2]
TURNS = (5, 5, 5, 21, 21, 21, 21)  # for each case, in each round
FULL_ROUNDS = 3  # the later ones time only the suspects
TURN_SECONDS = 0.02


def serve():
    """Answer each line "name size" with the best time of a short turn, or with "failed"."""
    from bench.cases import prepared

    current, run = None, None
    for line in sys.stdin:
        try:
            if line != current:
                current, run = line, prepared(*line.split())
            print(min(timing.turn(run, TURN_SECONDS)), flush=True)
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
    samples = timing.take_turns([partial(new.time, pair), partial(old.time, pair)], turns)
    return timing.Estimate.of_ratio(*samples).median


def all_ratios(base_folder, pairs, factor):
    """For each case that the base can run, its ratio in each round."""
    ratios = {pair: [] for pair in pairs}
    for done, turns in enumerate(TURNS):
        if done >= FULL_ROUNDS:
            pairs = [pair for pair in pairs if median(ratios[pair]) > factor**0.5]
        if not pairs:
            break
        print(f"-- round {done + 1}: {len(pairs)} cases", file=sys.stderr)
        with ExitStack() as stack:
            old, new = Version(base_folder, stack), Version(ROOT, stack)
            for pair in pairs:
                if value := ratio(old, new, pair, turns):
                    ratios[pair].append(value)
        pairs = [pair for pair in pairs if ratios[pair]]
    return {pair: values for pair, values in ratios.items() if values}


def report(ratios, factor):
    """Print the slowdowns, then the rest, each from the worst down. Say whether there are any."""
    worst_first = sorted(ratios, key=lambda pair: -median(ratios[pair]))
    slower = [pair for pair in worst_first if median(ratios[pair]) > factor]
    sections = {
        f"Slower than the base by over {factor - 1:.0%}": slower,
        "The other cases": worst_first[len(slower) :],
    }
    for title, pairs in sections.items():
        print(f"\n{title}: {len(pairs) or 'none'}")
        if pairs:
            print(f"{'new/old':>8}  {'rounds':^12}  case")
        for pair in pairs:
            own = ratios[pair]
            print(f"{median(own):8.2f}  {min(own):4.2f} to {max(own):4.2f} ", *pair)
    return bool(slower)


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
    ratios = all_ratios(checked_out(options.base), pairs, options.factor)
    return int(report(ratios, options.factor))


if __name__ == "__main__":
    sys.exit(main())
