"""A family's φ, its derivatives, its link and its declared formulas, as functions of arrays.

Each takes θ, η or y with the n observations last, and the constants as (c, n) or (c, 1).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from l20dsl import cache
from l20dsl.compiler.checked import evaluate_checked
from l20dsl.compiler.program import Program
from l20dsl.dtypes import Floats
from l20dsl.language.combinators import Modelling
from l20dsl.language.declaration import Declaration, Shape

# These are only ever added to other terms of a log-density, so their relative error is moot.
_ADDITIVE = {"absolute": 1e-12, "accept_infinite": True}
_TOLERANCES: dict[str, dict] = {"T": _ADDITIVE, "log_h": _ADDITIVE, "phi": {"outside": np.inf}}


@dataclass(frozen=True)
class FamilyFunction:
    """One function of a family: (rows, n) from (columns, n), or (n,) for "phi" and "log_h"."""

    declaration: Declaration
    which: str

    def __call__(self, x: ArrayLike, constants: ArrayLike) -> Floats:
        """Evaluate at each observation."""
        inputs = {"x": np.asarray(x, np.float64), "constants": np.asarray(constants, np.float64)}
        if not self.declaration.constants:
            del inputs["constants"]
        program = _program(self.declaration, self.which)
        value = evaluate_checked(program, inputs, **_TOLERANCES.get(self.which, {}))
        return value[0] if self.which in ("phi", "log_h") else value


@dataclass(frozen=True)
class Cumulant:
    """φ, its derivatives and θ(η). Outside the domain φ is +inf, and the others are NaN."""

    declaration: Declaration

    def phi(self, theta: ArrayLike, constants: ArrayLike) -> Floats:
        """Return φ(θ), (n,). It is NaN where the formula has no value inside the domain."""
        return FamilyFunction(self.declaration, "phi")(theta, constants)

    def grad(self, theta: ArrayLike, constants: ArrayLike) -> Floats:
        """Return ∇φ(θ), (m, n)."""
        return FamilyFunction(self.declaration, "grad")(theta, constants)

    def hessian(self, theta: ArrayLike, constants: ArrayLike) -> Floats:
        """Return ∇²φ(θ), (m, m, n)."""
        m, n = np.shape(theta)
        entries = FamilyFunction(self.declaration, "hessian")(theta, constants)
        vectors = entries.reshape(len(entries) // m, m, n)
        if self.declaration.shape is not Shape.ANY_LENGTH:
            return vectors
        matrix = np.einsum("ran,rbn->abn", vectors[1::2], vectors[2::2])
        matrix[np.arange(m), np.arange(m)] = vectors[0]
        return matrix

    def theta(self, eta: ArrayLike, constants: ArrayLike) -> Floats:
        """Return θ(η), (m, n)."""
        if self.declaration.canonical:
            return np.array(eta, np.float64)
        return FamilyFunction(self.declaration, "theta")(eta, constants)


def unmodelled(declaration: Declaration, eta: Floats, constants: Floats) -> tuple[Floats, Floats]:
    """Return the η and the constants of the base under a `Modelling` combinator."""
    base, step = declaration.base, declaration.combinator
    assert base is not None
    assert isinstance(step, Modelling)
    place = base.constant_names.index(step.constant)
    value = FamilyFunction(declaration, "modelled")(eta, constants)[0]
    each = np.broadcast_to(constants, (len(constants), len(value)))
    return eta[:-1], np.insert(each, place, value, axis=0)


@lru_cache(maxsize=1024)
def _program(declaration: Declaration, which: str) -> Program:
    def derive() -> Program:
        from l20dsl.compiler.translation import Translator, within_limits

        return within_limits(declaration, lambda: Translator(declaration).function(which))

    unlinked = declaration if which in ("theta", "modelled") else declaration.with_link("canonical")
    if unlinked != declaration:
        return _program(unlinked, which)
    return cache.remembered(f"{declaration.key}.{which}", derive)
