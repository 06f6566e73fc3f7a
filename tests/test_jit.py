"""A numba whose private API has changed costs time, and nothing else."""

import re
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching, ccallback, codegen, compiler

from l20dsl import jit
from l20dsl.compiler.backends import linking
from l20dsl.compiler.program import Program, Slot, Step
from l20dsl.engine.jit import compiled, subroutine


def renamed_option(patch):
    patch.setattr(jit, "_PRIVATE_OPTIONS", {"_renamed": False})


def changed_constructor(patch):
    class Library(codegen.JITCodeLibrary):
        def __init__(self):
            raise NotImplementedError

    patch.setattr(codegen, "JITCodeLibrary", Library)


CHANGES = {
    "a class is gone": lambda patch: patch.delattr(caching, "NullCache"),
    "a method is gone": lambda patch: patch.delattr(compiler.CompileResult, "_reduce"),
    "an option is renamed": renamed_option,
    "a constructor changes": changed_constructor,
}


@pytest.fixture(autouse=True)
def fresh(monkeypatch, tmp_path):
    numba.njit(lambda: 0)()  # numba loads its own modules before any is changed
    monkeypatch.setenv("L20DSL_CACHE", str(tmp_path))
    monkeypatch.setattr(jit, "_plain", False)


def sum_of_squares():
    @subroutine
    def square(x):
        return x * x

    @compiled
    def total(values):
        result = 0.0
        for value in values:
            result += square(value)
        return result

    return total


def test_this_numba_needs_no_fallback(tmp_path):
    assert sum_of_squares()(np.arange(4.0)) == 14
    assert not jit._plain
    assert len(list(tmp_path.rglob("*.code"))) == 1


@pytest.mark.parametrize("change", CHANGES)
def test_a_loop_and_its_subroutine_fall_back(change, monkeypatch):
    CHANGES[change](monkeypatch)
    with pytest.warns(RuntimeWarning, match="results are unaffected"):
        assert sum_of_squares()(np.arange(4.0)) == 14
    assert sum_of_squares()(np.arange(3.0)) == 5


def test_a_kernel_falls_back(monkeypatch):
    compile_ = ccallback.CFunc.compile

    def without_a_cache(code):
        assert type(code._cache) is caching.NullCache
        compile_(code)

    monkeypatch.setattr(ccallback.CFunc, "compile", without_a_cache)
    steps = Step("input", (), Slot("x", label="x")), Step("softplus", (0,))
    program = Program("fallen_back", ("x", "value"), steps, ((Slot("value"), 1),))
    x, value = np.array([-800.0, 0, 3]), np.empty(3)
    with pytest.warns(RuntimeWarning, match="results are unaffected"):
        linking.link(program).run(3, 1, x, value)
    np.testing.assert_allclose(value, np.logaddexp(0, x), rtol=1e-15)


def test_a_fault_in_the_function_is_raised_and_changes_nothing():
    with pytest.raises(numba.TypingError):
        compiled(lambda x: x.missing)(1.0)
    assert not jit._plain


def test_compilation_is_reported_if_numba_announces_it(monkeypatch):
    events = []
    report = lambda: events.append("start"), lambda: events.append("end")
    with jit.while_compiling(*report):
        sum_of_squares()(np.ones(1))
    assert (events[0], events[-1]) == ("start", "end")
    events.clear()
    with monkeypatch.context() as patch:
        patch.delattr("numba.core.event.Listener")
        with jit.while_compiling(*report):
            patch.undo()
            assert compiled(lambda x: x + 1)(1) == 2
    assert events == []


def test_no_other_module_reaches_into_numba():
    private = re.compile(r"numba\.core|from numba import .*\bcore\b|\bcontext\.\w+\(")
    paths = Path(jit.__file__).parent.rglob("*.py")
    users = [p for p in paths if "numba" in (text := p.read_text("utf-8")) and private.search(text)]
    assert [path.name for path in users] == ["jit.py"]
