"""Compilation by numba, with the machine code kept in our own cache.

numba's disk cache trusts its files, needs a source file, and misses a change in a callee.
"""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import binding
from numba import extending, types
from numba.core import caching, serialize, sigutils
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult

from l20dsl.compiler import cache

# Fusing a·b + c only gains accuracy. The other fast-math flags would undo the stable forms.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_SUBROUTINES: dict[Any, Callable[..., Any]] = {}


class MachineCode(caching.NullCache):
    """One function's entries in the cache, behind the interface that numba expects.

    They depend on the source of `stages`, which is by default the compiler's.
    """

    def __init__(self, function: Callable[..., Any], *stages: str) -> None:
        self._function, self._stages = f"{function.__module__}.{function.__qualname__}", stages

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        stored = cache.read(self._entry(sig, target_context))
        if stored is None:
            return None
        # numba would import all of its compiler first, which only code that allocates needs.
        return CompileResult._rebuild(target_context, *pickle.loads(stored))

    def save_overload(self, sig: Any, cres: Any) -> None:
        cache.write(self._entry(sig, cres.target_context), serialize.dumps(cres._reduce()))

    def _entry(self, signature: Any, context: Any) -> str:
        source, processor = cache.source_digest(*self._stages), context.codegen().magic_tuple()
        return cache.digest(self._function, str(signature), source, processor) + ".code"


def compiled(function: Callable[..., Any], *, inline: bool = False) -> Any:
    """Compile a function on its first call, from Python or from other compiled code."""
    dispatcher: Any = numba.njit(  # type: ignore[call-overload]
        nogil=True, forceinline=inline, no_cfunc_wrapper=True, **_OPTIONS
    )(function)
    dispatcher._cache = MachineCode(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that LLVM copies into its callers, so that their loops vectorise."""
    return compiled(function, inline=True)


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Make a function that writes its own LLVM code. numba passes it one extra, first argument."""
    return extending.intrinsic(definition)


def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function now, with the C calling convention."""
    result = CFunc(function, sigutils.normalize_signature(signature), {}, dict(_OPTIONS))
    result._cache = MachineCode(function)  # type: ignore[attr-defined]
    result.compile()
    return result


def subroutine(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that compiled code calls by name, once `loaded` has compiled it.

    numba copies a `compiled` function into each caller and optimises it there again, which for
    nested loops takes seconds.
    """

    def declare(function: Callable[..., Any]) -> Any:
        external = types.ExternalFunction(f"{function.__module__}.{function.__name__}", signature)
        _SUBROUTINES[external] = function
        return external

    return declare


@functools.cache
def loaded(external: Any) -> Any:
    """Compile or load a subroutine, after those that it calls, and tell the linker where it is."""
    function = _SUBROUTINES[external]
    for name in function.__code__.co_names:
        if isinstance(callee := function.__globals__.get(name), types.ExternalFunction):
            loaded(callee)
    code = c_function(function, external.sig)
    binding.add_symbol(external.symbol, code.address)
    return code
