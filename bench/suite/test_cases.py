"""The pytest-benchmark suite: pytest bench/suite [-m smallest] [-k NAME]"""

import numpy as np
import pytest

from bench.cases import CASES, PAIRS, label, prepared


def marked(name, size):
    smallest = size == label(CASES[name].shapes[0])
    return pytest.param(name, size, marks=[pytest.mark.smallest] * smallest)


@pytest.mark.parametrize(("name", "size"), [marked(*pair) for pair in PAIRS])
def test_case(benchmark, name, size):
    benchmark.group = size
    result = benchmark(prepared(name, size))
    result = result[-1] if hasattr(result, "kind") else result  # a rolling fit begins with NaN
    assert np.isfinite(getattr(result, "coef", 0.0)).all() and result is not None
