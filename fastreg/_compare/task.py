"""The problem that every contestant solves. It has no intercept, as NumPy's recipes fit none."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fastreg._api.fit import fit
from fastreg._api.many.fit_many import fit_many
from fastreg._api.path import path
from fastreg._data.kinds import is_sparse
from fastreg._types import Array, FamilyName

Job = Literal["fit", "targets", "l1 path", "l2 path", "stack"]
PATHS: tuple[Job, ...] = "l1 path", "l2 path"


@dataclass(frozen=True)
class Task:
    """The shapes tell the job. An answer is shaped as the `coef` of fastreg's own result."""

    X: Any  # (n, p), or (m, n, p) for a stack of problems
    y: Array  # (n,); or (n, k) for several targets, or (m, n) for a stack
    l1: Any = 0.0  # a number, or an array for a path
    l2: Any = 0.0
    family: FamilyName = "gaussian"

    @cached_property
    def job(self) -> Job:
        if self.X.ndim == 3:
            return "stack"
        if isinstance(self.l1, np.ndarray):
            return "l1 path"
        if isinstance(self.l2, np.ndarray):
            return "l2 path"
        return "fit" if self.y.ndim == 1 else "targets"

    @cached_property
    def sparse(self) -> bool:
        return is_sparse(self.X)

    @cached_property
    def features(self) -> set[str]:
        """What a contestant must be able to handle."""
        has = {"l1": np.any(self.l1), "l2": np.any(self.l2), "sparse": self.sparse}
        return {self.job, self.family, *(name for name in has if has[name])}

    @property
    def penalties(self) -> list[float] | None:
        """The values of the penalty that varies along a path."""
        varying = self.l1 if self.job == "l1 path" else self.l2
        return varying.tolist() if self.job in PATHS else None

    @property
    def count(self) -> int:
        """How many sets of coefficients an answer has."""
        if self.job == "targets":
            return self.y.shape[1]
        return len(self.X) if self.job == "stack" else len(self.penalties or [None])

    @property
    def bytes(self) -> int:
        """Those of X, with the indices of a sparse one."""
        return int(self.X.size * (self.X.dtype.itemsize + 4 * self.sparse))

    @property
    def layout(self) -> str:
        if self.sparse:
            return str(self.X.format)
        flags = (self.X[0] if self.job == "stack" else self.X).flags
        return "C" if flags.c_contiguous else "F" if flags.f_contiguous else "strided"

    def parts(self) -> Iterator["Task"]:
        """The single fits that make up the job."""
        for at in range(self.count):
            if self.job == "stack":
                yield replace(self, X=self.X[at], y=self.y[at])
            elif self.job == "targets":
                yield replace(self, y=self.y[:, at])
            else:
                l1, l2 = (float(v[at] if np.ndim(v) else v) for v in (self.l1, self.l2))
                yield replace(self, l1=l1, l2=l2)

    def joined(self, coefs: list[Array]) -> Array:
        """The answer, from those of the `parts`."""
        return np.transpose(coefs) if self.job == "targets" else np.array(coefs)

    def by_fastreg(self, solver: Any = "auto", **limits: Any) -> Any:
        """fastreg's result. A stack has no choice of solver, and no limits."""
        X, y, l1, l2 = self.X, self.y, self.l1, self.l2
        if self.job == "stack":
            return fit_many(X, y, l1=l1, l2=l2, intercept=False, min_rows=1, progress=False)
        function = path if self.job in PATHS else fit
        return function(
            X,
            y,
            l1=l1,
            l2=l2,
            intercept=False,
            family=self.family,
            solver=solver,
            progress=False,
            **limits,
        )

    def copy(self) -> "Task":
        """One that shares no array with this, in the same layout."""
        return Task(_copy(self.X), _copy(self.y), _copy(self.l1), _copy(self.l2), self.family)

    def has_data_of(self, other: "Task") -> bool:
        if self.X.shape != other.X.shape or not np.array_equal(self.y, other.y):
            return False
        return not (self.X != other.X).nnz if self.sparse else np.array_equal(self.X, other.X)


def _copy(value: Any) -> Any:
    """NumPy's own copy would close the gaps of a strided array, and so make it quicker to read."""
    if not isinstance(value, np.ndarray):
        return value.copy() if is_sparse(value) else value
    low, high = byte_bounds(value)
    room = np.empty(high - low, np.uint8)
    copy = np.ndarray(value.shape, value.dtype, room, value.ctypes.data - low, value.strides)
    copy[...] = value
    return copy
