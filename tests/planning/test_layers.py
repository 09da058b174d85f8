"""Imports run one way, and solvers never ask how data are stored."""

import ast
from pathlib import Path

import pytest

import fastreg

PACKAGE = Path(fastreg.__file__).parent
LAYERS = [  # as in docs/design.md, from the bottom up
    "_types _lazy _errors _checks _export",
    "_planning",
    "_kernels",
    "_runtime",
    "_data",
    "_solvers",
    "_inputs",
    "results",
    "fits",
    "_api",
    "inference streaming baselines",
    "_compare _precompile estimators plot",
    "__init__",
    "__main__",
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names.split()}
STORAGE = {"dense", "sparse", "mixed", "in_memory", "chunked", "dask_rows", "on_disk", "summarised"}


def imports(file):
    """The parts after `fastreg` of each name that a file imports, inside its functions too."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1:] for name in names if name.startswith("fastreg."))


@pytest.mark.parametrize("name", LEVEL)
def test_no_layer_imports_a_higher_one(name):
    files = [*PACKAGE.glob(f"{name}.py"), *PACKAGE.glob(f"{name}/**/*.py")]
    assert files
    upward = [
        (file.name, parts[0])
        for file in files
        for parts in imports(file)
        if LEVEL.get(parts[0], LEVEL["__init__"]) > LEVEL[name]
    ]
    assert upward == []


def test_every_module_has_a_layer():
    found = {file.relative_to(PACKAGE).parts[0] for file in PACKAGE.rglob("*.py")}
    assert {name.removesuffix(".py") for name in found} == set(LEVEL)


def test_solvers_know_no_kind_of_storage():
    for file in (PACKAGE / "_solvers").rglob("*.py"):
        modules = {parts[1] for parts in imports(file) if parts[0] == "_data"}
        assert not modules & STORAGE, file
        nodes = ast.walk(ast.parse(file.read_text("utf-8")))
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        assert not attributes & {"sparse", "by_rows", "_block", "indptr"}, file
