"""The family compiler. Nothing is derived or compiled twice, or before it is needed."""

from __future__ import annotations

import threading
from typing import Literal

from l20dsl.compiler.functions import Cumulant, FamilyFunction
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


def cumulant_for(declaration: Declaration) -> Cumulant:
    """Return φ, its gradient and Hessian, and θ(η), as functions of arrays."""
    return Cumulant(declaration)


def function_for(declaration: Declaration, which: Literal["T", "log_h", "mean"]) -> FamilyFunction:
    """Return T (m, n) or log h (n,) as a function of y, or the declared mean as one of θ."""
    return FamilyFunction(declaration, which)
