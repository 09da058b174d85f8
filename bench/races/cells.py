"""Find the genes behind a trait in more cells than fit in memory: python -m bench.races.cells"""

import argparse
import threading
import time
from functools import cache

import dask
import dask.array as da
import numpy as np
import psutil
import scipy.sparse as sp
from distributed import Client, LocalCluster

import fastreg

GENES, DENSITY, TRUE_GENES, CHUNK = 20_000, 0.05, 40, 5000


@cache
def truth():
    rng, coef = np.random.default_rng(0), np.zeros(GENES)
    coef[rng.choice(GENES, TRUE_GENES, replace=False)] = rng.choice(
        [-1, 1], TRUE_GENES
    ) * rng.uniform(0.5, 1.5, TRUE_GENES)
    return coef


def generate(number):
    """One chunk of cells and their trait. Each cell expresses one gene in every run of twenty."""
    rng, per_cell = np.random.default_rng([1, number]), int(GENES * DENSITY)
    run = GENES // per_cell
    draws = rng.integers(0, 4 * run, (CHUNK, per_cell), np.uint8)
    genes = (draws >> 2) + np.arange(0, GENES, run, dtype=np.int32)
    counts = (1 + (draws & 3)).astype(np.float32)
    pointers = np.arange(CHUNK + 1, dtype=np.int32) * per_cell
    X = sp.csr_array((counts.ravel(), genes.ravel(), pointers), (CHUNK, GENES))
    return X, X @ truth().astype(np.float32) + 2 * rng.standard_normal(CHUNK)


def cells(count):
    """X and y as Dask arrays over one source, as a file would give them. Nothing is kept."""
    chunks = [dask.delayed(generate, nout=2)(number) for number in range(count // CHUNK)]
    meta = sp.csr_array((0, 0), dtype=np.float32)
    X = da.concatenate(
        [da.from_delayed(chunk[0], (CHUNK, GENES), np.float32, meta) for chunk in chunks]
    )
    return X, da.concatenate([da.from_delayed(chunk[1], (CHUNK,), float) for chunk in chunks])


def watch_memory(peaks, stop):
    while not stop.wait(0.1):
        own = psutil.Process()
        peaks["client"] = max(peaks["client"], own.memory_info().rss)
        peaks["worker"] = max(
            peaks["worker"], *(child.memory_info().rss for child in own.children())
        )


def run(count):
    peaks, stop = {"client": 0, "worker": 0}, threading.Event()
    threading.Thread(target=watch_memory, args=(peaks, stop), daemon=True).start()
    start, path = time.perf_counter(), fastreg.path(*cells(count), min_ratio=0.1)
    seconds = time.perf_counter() - start
    stop.set()
    found, true = set(path[-1].support), set(np.flatnonzero(truth()))
    print(
        f"| {count:,} | {count * GENES * DENSITY * 8 / 1e9:.1f} GB "
        f"| {path.passes} | {seconds:.0f} s "
        f"| {peaks['worker'] / 1e6:.0f} MB | {peaks['client'] / 1e6:.0f} MB "
        f"| {len(found & true)} of {len(true)} | {len(found - true)} |"
    )
    assert true <= found, "the path missed a true gene"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=int, nargs="*", default=[500_000, 5_000_000])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="1GB", help="the limit of each worker")
    options = parser.parse_args()
    settings = {
        "n_workers": options.workers,
        "threads_per_worker": 1,
        "memory_limit": options.memory,
    }
    with (
        LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **settings) as cluster,
        Client(cluster),
    ):
        fastreg.path(*cells(4 * CHUNK), min_ratio=0.5)  # compile outside the measurement
        print("| cells | data | passes | time | worker peak | client peak | true genes | others |")
        print("| --: " * 8 + "|")
        for count in options.cells:
            run(count)


if __name__ == "__main__":
    main()
