"""A family's kernel, once the family has passed its check at the constants that are given."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache

from l20dsl import cache
from l20dsl.compiler.kernel import CompiledKernel, kernel_for
from l20dsl.compiler.partial import PartialLikelihood
from l20dsl.language import catalogue
from l20dsl.language.declaration import Declaration
from l20dsl.language.givens import Given


def checked_kernel(
    declaration: Declaration, given: Mapping[str, Given] | None = None
) -> CompiledKernel | PartialLikelihood:
    """Return the family's kernel, after its check unless the cache holds a pass."""
    root = declaration.root
    values = tuple((name, x) for name, x in (given or {}).items() if name in root.constant_names)
    _accept(root, () if values and _is_listed(root) else values)
    return kernel_for(declaration)


@lru_cache(maxsize=1024)
def _accept(root: Declaration, values: tuple[tuple[str, Given], ...]) -> None:
    def run_check() -> None:
        if not _is_listed(root):
            from l20dsl.distribution.checking.declared import check

            check(root, dict(values))

    cache.remembered(f"{cache.digest(root.key, values)}.accepted", run_check)


def _is_listed(root: Declaration) -> bool:
    """Whether it is in the catalogue, which the tests check, and which holds at all constants."""
    listed, unlinked = catalogue.find(root.name), root.with_link("canonical")
    return listed is not None and listed.declaration.root.with_link("canonical") == unlinked
