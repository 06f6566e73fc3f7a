"""The public `Family`."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from l20dsl.kernels.interface import Kernel
from l20dsl.language.declaration import declare


class Family:
    """An exponential family, h(y)·exp(θ·T(y) − φ(θ))."""

    def __init__(self, name: str, **parts: Any) -> None:
        self.declaration = declare(name, **parts)
        self.name = name
        self.fixed: dict[str, Any] = {}

    def given(self, **values: Any) -> Family:
        """Return this family with some constants fixed."""
        return self._with(self.declaration, self.fixed | values)

    def with_link(self, link: str) -> Family:
        """Return this family with a named link."""
        return self._with(self.declaration.with_link(link), self.fixed)

    def _with(self, declaration: Any, fixed: Any) -> Family:
        family = object.__new__(Family)
        family.declaration, family.name, family.fixed = declaration, self.name, fixed
        return family

    @cached_property
    def kernel(self) -> Kernel:
        """The compiled likelihood."""
        from l20dsl.kernels.compiler import kernel_for

        return kernel_for(self.declaration, on_first_compile=lambda: None)
