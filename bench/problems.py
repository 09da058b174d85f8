"""Generated problems for every benchmark."""

import numpy as np
import scipy.sparse as sp


def dense(n, p, true=None, seed=0):
    """Neighbours correlate at 0.6, means are not zero, and noise is a third of the signal."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = 0.6 * X[j - 1] + 0.8 * X[j]
    X += rng.uniform(-1, 1, (p, 1))
    return with_target(np.ascontiguousarray(X.T), true or p, rng)


def sparse(n, p, density, true=50, seed=0):
    rng = np.random.default_rng(seed)
    return with_target(sp.random_array((n, p), density=density, format="csr", rng=rng), true, rng)


def one_hot(n=300_000, p=5000, factors=10, true=200, seed=0):
    """A dummy for every level of each factor, some levels much more common than others."""
    rng, levels = np.random.default_rng(seed), p // factors
    share = 1 / np.arange(10, levels + 10)
    columns = rng.choice(levels, (n, factors), p=share / share.sum()) + levels * np.arange(factors)
    pointers = np.arange(n + 1, dtype=np.int32) * factors
    X = sp.csr_array((np.ones(columns.size), columns.ravel().astype(np.int32), pointers), (n, p))
    return with_target(X, true, rng)


def table(X, y, seed=0):
    """A frame of these columns with a few gaps, and text that names each row's firm and year."""
    import pandas as pd

    rng, n = np.random.default_rng(seed), len(y)
    frame = pd.DataFrame(np.where(rng.random(X.shape) < 0.005, np.nan, X))
    for name, count in (("firm", n // 100), ("year", 20)):
        codes = rng.integers(0, count, n)
        frame[name] = np.array([f"{name} {code}" for code in range(count)], object)[codes]
        y = y + rng.standard_normal(count)[codes]
    return frame, y


def with_target(X, true, rng):
    n, p = X.shape
    coef = np.zeros(p)
    coef[rng.choice(p, min(true, p), replace=False)] = rng.standard_normal(min(true, p))
    signal = X @ coef
    return X, signal + 1 + signal.std() / 3 * rng.standard_normal(n)
