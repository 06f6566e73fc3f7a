"""How the engine's loops are compiled.

Compiled code never allocates: callers pass every buffer in. That lets numba leave out reference
counting, which shortens both the loops and their compilation.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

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
    return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)


def subroutine(function: F) -> F:
    """Compile a function into its compiled callers. From Python it runs as written."""
    return register_jitable(**_OPTIONS)(function)
