"""Make the tasks: from the caller's data or from shapes, in each dtype and layout asked for."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from fastreg import _checks as checks
from fastreg._api.path import path
from fastreg._compare.task import Task
from fastreg._data.convert import real_array, require_rows
from fastreg._data.kinds import is_sparse
from fastreg._data.on_disk import LazyRows
from fastreg._inputs.labels import require_same_rows
from fastreg._inputs.tables import read_features
from fastreg._runtime import memory
from fastreg._types import Array, FamilyName

TRUE_COLUMNS = 50  # the most that a generated y depends on


def several(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def parse_shapes(shapes: Any) -> list[tuple[int, ...]]:
    """One shape or several, each as text or as numbers."""
    listed = [shapes] if isinstance(shapes, str) or not np.iterable(shapes) else list(shapes)
    is_one = not any(map(np.iterable, listed))
    return [_parse_shape(shape) for shape in ([shapes] if is_one else listed)]


def _parse_shape(shape: Any) -> tuple[int, ...]:
    parts = re.split("[xX×]", shape.replace(",", "")) if isinstance(shape, str) else shape
    try:
        sizes = tuple(int(float(size)) for size in parts)
    except (TypeError, ValueError, OverflowError):
        sizes = ()
    if len(sizes) not in (2, 3) or min(sizes) < 1:
        raise ValueError(
            "A shape is rows x columns, such as 5000x20 or (5000, 20), or for many small fits "
            f"problems x rows x columns. It cannot be {shape!r}."
        )
    return sizes


def generate(
    shape: tuple[int, ...], density: float | None, targets: int | None, family: FamilyName
) -> tuple[Any, Array]:
    """Neighbouring dense columns correlate. The same arguments always give the same problem."""
    if len(shape) == 3 and (density or targets):
        raise ValueError("A stack of problems is dense, and each has one target.")
    n, p = math.prod(shape[:-1]), shape[-1]
    what = f"A {' x '.join(f'{size:,}' for size in shape)} problem"
    memory.require(3 * n * (p * (density or 1) + (targets or 1)), what, "Use a smaller shape.")
    rng = np.random.default_rng(0)
    if density is None:
        X = rng.standard_normal((n, p))
        X[:, 1:] += 0.5 * X[:, :-1]
        X += rng.uniform(-0.2, 0.2, p)
    else:
        from scipy.sparse import random_array

        sampler = rng.standard_normal
        X = random_array((n, p), density=density, format="csr", rng=rng, data_sampler=sampler)
    coef = rng.standard_normal((targets, p) if targets else p) * (np.arange(p) < TRUE_COLUMNS)
    y = _outcomes(X @ coef.T, family, rng)
    return (X, y) if len(shape) == 2 else (X.reshape(shape), y.reshape(shape[:2]))


def _outcomes(signal: Array, family: FamilyName, rng: np.random.Generator) -> Array:
    spread = signal.std() or 1.0
    if family == "binomial":
        return (rng.logistic(size=signal.shape) < signal / spread).astype(float)
    if family == "poisson":
        return rng.poisson(np.exp(np.clip(signal / spread / 2, -5, 5))).astype(float)
    return np.asarray(signal + spread / 3 * rng.standard_normal(signal.shape))


def given(X: Any, y: Any) -> tuple[Any, Array]:
    """The caller's data as arrays in memory, which is what the other contestants take."""
    require_same_rows(X=X, y=y)
    y = real_array(y, "y")
    if len(getattr(X, "shape", ())) == 3:
        X = real_array(X, "X")
        if y.shape != X.shape[:2] or X.size == 0:
            raise ValueError(
                "A stack needs X of shape (m, n, p) and y of shape (m, n), "
                f"but they are {X.shape} and {y.shape}."
            )
        return X, y
    X = read_features(X).values
    X = X[:] if isinstance(X, LazyRows) else X
    X = X if is_sparse(X) else real_array(X, "X")
    if X.shape[1] == 0:
        raise ValueError("compare fits no intercept, so X needs at least one column.")
    require_rows(X.shape, y.shape, None)
    return X, y[:, 0] if y.shape[1:] == (1,) else y


def as_task(X: Any, y: Array, l1: Any, l2: Any, family: FamilyName) -> Task:
    """A penalty of "auto" becomes fastreg's automatic grid, which everyone then gets."""
    is_path = [isinstance(value, str) or np.ndim(value) > 0 for value in (l1, l2)]
    if X.ndim == 3 and (any(is_path) or family != "gaussian"):
        raise ValueError("A stack of problems is compared for squared error, at one penalty.")
    if not any(is_path):
        return Task(X, y, checks.non_negative(l1, "l1"), checks.non_negative(l2, "l2"), family)
    if all(is_path) or y.ndim > 1:
        raise ValueError("A path is compared for one target, and along either l1 or l2.")
    grid = path(X, y, l1=l1, l2=l2, intercept=False, family=family, progress=False)
    if is_path[0]:
        return Task(X, y, np.sort(grid.l1)[::-1].copy(), float(l2), family)
    return Task(X, y, float(l1), np.sort(grid.l2)[::-1].copy(), family)


def variants(task: Task, dtype: Any, layout: Any) -> Iterator[Task]:
    for kind, order in product(several(dtype), several(layout)):
        if order not in (None, "C", "F"):
            raise ValueError(
                f'layout must be "C" or "F", which mean CSR and CSC if sparse, not {order!r}.'
            )
        X = _arranged(task.X, kind, order)
        y = task.y.astype(X.dtype if kind and X.dtype.kind == "f" else task.y.dtype)
        yield replace(task, X=X, y=y)


def _arranged(X: Any, dtype: Any, order: Any) -> Any:
    if is_sparse(X):
        stored = X.asformat({"C": "csr", "F": "csc", None: None}[order])
        return stored.astype(dtype or X.dtype, copy=False)
    if X.ndim == 3 and order == "F":  # each problem by columns
        return np.ascontiguousarray(X.mT, dtype).mT
    return np.asarray(X, dtype, order=order)
