"""The family compiler. Nothing is derived or compiled twice, or before it is needed."""

from __future__ import annotations

import threading

from l20dsl.compiler.kernel import CompiledKernel, planned
from l20dsl.compiler.partial import PartialLikelihood
from l20dsl.language.declaration import Declaration

_kernels: dict[str, CompiledKernel] = {}
_lock = threading.RLock()


def kernel_for(declaration: Declaration) -> CompiledKernel | PartialLikelihood:
    """Return a family's fitting kernel, unchecked."""
    if declaration.partial:
        return PartialLikelihood()
    key = declaration.key
    with _lock:
        if key not in _kernels:
            _kernels[key] = CompiledKernel(declaration, planned(declaration))
    if declaration.correlated and _kernels[key].dispersion is None:
        raise declaration.not_gaussian()
    return _kernels[key]
