"""Safe in any process: threads, forks, limits, interrupts, caches and other processors."""

import multiprocessing
import os
import shutil
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import problem

import fastreg
from fastreg._runtime import progress

linux = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or resource limits")
GRADIENT = "print(fastreg.loss_and_gradient([[1.0], [2.0]], [0.0, 0.0], [2.0])[0])"


def run(code, folder=None, before="", **environment):
    lines = textwrap.dedent(before), "import fastreg, numpy as np", textwrap.dedent(code)
    command = [sys.executable, "-c", "\n".join(lines)]
    done = subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def large_fits(_=None):
    X, y = problem(30_000, 90)
    return np.r_[fastreg.fit(X, y).coef, fastreg.fit(X[:300].T, y[:90], l1=0.1).coef]


def test_threads_give_the_same_bits():
    want = large_fits()
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(found, want) for found in pool.map(large_fits, range(8)))


@linux
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_after_a_fork():
    want = large_fits()
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert all(
            np.array_equal(found, want) for found in pool.map_async(large_fits, range(2)).get(120)
        )


@pytest.mark.skipif((os.cpu_count() or 1) < 2, reason="needs two processors")
def test_the_cpu_quota_and_the_limit_of_numba():
    count = "from fastreg._runtime.thread_limits import thread_count; print(thread_count())"
    # joblib reads a container's quota, and takes this variable as one.
    assert run(count, LOKY_MAX_CPU_COUNT="1") == "1"
    assert run(f"import numba; numba.set_num_threads(1); {count}") == "1"


def test_the_first_threaded_fit_may_come_at_exit():
    code = """
        import atexit
        X = np.random.default_rng(0).random((300_000, 30))
        atexit.register(lambda: print(fastreg.fit(X, X[:, 0]).rank))
    """
    assert run(code) == "30"


def test_with_the_jit_off_a_fit_says_why_it_cannot_run():
    code = """
        try:
            fastreg.fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0])
        except RuntimeError as error:
            print(error)
    """
    assert "NUMBA_DISABLE_JIT" in run(code, NUMBA_DISABLE_JIT="1")


def test_numba_may_rename_its_internal_classes(tmp_path):
    rename = """
        import sys
        from numba.core import caching, codegen
        hidden = caching.FunctionCache, codegen.JITCodeLibrary
        del caching.FunctionCache, codegen.JITCodeLibrary
    """
    code = f"""
        from fastreg import loss_and_gradient
        caching.FunctionCache, codegen.JITCodeLibrary = hidden  # Numba itself still needs them
        {GRADIENT}
        print([name for name in sys.modules if "jit.numba_" in name])
    """
    assert run(code, before=rename, NUMBA_CACHE_DIR=str(tmp_path)).split() == ["10.0", "[]"]
    assert list(tmp_path.rglob("*.nbi"))


def test_import_frees_no_large_block():
    """That would raise the thresholds of glibc's allocator, for the whole process."""
    before = "import numba, scipy.linalg, tracemalloc; tracemalloc.start()"
    assert (
        int(run("now, peak = tracemalloc.get_traced_memory(); print(peak - now)", before=before))
        < 4e6
    )


def test_import_is_light_and_a_fit_works_at_exit():
    code = """
        import atexit, sys
        print({"sklearn", "matplotlib", "dask", "narwhals", "tqdm", "pandas"} & set(sys.modules))
        X = np.random.default_rng(0).random((300_000, 30))
        fastreg.fit(X, X[:, 0])
        atexit.register(lambda: print(fastreg.fit(X, X[:, 0]).rank))
    """
    assert run(code).split() == ["set()", "30"]


