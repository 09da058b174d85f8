"""A safe guest: thread limits, containers, and memory that does not grow with the threads."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import assert_near, peak_bytes, problem
from threadpoolctl import threadpool_info, threadpool_limits

import fastreg
from fastreg._runtime import blas, cgroups, contention, memory, threads
from fastreg._runtime.thread_limits import thread_count
from fastreg._solvers.iterative.driver import iterate


def blas_threads():
    return [info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"]


def test_thread_limit_works_whatever_the_blas(monkeypatch):
    monkeypatch.setattr(blas, "libraries", list)
    usual = thread_count()
    with fastreg.thread_limit(1):
        with fastreg.thread_limit(7):
            assert thread_count() == 7
        assert thread_count() == 1
    assert thread_count() == usual
    fastreg.thread_limit(3)
    assert thread_count() == 3
    fastreg.thread_limit(None)
    assert thread_count() == usual
    for bad in (0, 1.5, "2", True):
        with pytest.raises(ValueError, match="whole number"):
            fastreg.thread_limit(bad)


@pytest.mark.skipif(not blas_threads(), reason="threadpoolctl cannot control this BLAS")
def test_blas_limits_fastreg_and_is_capped_only_during_a_call(monkeypatch):
    with threadpool_limits(1):
        assert thread_count() == 1
    before, seen = blas_threads(), []

    def watching(*args):
        seen.extend(library.num_threads for library in blas.libraries())
        return iterate(*args)

    monkeypatch.setattr("fastreg._solvers.dispatch.iterate", watching)
    with fastreg.thread_limit(1):
        fastreg.fit(*problem(20, 2), solver="gd", history=True)
        assert set(seen) == {1} and blas_threads() == before


@pytest.mark.parametrize("value", ["1", "1,4", " 1"])
def test_the_openmp_variable(value, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert thread_count() == 1


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/\n", {"memory.max": "900", "memory.stat": "anon 300\nfile 500\n"}),
        ("0::/job/step\n", {"job/memory.max": "700", "job/step/memory.max": "max"}),
        ("0::/job/step\n", {"job/memory.max": "5000", "job/step/memory.max": "700"}),
        ("4:memory:/hidden/from/here\n0::/\n", {"memory/memory.limit_in_bytes": "700"}),
        (
            "4:memory:/job\n3:cpu,cpuacct:/\n",
            {"memory/job/memory.limit_in_bytes": "999", "memory/job/memory.stat": "total_rss 399"},
        ),
    ],
)
def test_the_memory_limits_of_control_groups(membership, files, tmp_path, monkeypatch):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    assert cgroups.memory_left(own=100) == 600


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
def test_the_guard_obeys_a_control_group(monkeypatch):
    monkeypatch.setattr(cgroups, "memory_left", lambda own: 5e7)
    with pytest.raises(MemoryError, match=r"0\.05 GB is available"):
        fastreg.fit(sp.eye_array(3000, format="csr"), np.arange(3000.0), solver="cholesky")


@pytest.mark.parametrize("kind", ["C", "F", "float64 Gram", "wide", "sparse", "robust"])
def test_peak_memory_does_not_grow_with_the_threads(kind):
    X, y = problem(*((700, 2500) if kind == "wide" else (2500, 700)), density=0.3)
    X = {"F": np.asfortranarray, "sparse": sp.csr_array}.get(kind, np.asarray)(X)
    options = {"standardize": kind == "float64 Gram", "solver": "cholesky"}

    def run():
        weights = 1 + np.arange(len(y)) % 2
        if kind == "robust":
            return fastreg.summary(X, y, weights=weights, robust=True).se
        return fastreg.fit(X, y, weights=weights, **options).coef

    found, peaks = [], []
    for count in (2, 64):
        with fastreg.thread_limit(count):
            found.append(run())
            peaks.append(peak_bytes(run))
    assert_near(*found, 1e-11)
    assert peaks[1] < peaks[0] + 8 * memory.SCRATCH


def test_a_job_gives_the_same_bits_when_hand_offs_have_stopped_paying(monkeypatch):
    X, y = problem(20_000, 30)
    ledger = contention.Ledger()
    monkeypatch.setattr(threads, "ledger", ledger)
    with fastreg.thread_limit(2):
        shared_out = fastreg.fit(X, y).coef
        monkeypatch.setattr(contention, "REST", 1e6)
        ledger.note(-1.0)
        assert not ledger.allows(1e-3)
        assert ledger.allows(1.0)
        monkeypatch.setattr(threads.workers, "start", None)
        np.testing.assert_array_equal(fastreg.fit(X, y).coef, shared_out)
