"""How the engine's loops are compiled.

Compiled code never allocates: callers pass every buffer in. That lets numba leave out reference
counting, which shortens both the loops and their compilation.
"""

import dis
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numba
from numba import types
from numba.core import codegen, compiler
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

from l20dsl.compiler.jit import MachineCode

F = TypeVar("F", bound=Callable[..., Any])

# Sums may be reordered and fused, so that they vectorise; inf and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def compiled(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = MachineCode(function, "engine", "compiler/special")
    return dispatcher


class _Unbuilt(codegen.JITCodeLibrary):
    """LLVM code that is only ever linked into other code, and so is not optimised or assembled."""

    def __init__(self, generator: Any, function: Callable[..., Any]) -> None:
        super().__init__(generator, function.__name__)
        self._loops = any(step.opname == "FOR_ITER" for step in dis.get_instructions(function))

    def add_ir_module(self, ir_module: Any) -> None:
        # Copying a loop into each caller costs much compilation and saves little.
        for function in ir_module.functions:
            if self._loops and self.name in function.name and not function.is_declaration:
                function.attributes.add("noinline")
        super().add_ir_module(ir_module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def subroutine(function: F) -> F:
    """Compile a function into its compiled callers. From Python it runs as written.

    numba would build machine code for it, and build it again at every level of callers above it,
    which triples the time before a first fit. Here only the outermost caller is built.
    """

    @cache
    def lowered(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        options = _OPTIONS | {"nopython": True, "no_cpython_wrapper": True}
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        library = _Unbuilt(contexts[1].codegen(), function)
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return lowered(tuple(map(types.unliteral, arguments))).signature

    templates.infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = lowered(signature.args)
        context.add_linking_libs([code.library])
        return context.call_internal(builder, code.fndesc, signature, values)

    return function
