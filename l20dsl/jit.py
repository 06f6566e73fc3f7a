"""Compilation by numba, and every use of its private API.

That API keeps machine code in our own cache (numba's trusts its files, needs a source file, and
misses a change in a callee), leaves out reference counting, and builds a subroutine only once.
Nothing private is touched until a function is first called. If that fails where plain `njit` or
`cfunc` succeeds, the rest of the process uses those: the same results, compiled more slowly.

Compiled code never allocates an array: callers pass every buffer in.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import gc
import pickle
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numba
from numba import extending, types

from l20dsl import cache

_Result = TypeVar("_Result")

# Fusing a·b + c only gains accuracy. The other fast-math flags would undo the stable forms.
_FUSED = frozenset({"contract"})
_PRIVATE_OPTIONS: dict[str, Any] = {"_nrt": False, "no_cfunc_wrapper": True}
# Passes for closures, array expressions and literal loops, which our code does not have.
_IDLE = {"inline_closure_likes", "nopython_rewrites", "literal_unroll", "LiteralPropagation"}

_plain = False
_switching = threading.RLock()


def _options(fastmath: frozenset[str]) -> dict[str, Any]:
    return {"error_model": "numpy", "fastmath": set(fastmath)}


def _with_fallback(work: Callable[[], _Result], failure: Exception | None = None) -> _Result:
    """Return `work()` by the private API, unless that has had a `failure`, or else without it."""
    global _plain
    if failure is None:
        try:
            return work()
        except Exception as error:
            failure = error
    if isinstance(failure.__cause__, KeyboardInterrupt):
        # Python reports a Ctrl-C that arrives while numba boxes a result as a SystemError.
        raise failure.__cause__
    with _switching:
        was_plain, _plain = _plain, True
        try:
            result = work()
        except Exception:
            # The fault is then in the function, and not in numba.
            _plain = was_plain
            raise
    if not was_plain:
        warnings.warn(
            f"l20dsl cannot cache machine code with numba {numba.__version__}, so each process "
            f"compiles it again; results are unaffected ({failure!r:.200})",
            RuntimeWarning,
            stacklevel=2,
        )
    return result


class Compiled:
    """A function that is compiled on its first call, from Python or from other compiled code."""

    def __init__(
        self, function: Callable[..., Any], fastmath: frozenset[str], inline: bool = False
    ) -> None:
        functools.update_wrapper(self, function)
        self.function, self._fastmath, self._inline = function, fastmath, inline

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher()(*arguments)
        except Exception as error:
            return _with_fallback(lambda: self._dispatcher()(*arguments), error)

    def __reduce__(self) -> str:
        return self.function.__qualname__

    def numba_type(self) -> Any:
        """Return the type that compiled callers see."""
        return numba.typeof(self._dispatcher())

    def _dispatcher(self) -> Any:
        return self._public if _plain else self._private

    @functools.cached_property
    def _public(self) -> Any:
        return numba.njit(nogil=True, **_options(self._fastmath))(self.function)

    @functools.cached_property
    def _private(self) -> Any:
        options = _options(self._fastmath) | _PRIVATE_OPTIONS
        options |= {"forceinline": self._inline, "pipeline_class": _pipeline(self.function, True)}
        return _cached(numba.njit(nogil=True, **options)(self.function), self.function)


class Subroutine(Compiled):
    """A function that is compiled into its compiled callers. From Python it runs as written.

    numba would build machine code for it, and build it again at every level of callers above it,
    which triples the time before a first fit. Here only the outermost caller is built.
    """

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)

    def numba_type(self) -> Any:
        return super().numba_type() if _plain else self._unbuilt

    @functools.cached_property
    def _unbuilt(self) -> Any:
        return _linked_only(self.function, _options(self._fastmath) | _PRIVATE_OPTIONS)


extending.typeof_impl.register(Compiled)(lambda function, _: function.numba_type())


def compiled(function: Callable[..., Any]) -> Any:
    """Compile a function in which arithmetic keeps its order. It releases the GIL."""
    return Compiled(function, _FUSED)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a function that LLVM copies into its callers, so that their loops vectorise."""
    return Compiled(function, _FUSED, inline=True)


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Make a function that writes its own LLVM code. numba passes it one extra, first argument."""
    return extending.intrinsic(definition)


def c_function(function: Callable[..., Any], signature: Any) -> Any:
    """Compile a function now, with the C calling convention. The result has an `.address`."""

    def build() -> Any:
        if _plain:
            return numba.cfunc(signature, **_options(_FUSED))(function)
        from numba.core.ccallback import CFunc

        options = _options(_FUSED) | {"_nrt": False}
        code = CFunc(function, (signature.args, signature.return_type), {}, options)
        _cached(code, function).compile()
        return code

    return _with_fallback(build)


@contextlib.contextmanager
def while_compiling(
    started: Callable[[], None], ended: Callable[[], None], *, or_loading: bool = False
) -> Iterator[None]:
    """Report each start and end of a compilation, in any thread. They nest.

    Under a numba that does not announce them, nothing is reported.
    """
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(Exception):
            from numba.core import event

            class Listener(event.Listener):
                def on_start(self, _: Any) -> None:
                    started()

                def on_end(self, _: Any) -> None:
                    ended()

            kind = "numba:compiler_lock" if or_loading else "numba:compile"
            stack.enter_context(event.install_listener(kind, Listener()))
        yield


def _cached(code: Any, function: Callable[..., Any]) -> Any:
    """Keep the machine code of a dispatcher or C function in our cache."""
    from numba.core import caching, serialize
    from numba.core.compiler import CompileResult

    def entry(signature: Any, context: Any) -> str:
        name = function.__module__, function.__qualname__, str(signature)
        source, processor = cache.source_digest(name[0]), context.codegen().magic_tuple()
        return cache.digest(name, source, processor) + ".code"

    class MachineCode(caching.NullCache):
        def load_overload(self, sig: Any, target_context: Any) -> Any:
            stored = cache.awaited(entry(sig, target_context), function.__module__)
            # numba would import all of its compiler first, which only code that allocates needs.
            return stored and CompileResult._rebuild(target_context, *pickle.loads(stored))

        def save_overload(self, sig: Any, cres: Any) -> None:
            cache.write(entry(sig, cres.target_context), serialize.dumps(cres._reduce()))

    code._cache = MachineCode()
    return code


def _pipeline(function: Callable[..., Any], built: bool) -> Any:
    """Return a compiler whose LLVM code is optimised once, and only if it is to be `built`."""
    from llvmlite import binding
    from numba.core import codegen, compiler

    loops = any(step.opname == "FOR_ITER" for step in dis.get_instructions(function))

    class Library(codegen.JITCodeLibrary):
        def add_ir_module(self, ir_module: Any) -> None:
            # Copying a loop into each caller costs much compilation and saves little.
            for code in ir_module.functions:
                if not built and self.name in code.name and not code.is_declaration:
                    code.attributes.add("noinline" if loops else "alwaysinline")
            super().add_ir_module(ir_module)

        def _optimize_functions(self, module: Any) -> None:
            module.data_layout = self._codegen._data_layout
            passes = binding.create_new_module_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_instruction_combine_pass()
            passes.run(module, self._codegen._pass_builder())

        def _optimize_final_module(self) -> None:
            if built:
                # A private function is passed only those parts of a tuple of arrays that it uses.
                for code in self._final_module.functions:
                    if code.linkage == binding.Linkage.linkonce_odr:
                        code.linkage = binding.Linkage.internal
                passes, builder = self._codegen._module_pass_manager()
                passes.run(self._final_module, builder)

        def _finalize_final_module(self) -> None:
            if built:
                super()._finalize_final_module()
            self._finalized = True

    class Compiler(compiler.Compiler):
        def compile_extra(self, function: Any) -> Any:
            self.state.library = Library(self.state.targetctx.codegen(), function.__name__)
            if built:
                self.state.library.enable_object_caching()
            # numba makes millions of objects that outlive a collection, and each scans them all.
            collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile_extra(function)
            finally:
                if collecting:
                    gc.enable()

        def define_pipelines(self) -> Any:
            (pipeline,) = super().define_pipelines()
            pipeline.passes[:] = [step for step in pipeline.passes if step[0].name() not in _IDLE]
            pipeline.finalize()
            return [pipeline]

    return Compiler


def _linked_only(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Return the type of a function whose LLVM code is linked, but not optimised or assembled."""
    from numba.core import compiler
    from numba.core.registry import cpu_target
    from numba.core.typing import templates

    @functools.cache
    def lowered(arguments: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        unwrapped = options | {"nopython": True, "no_cpython_wrapper": True}
        cpu_target.options.parse_as_flags(flags, unwrapped)
        flags.no_compile = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        pipeline = _pipeline(function, False)(*contexts, None, arguments, None, flags, {})
        return pipeline.compile_extra(function)

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[Any, ...], keywords: Any) -> Any:
            return lowered(tuple(map(types.unliteral, arguments))).signature

    @extending.lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = lowered(signature.args)
        context.add_linking_libs([code.library])
        return context.call_internal(builder, code.fndesc, signature, values)

    return types.Function(Typing)
