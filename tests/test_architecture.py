"""Imports point one way through the stages, and a warm fit loads nothing heavy."""

import ast
import inspect
import subprocess
import sys

import pytest
from tables import ROOT

import l20dsl
from l20dsl import families

STAGES = [
    "errors",
    "dtypes",
    "extras",
    "progress",
    "language",
    "compiler",
    "engine",
    "distribution",
    "family",
    "families",
    "data",
    "results",
    "selection",
    "model",
    "theory",
    "sklearn",
    "plot",
    "command",
    "__main__",
]
# Methods that read best on an earlier stage's class import a later stage when they are called.
CONVENIENCES = {
    ("family", "families"),  # Family.from_dict
    ("family", "model"),  # Family.__call__
    ("results", "storage"),  # Fit.save
    ("model", "storage"),  # ModelFit.save
}
SOURCES = [p for p in sorted((ROOT / "l20dsl").rglob("*.py")) if p != ROOT / "l20dsl/__init__.py"]


def imports(path):
    """Yield each imported module's name, and whether the import runs when the file loads."""
    tree = ast.parse(path.read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((prefix + alias.name, node in tree.body) for alias in node.names)


def stage_of(path):
    return path.relative_to(ROOT / "l20dsl").parts[0].removesuffix(".py")


@pytest.mark.xfail(reason="results and models still import one another")
def test_imports_point_one_way():
    backwards = [
        f"{path.name} imports {name}"
        for path in SOURCES
        for name, eager in imports(path)
        if name.startswith("l20dsl.")
        and STAGES.index(target := name.split(".")[1]) > STAGES.index(stage_of(path))
        and (eager or (stage_of(path), target) not in CONVENIENCES)
    ]
    assert backwards == []


@pytest.mark.parametrize(
    "path", [p for p in SOURCES if stage_of(p) == "engine"], ids=lambda p: p.name
)
def test_the_engine_knows_no_sympy_and_no_family(path):
    forbidden = ("sympy", "l20dsl.compiler.symbolic", "l20dsl.language", "l20dsl.famil")
    assert [name for name, _ in imports(path) if name.startswith(forbidden)] == []


def test_a_warm_fit_imports_nothing_heavy():
    script = """
import sys, numpy, l20dsl
from l20dsl import families
l20dsl.fit(numpy.eye(9), numpy.arange(1, 10), families.poisson, k=1)
print(*sys.modules)
"""
    for _ in range(2):
        run = subprocess.run(
            [sys.executable, "-c", script], capture_output=True, text=True, check=True
        )
    assert not {"sympy", "mpmath", "pandas", "sklearn", "formulaic", "dask"} & set(
        run.stdout.split()
    )


def test_every_public_name_has_a_docstring():
    from l20dsl import plot, sklearn, theory

    public = [getattr(m, name) for m in (l20dsl, plot, sklearn, theory) for name in m.__all__]
    members = [m for c in public if inspect.isclass(c) for n, m in vars(c).items() if n[0] != "_"]
    routines = [m for m in members if inspect.isfunction(m) or isinstance(m, property)]
    assert [thing for thing in public + routines if not inspect.getdoc(thing)] == []
    assert all(sys.modules[f"l20dsl.families.{name}"].__doc__ for name in families.__all__)
