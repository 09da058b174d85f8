"""Make the problems, run the contestants, and put their times in proportion."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from threadpoolctl import threadpool_limits

from fastreg import _checks as checks
from fastreg._compare.contestants import KNOWN, Contestant, Task, line_up, yardsticks
from fastreg._compare.measure import Judge, measure
from fastreg._compare.report import Comparison, Record
from fastreg._data.convert import real_array, require_rows
from fastreg._data.kinds import is_sparse
from fastreg._data.on_disk import LazyRows
from fastreg._inputs.labels import require_same_rows
from fastreg._inputs.tables import read_features
from fastreg._planning.solver_settings import SolverObject
from fastreg._runtime import memory
from fastreg._runtime.progress import Progress, requested
from fastreg._runtime.thread_limits import thread_count, thread_limit
from fastreg._types import Data

Entrant = str | SolverObject | Callable[..., ArrayLike]

SHAPES = [(100, 5), (1000, 10), (5000, 20), (20_000, 30), (100_000, 40), (100_000, 80)]
_MEASURED = (
    "seconds spread rows_per_second gb_per_second speedup baseline error correct passes "
    "seconds_per_pass compile_seconds"
)


def parse_shape(shape: Any) -> tuple[int, int]:
    sizes = re.split("[xX×]", shape.replace(",", "")) if isinstance(shape, str) else shape
    try:
        n, p = (int(float(size)) for size in sizes)
    except (TypeError, ValueError, OverflowError):
        n = p = 0
    if min(n, p) < 1:
        raise ValueError(
            f"A shape is rows x columns, such as 5000x20 or (5000, 20), not {shape!r}."
        )
    return n, p


def _generate(n: int, p: int, density: float | None) -> tuple[Any, Any]:
    memory.require(3 * n * p * (density or 1), f"A {n:,} x {p:,} problem", "Use a smaller shape.")
    rng = np.random.default_rng(0)
    if density is None:
        X = rng.standard_normal((n, p))
        X[:, 1:] += 0.5 * X[:, :-1]
        X += rng.uniform(-0.2, 0.2, p)
    else:
        from scipy.sparse import random_array

        X = random_array(
            (n, p), density=density, format="csr", rng=rng, data_sampler=rng.standard_normal
        )
    signal = X @ (rng.standard_normal(p) * (np.arange(p) < 50))
    return X, signal + signal.std() / 3 * rng.standard_normal(n)


def _given(X: Any, y: Any) -> tuple[Any, Any]:
    require_same_rows(X=X, y=y)
    X, y = read_features(X).values, real_array(y, "y")
    X = X[:] if isinstance(X, LazyRows) else X  # the other contestants need it in memory
    X = X if is_sparse(X) else real_array(X, "X")
    if X.shape[1] == 0:
        raise ValueError("compare fits no intercept, so X needs at least one column.")
    require_rows(X.shape, y.shape, None)
    if y.ndim != 1:
        raise ValueError(f"compare takes one target, but y has shape {y.shape}.")
    return X, y


def _several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _variants(X: Any, y: Any, dtype: Any, layout: Any) -> Iterator[tuple[Any, Any]]:
    for kind, order in product(_several(dtype), _several(layout)):
        if order not in (None, "C", "F"):
            raise ValueError(
                f'layout must be "C" or "F", which mean CSR and CSC if sparse, not {order!r}.'
            )
        if is_sparse(X):
            arranged = X.asformat({"C": "csr", "F": "csc", None: None}[order]).astype(
                kind or X.dtype, copy=False
            )
        else:
            arranged = np.asarray(X, kind, order=order)
        yield arranged, y.astype(arranged.dtype if kind and arranged.dtype.kind == "f" else y.dtype)


def _race(
    task: Task, contestants: list[Contestant], accuracy: float, limit: float, progress: Progress
) -> list[Record]:
    X, (n, p), judge = task.X, task.X.shape, Judge(task)
    problem = {
        "rows": n,
        "columns": p,
        "density": X.size / (n * p),
        "dtype": str(X.dtype),
        "layout": X.format
        if task.sparse
        else "C"
        if X.flags.c_contiguous
        else "F"
        if X.flags.f_contiguous
        else "strided",
        "l1": task.l1,
        "l2": task.l2,
        "threads": thread_count(),
    }
    records = []
    for contestant in contestants:
        found = measure(contestant, task, judge, accuracy, limit)
        records.append(
            {"solver": contestant.name, **problem, **dict.fromkeys(_MEASURED.split()), **found}
        )
        progress.advance()
    baseline, reference = None, None
    for name in yardsticks(task):
        entered = next((record for record in records if record["solver"] == name), None)
        found = entered or measure(KNOWN[name], task, judge, accuracy, limit)
        if found.get("seconds") and (baseline is None or found["correct"]):
            baseline, reference = name, found["seconds"]
            if found["correct"] or (not task.l1 and n >= p):
                break
    size = X.size * (X.dtype.itemsize + 4 * task.sparse)
    for record in records:
        record["baseline"] = baseline
        if seconds := record["seconds"]:
            record.update(
                rows_per_second=n / seconds,
                gb_per_second=size / seconds / 1e9,
                speedup=reference and reference / seconds,
            )
    return records


def compare(
    X: Data | None = None,
    y: Data | None = None,
    *,
    shapes: Sequence[tuple[int, int] | str] | None = None,
    solvers: Entrant | Sequence[Entrant] | Mapping[str, Entrant] | None = None,
    l1: float = 0,
    l2: float = 0,
    dtype: DTypeLike | Sequence[DTypeLike] | None = None,
    layout: str | Sequence[str] | None = None,
    density: float | None = None,
    threads: int | Sequence[int] | None = None,
    accuracy: float = 1e-4,
    time_limit: float = 4.0,
    progress: bool | None = None,
) -> Comparison:
    """Race solvers on your data, or over a sweep of generated shapes. No one fits an intercept.

    Parameters
    ----------
    X, y : optional
        Your own problem: an array, sparse matrix or frame, and one target.
    shapes : sequence of (rows, columns) or "5000x20", optional
        The sizes to generate when X is not given.
    solvers : sequence or dict, optional
        Names, solver objects, and functions ``f(X, y) -> coef``, which also get any non-zero
        ``l1=`` and ``l2=``. The keys of a dict label them. The names are those of `fastreg.fit`,
        "numpy.inverse", "numpy.solve", "numpy.qr", "numpy.pinv", "numpy.lstsq", "numpy.gd",
        "numpy.cd" and "sklearn".
    l1, l2 : float, default 0
    dtype, layout, threads : optional
        The dtype of X, "C" or "F", and the most threads. Each may be a list, to sweep it.
    density : float, optional
        Generate sparse matrices with this share of non-zeros.
    accuracy : float, default 1e-4
        The relative error that iterative solvers are timed to, and above which an answer is wrong.
    time_limit : float, default 4
        Skip a contestant that is expected to need more seconds than this for one solve.
    progress : bool, optional
        As for `fastreg.fit`.

    Returns
    -------
    Comparison
        A list of dicts, ready for ``pandas.DataFrame`` or ``polars.DataFrame``.
    """
    if (X is None) != (y is None) or (
        X is not None and (shapes is not None or density is not None)
    ):
        raise ValueError("Give both X and y, or else shapes and any density to generate.")
    if density is not None and not 0 < density <= 1:
        raise ValueError(f"density must be above 0 and at most 1, but it is {density}.")
    l1, l2 = checks.non_negative(l1, "l1"), checks.non_negative(l2, "l2")
    limits = [checks.optional_count(count, "threads", least=1) for count in _several(threads)]
    sizes = [parse_shape(shape) for shape in (SHAPES if shapes is None else shapes)]
    problems = (_generate(n, p, density) for n, p in sizes) if X is None else [_given(X, y)]
    contestants, results = line_up(solvers, l1), Comparison(accuracy)
    count = (len(sizes) if X is None else 1) * len(_several(dtype)) * len(_several(layout))
    with requested(progress), Progress("compare", count * len(limits) * len(contestants)) as bar:
        for matrix, target in (
            variant for data in problems for variant in _variants(*data, dtype, layout)
        ):
            for limit in limits:
                with threadpool_limits(limit), thread_limit(limit) if limit else nullcontext():
                    task = Task(matrix, target, l1, l2, is_sparse(matrix))
                    results += _race(task, contestants, accuracy, time_limit, bar)
    return results
