"""Moved to `l20dsl.jit` and `l20dsl.compiler.pointers`."""

from l20dsl.compiler.pointers import external as subroutine  # noqa: F401
from l20dsl.compiler.pointers import loaded  # noqa: F401
from l20dsl.jit import c_function, compiled, inlined, intrinsic  # noqa: F401
