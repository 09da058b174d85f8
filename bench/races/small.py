"""Small problems, as multiples of the time of NumPy's solve: python -m bench.races.small"""

from functools import partial

import numpy as np

import fastreg

from .. import problems
from .common import layouts, load, main, shape, side_by_side
from .least_squares import plain_solve


def calls(X, y):
    l1 = fastreg.path(X, y, n_penalties=1).l1[0] / 20
    return {
        "least squares": fastreg.fit,
        "lasso": partial(fastreg.fit, l1=l1),
        "`bounds`": partial(fastreg.fit, bounds=(0, np.inf)),
        "`standardize`": partial(fastreg.fit, l2=0.1, standardize=True),
        **{f"`{name}`": partial(fastreg.fit, solver=name) for name in ("cd", "gd", "cg", "sgd")},
        "`summary`": fastreg.summary,
        "`path`": fastreg.path,
        "`cv`": fastreg.cv,
    }


def multiples(X, y):
    """Each call in its slower layout, over NumPy in its quicker one."""
    forms = layouts(X)
    found = {}
    for name, call in calls(X, y).items():
        call(X, y)  # compiles
        turns = [partial(function, form, y) for function in (call, plain_solve) for form in forms]
        times = side_by_side(turns, rounds=2)
        found[name] = f"{max(times[:2]) / min(times[2:]):.1f}"
    return {"NumPy's solve, µs": f"{min(times[2:]) * 1e6:.1f}"} | found


def wrappers(options):
    data = {"": [problems.dense(100, 5), problems.dense(1000, 10)]}
    data |= {f"{name}, ": [load(options.data, name)] for name in ("prostate", "hitters")}
    columns = {
        name + shape(pair[0]): multiples(*pair)
        for name, pairs in data.items()
        for pair in pairs
        if pair
    }
    print(f"\n| call | {' | '.join(columns)} |\n| --- |{' --: |' * len(columns)}")
    for row in next(iter(columns.values())):
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")


if __name__ == "__main__":
    main(__doc__, wrappers)