@linux
def test_ctrl_c_stops_a_fit_and_the_next_one_works():
    code = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        X = np.random.default_rng(0).random((3000, 40))
        for solver in ["gd", "sgd", "cd", fastreg.CoordinateDescent(working_set=False)]:
            fastreg.fit(X, X[:, 0], solver=solver, tol=0, max_iter=2)
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            try:
                fastreg.fit(X, X[:, 0], solver=solver, tol=0, max_iter=10**13)
            except KeyboardInterrupt:
                print(fastreg.fit(X, X[:, 0]).rank)
    """
    assert run(code).split() == ["40"] * 4


@linux
def test_ctrl_c_stops_many_fits():
    code = """
        import signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        X = np.random.default_rng(0).random((1_000_000, 3))
        fastreg.fit_many(X, X.sum(axis=1) ** 2)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            fastreg.fit_many(X, np.broadcast_to(X[:, 0] ** 2, (10**6, 10**6)))
        except KeyboardInterrupt:
            print(fastreg.fit_many(X, X.sum(axis=1) ** 2).rank[0])
    """
    assert run(code).split() == ["3"]


def test_what_cannot_fit_in_memory_is_refused():
    X, y = sp.eye_array(10**6, format="csr"), np.arange(10.0**6)
    for call, way_out in [
        (lambda: fastreg.fit(X, y, solver="cholesky"), '"cg"'),
        (lambda: fastreg.fit(X, y, solver="qr"), '"cg"'),
        (lambda: fastreg.Moments().update(X, y), "fastreg.fit"),
        (lambda: fastreg.path(X, y, n_penalties=10**6), "fewer penalties"),
        (
            lambda: fastreg.fit(*problem(9, 3), solver="gd", tol=0, max_iter=10**12, history=True),
            '"loss"',
        ),
    ]:
        with pytest.raises(MemoryError, match=way_out):
            call()


@linux
def test_a_memory_cap_is_honoured():
    code = """
        import psutil, resource, scipy.sparse as sp
        X, y = sp.eye_array(12_000, format="csr"), np.arange(12_000.0)
        fastreg.fit(X, y, l2=1)
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 10**9, -1))
        try:
            fastreg.fit(X, y, l2=1, solver="cholesky")
        except MemoryError as error:
            print("GB is available" in str(error), fastreg.fit(X, y, l2=1).converged)
    """
    assert run(code) == "True True"


@pytest.fixture
def install(tmp_path):
    """A copy of the package with an empty cache."""
    shutil.copytree(
        Path(fastreg.__file__).parent,
        tmp_path / "fastreg",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    return tmp_path


def test_the_cache_survives_races_damage_and_upgrades(install):
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda _: run(GRADIENT, install, NUMBA_CACHE_DIR=""), range(3))) == {
            "10.0"
        }
    indexes = list(install.rglob("*.nbi"))
    assert indexes
    for index in indexes:
        index.write_bytes(b"")
    assert run(GRADIENT, install, NUMBA_CACHE_DIR="") == "10.0"
    callee = install / "fastreg" / "_kernels" / "linalg" / "matvec.py"
    callee.write_text(callee.read_text().replace("f0 = splat(", "f0 = splat(2 * "))
    assert run(GRADIENT, install, NUMBA_CACHE_DIR="") == "40.0"


@linux
def test_with_nowhere_to_write(install):
    for package in (install / "fastreg" / "_kernels").rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # a file in the way stops root too
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], "/dev/null")
    assert run(GRADIENT, install, **nowhere) == "10.0"


def has_avx2():
    from llvmlite.binding import get_host_cpu_features

    return get_host_cpu_features().get("avx2", False)


@pytest.mark.parametrize(
    ("name", "features", "lanes"), [("generic", "", 2), ("haswell", "+avx,+avx2,+fma", 4)]
)
def test_other_processors(name, features, lanes):
    if features and not has_avx2():
        pytest.skip("this processor cannot run AVX2")
    code = """
        from helpers import assert_near, exact, problem, reference, violation
        for order, shape in [("C", (700, 13)), ("F", (900, 301)), ("C", (21, 603))]:
            X, y = problem(*shape)
            X = np.asarray(X, order=order)
            assert_near(fastreg.fit(X, y, tol=1).coef, reference(X, y), 1e-11)
            assert violation(X, y, fastreg.path(X, y, n_penalties=9)[-1]) < 1e-8
        year = np.arange(1990.0, 2025.0)[:, None] ** np.arange(1, 4)
        y = np.sin(year[:, 0])
        assert_near(fastreg.fit(year, y).coef, exact(year, y), 1e-12)
        X, y = problem(700, 3)
        assert_near(fastreg.rolling(X, y, 300).coef[-1], exact(X[-300:], y[-300:]), 1e-12)
        print(fastreg._kernels.jit.simd.LANES)
    """
    assert run(
        code, Path(__file__).parent, NUMBA_CPU_NAME=name, NUMBA_CPU_FEATURES=features
    ) == str(lanes)


def test_progress(capsys, monkeypatch):
    X, y = problem(50, 4)
    X = sp.csr_array(X)  # a small dense problem never takes long enough
    monkeypatch.setattr(progress, "DELAY", -1)
    fastreg.cv(X, y)
    assert capsys.readouterr().err == ""  # not a terminal
    fastreg.fit(X, y, solver="gd", progress=True)
    assert "gd" in capsys.readouterr().err
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fastreg.cv(X, y)
    assert "cv" in capsys.readouterr().err
    fastreg.cv(X, y, progress=False)
    monkeypatch.setattr(progress, "DELAY", 1e6)
    fastreg.cv(X, y)
    assert capsys.readouterr().err == ""
