"""The asv suite: time and peak memory for each case, then ratios, accuracy and first calls."""

import tempfile
import tracemalloc

import numpy as np

import fastreg

from .cases import CASES, label, prepared
from .races.common import side_by_side


def _suite(name):
    class Suite:
        params, param_names = [label(shape) for shape in CASES[name].shapes], ("shape",)
        version, timeout, warmup_time = "1", 300, 0.1

        def setup(self, size):
            self.run = prepared(name, size)

        def time_call(self, size):
            self.run()

        def track_peak_memory(self, size):
            """Beyond the input. asv's own peakmem would mostly show the compiler."""
            tracemalloc.start()
            self.run()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            return peak

        track_peak_memory.unit = "bytes"

    Suite.__name__ = Suite.__qualname__ = name
    return Suite


globals().update({name: _suite(name) for name in CASES})


def track_time_over_numpy_solve(size):
    calls = prepared("least_squares", size), prepared("numpy_solve", size)
    ours, theirs = side_by_side(calls)
    return ours / theirs


track_time_over_numpy_solve.params = [label(shape) for shape in CASES["least_squares"].shapes]
track_time_over_numpy_solve.param_names = ["shape"]
track_time_over_numpy_solve.unit = "ratio"
track_time_over_numpy_solve.timeout = 300


def track_error_on_a_polynomial(degree):
    """The data are whole numbers, and every true coefficient is one."""
    X = np.arange(21.0)[:, None] ** np.arange(1, degree + 1)
    return max(np.abs(fastreg.fit(X, 1 + X.sum(axis=1)).coef - 1).max(), 1e-16)


track_error_on_a_polynomial.params = [2, 5, 10]
track_error_on_a_polynomial.param_names = ["degree"]
track_error_on_a_polynomial.unit = "relative error"
track_error_on_a_polynomial.timeout = 300


class FirstCall:
    params, param_names = ([0, 0.1], ["compiled", "empty"]), ("l1", "cache")
    timeout, rounds, repeat = 300, 1, 2

    def setup(self, l1, cache):
        fastreg.fit(X := np.random.default_rng(0).random((50, 5)), X.sum(axis=1) ** 2, l1=l1)
        self.folder = tempfile.TemporaryDirectory()

    def timeraw_import_and_fit(self, l1, cache):
        empty = f"os.environ['NUMBA_CACHE_DIR'] = tempfile.mkdtemp(dir={self.folder.name!r})"
        return (
            f"import fastreg; fastreg.fit(X, X.sum(axis=1) ** 2, l1={l1})",
            "import os, tempfile, numpy as np; X = np.random.default_rng(0).random((50, 5)); "
            + empty * (cache == "empty"),
        )
