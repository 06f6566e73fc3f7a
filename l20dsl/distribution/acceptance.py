"""A family's kernel, once the family has passed its check at the constants that are given."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from l20dsl import cache
from l20dsl.compiler.kernel import CompiledKernel
from l20dsl.compiler.partial import PartialLikelihood
from l20dsl.compiler.registry import kernel_for
from l20dsl.language import catalogue
from l20dsl.language.declaration import Declaration
from l20dsl.language.givens import Given


def checked_kernel(
    declaration: Declaration, given: Mapping[str, Given] | None = None
) -> CompiledKernel | PartialLikelihood:
    """Return the family's kernel. It is checked unless the cache holds a pass at these constants.

    The catalogue holds at all constants, so giving them to one of its families costs no check.
    """
    root = declaration.root
    values = tuple((name, x) for name, x in (given or {}).items() if name in root.constant_names)
    if values and (listed := catalogue.find(root.name)) is not None:
        same = listed.declaration.root.with_link("canonical") == root.with_link("canonical")
        values = () if same else values
    _accept(root, values)
    return kernel_for(declaration)


@lru_cache(maxsize=1024)
def _accept(root: Declaration, values: tuple[tuple[str, Given], ...]) -> None:
    def run_check() -> None:
        from l20dsl.distribution.check import check

        check(root, dict(values))

    cache.remembered(f"{cache.digest(root.key, values)}.accepted", run_check)
