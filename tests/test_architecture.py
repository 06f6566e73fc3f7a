"""Imports point one way through the stages, and a warm fit loads nothing heavy."""

import ast
import graphlib
import inspect
import subprocess
import sys
from collections import defaultdict

from tables import ROOT

import l20dsl
from l20dsl import families

STAGES = """
errors dtypes extras cache jit pointers progress language compiler distribution family data engine
results selection model __init__ theory plot sklearn command __main__
""".split()  # noqa: SIM905
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in sorted((ROOT / "l20dsl").rglob("*.py"))
}


def imported(tree):
    """Every module that a file imports, at the top or in a function, for use or for typing."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in TREES else node.module for name in names)


IMPORTS = {module: set(imported(tree)) for module, tree in TREES.items()}
OWN = {module: {n for n in names if n.startswith("l20dsl")} for module, names in IMPORTS.items()}


def stage(module):
    return STAGES.index([*module.split("."), "__init__"][1])


def test_imports_point_one_way():
    assert [(a, b) for a, names in OWN.items() for b in names if stage(b) > stage(a)] == []


def test_no_files_import_one_another_in_a_circle():
    order = list(
        graphlib.TopologicalSorter(OWN).static_order()
    )  # raises a CycleError with the files
    assert set(order) == set(TREES)


def test_the_engine_knows_no_sympy_and_no_family():
    forbidden = (
        "sympy",
        "l20dsl.compiler.symbolic",
        "l20dsl.compiler.derivation",
        "l20dsl.compiler.lowering",
        "l20dsl.language",
        "l20dsl.famil",
    )
    engine = {a: names for a, names in IMPORTS.items() if a.startswith("l20dsl.engine")}
    assert [(a, b) for a, names in engine.items() for b in names if b.startswith(forbidden)] == []


def test_only_one_module_uses_numbas_private_api():
    users = {a for a, names in IMPORTS.items() for b in names if b.startswith("numba.core")}
    assert users == {"l20dsl.jit"}


def test_no_class_name_has_two_meanings():
    homes = defaultdict(list)
    for module, tree in TREES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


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
