"""`fastreg.compare`: check its options, make each task, and race on it."""

import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from threadpoolctl import threadpool_limits

from fastreg import _checks as checks
from fastreg._compare import machine, problems
from fastreg._compare.comparison import Comparison
from fastreg._compare.contestants import line_up
from fastreg._compare.problems import several
from fastreg._compare.race import Race
from fastreg._compare.records import Record
from fastreg._compare.task import Task
from fastreg._inputs.families import as_family
from fastreg._runtime.progress import Progress, requested
from fastreg._runtime.thread_limits import thread_limit
from fastreg._types import Data, FamilyName, Penalties

Shape = str | Sequence[int]
Entrant = str | Callable[..., ArrayLike] | object  # or a solver object, or an estimator

SHAPES = [(rows, columns) for columns in (10, 80) for rows in (300, 5000, 100_000)]
ACCURACY, TIME_LIMIT, ROUNDS = 1e-4, 4.0, 9


@dataclass
class Request:
    """The options of `compare`, which stand for one race or for a sweep of them."""

    X: Any = None
    y: Any = None
    shapes: Any = None
    solvers: Any = None
    l1: Any = 0
    l2: Any = 0
    family: FamilyName = "gaussian"
    targets: int | None = None
    dtype: Any = None
    layout: Any = None
    density: float | None = None
    threads: Any = None

    def __post_init__(self) -> None:
        generates = any(option is not None for option in (self.shapes, self.density, self.targets))
        if (self.X is None) != (self.y is None) or (self.X is not None and generates):
            raise ValueError("Give both X and y, or else shapes, density and targets to generate.")
        if self.density is not None and not 0 < self.density <= 1:
            raise ValueError(f"density must be above 0 and at most 1, but it is {self.density}.")
        as_family(self.family)
        self.targets = checks.optional_count(self.targets, "targets", least=1)
        self.threads = [checks.optional_count(n, "threads", least=1) for n in several(self.threads)]
        if self.X is None:
            self.shapes = problems.parse_shapes(SHAPES if self.shapes is None else self.shapes)
        else:
            self.X, self.y = problems.given(self.X, self.y)

    def __len__(self) -> int:
        sweeps = self.shapes, self.dtype, self.layout, self.threads
        return int(np.prod([len(several(values)) for values in sweeps]))

    def _tasks(self) -> Iterator[Task]:
        targets = None if self.targets == 1 else self.targets
        for shape in several(self.shapes):
            X, y = self.X, self.y
            if shape:
                X, y = problems.generate(shape, self.density, targets, self.family)
            task = problems.as_task(X, y, self.l1, self.l2, self.family)
            yield from problems.variants(task, self.dtype, self.layout)

    def run(self, results: Comparison) -> Iterator[list[Record]]:
        """Race with the settings of `results`. Add each race's records to it, and yield them."""
        settings = (results.settings[name] for name in ("accuracy", "time_limit", "rounds"))
        accuracy, time_limit, rounds = settings
        if self.X is not None:  # it tells a later run whether it has the same data
            results.settings["checksum"] = zlib.crc32(np.ascontiguousarray(self.y, float).data)
        for task in self._tasks():
            contestants = line_up(self.solvers, task)
            for count in self.threads:
                with threadpool_limits(count), thread_limit(count) if count else nullcontext():
                    records = Race(task, accuracy, time_limit, rounds).run(contestants)
                results += records
                results.versions = machine.versions({record["library"] for record in results})
                yield records


def new_comparison(accuracy: float, time_limit: float, rounds: int) -> Comparison:
    checks.optional_positive(accuracy, "accuracy")
    if time_limit != np.inf:
        checks.optional_positive(time_limit, "time_limit")
    count = checks.optional_count(rounds, "rounds", least=1)
    return Comparison(
        accuracy=float(accuracy), time_limit=min(float(time_limit), 1e9), rounds=count
    )


def compare(
    X: Data | None = None,
    y: Data | None = None,
    *,
    shapes: Shape | Sequence[Shape] | None = None,
    solvers: Entrant | Sequence[Entrant] | Mapping[str, Entrant] | None = None,
    l1: Penalties = 0,
    l2: Penalties = 0,
    family: FamilyName = "gaussian",
    targets: int | None = None,
    dtype: DTypeLike | Sequence[DTypeLike] | None = None,
    layout: str | Sequence[str] | None = None,
    density: float | None = None,
    threads: int | Sequence[int] | None = None,
    accuracy: float = ACCURACY,
    time_limit: float = TIME_LIMIT,
    rounds: int = ROUNDS,
    progress: bool | None = None,
) -> Comparison:
    """Race solvers on your data, or over a sweep of generated shapes. No one fits an intercept.

    Parameters
    ----------
    X, y : optional
        Your own problem: an array, sparse matrix or frame, and one target or several. An X of shape
        (m, n, p) with a y of shape (m, n) is a stack of m problems.
    shapes : "5000x20" or (5000, 20), or a sequence of them, optional
        The rows and columns to generate when X is not given. Three numbers make a stack.
    solvers : sequence or dict, optional
        Names, solver objects, estimators, and functions ``f(X, y) -> coef``. A function also gets
        any non-zero ``l1=`` and ``l2=``, and any ``family=``. The keys of a dict label them. The
        names are those of `fastreg.fit`; "numpy.inverse", "numpy.solve", "numpy.qr", "numpy.pinv",
        "numpy.lstsq", "numpy.gd" and "numpy.cd"; and the libraries "sklearn", "scipy",
        "statsmodels", "glum", "skglm", "celer" and "glmnet".
    l1, l2 : float, sequence or "auto", default 0
        A sequence, or "auto" for the grid of `fastreg.path`, makes the job a path.
    family : "gaussian", "binomial" or "poisson", default "gaussian"
    targets : int, optional
        How many columns of y to generate.
    dtype, layout, threads : optional
        The dtype of X, "C" or "F", and the most threads. Each may be a list, to sweep it.
    density : float, optional
        Generate sparse matrices with this share of non-zeros.
    accuracy : float, default 1e-4
        The relative error that iterative solvers are timed to, and above which an answer is wrong.
    time_limit : float, default 4
        Skip a contestant that is expected to need more seconds than this for one solve.
    rounds : int, default 9
        How many turns each contestant has. More rounds narrow the intervals.
    progress : bool, optional
        As for `fastreg.fit`.

    Returns
    -------
    Comparison
        A list of dicts, ready for ``pandas.DataFrame`` or ``polars.DataFrame``.
    """
    results = new_comparison(accuracy, time_limit, rounds)
    request = Request(
        X, y, shapes, solvers, l1, l2, family, targets, dtype, layout, density, threads
    )
    with requested(progress), Progress("compare", len(request)) as bar:
        for _ in request.run(results):
            bar.advance()
    return results
