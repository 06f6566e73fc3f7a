"""How the engine's loops are compiled: sums may be reordered, so that they vectorise."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from l20dsl import jit

F = TypeVar("F", bound=Callable[..., Any])

# inf and NaN keep their meaning.
_REORDERED = frozenset({"reassoc", "contract", "nsz"})


def compiled(function: F) -> F:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    return cast(F, jit.Compiled(function, _REORDERED))


def subroutine(function: F) -> F:
    """Compile a function into its compiled callers. From Python it runs as written."""
    return cast(F, jit.Subroutine(function, _REORDERED))
