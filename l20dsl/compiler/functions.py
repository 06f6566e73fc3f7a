"""The quantities that are derived from a family, as functions of arrays.

θ, η and y have the n observations last, and the constants are (c, n) or (c, 1).
`lowering/quantities.py` defines each quantity.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl import cache
from l20dsl.compiler.backends.checked import evaluate_checked
from l20dsl.compiler.backends.interpreter import interpret
from l20dsl.dtypes import Floats
from l20dsl.language.declaration import Declaration, Shape

# These are only ever added to other terms of a log-density, so their relative error is moot.
_ADDITIVE = {"absolute": 1e-12, "accept_infinite": True}
_TOLERANCES: dict[str, dict] = {
    **dict.fromkeys(("T", "log_h", "level"), _ADDITIVE),
    "phi": {"outside": np.inf},
}
_FREE_OF_THE_LINK = ("phi", "grad", "hessian", "mean", "T", "log_h")


@lru_cache(maxsize=1024)
def derived(declaration: Declaration, which: str, other: Declaration | None = None) -> Any:
    """Return a quantity's `Program`, or the "plan". Only a miss in the cache imports sympy."""
    declaration = declaration.with_link("canonical") if which in _FREE_OF_THE_LINK else declaration

    def derive() -> Any:
        from l20dsl.compiler.lowering import quantities

        return quantities.derive(declaration, which, other)

    return cache.remembered(f"{cache.digest(declaration.key, other and other.key)}.{which}", derive)


def evaluate(
    declaration: Declaration, which: str, other: Declaration | None = None, **arrays: ArrayLike
) -> Floats:
    """Return a quantity, (rows, n). The first of the arrays has all n observations."""
    program = derived(declaration, which, other)
    inputs = {name: np.asarray(array, np.float64) for name, array in arrays.items()}
    if program.name != "checked":
        return interpret(program, inputs)["value"]
    return evaluate_checked(program, inputs, **_TOLERANCES.get(which, {}))


@dataclass(frozen=True)
class Cumulant:
    """φ, its derivatives and θ(η). Outside the domain φ is +inf, and the others are NaN."""

    declaration: Declaration

    def phi(self, theta: ArrayLike, constants: ArrayLike) -> Floats:
        """Return φ(θ), (n,). It is NaN where the formula has no value inside the domain."""
        return evaluate(self.declaration, "phi", theta=theta, constants=constants)[0]

    def grad(self, theta: ArrayLike, constants: ArrayLike) -> Floats:
        """Return ∇φ(θ), (m, n)."""
        return evaluate(self.declaration, "grad", theta=theta, constants=constants)

    def hessian(self, theta: ArrayLike, constants: ArrayLike) -> Floats:
        """Return ∇²φ(θ), (m, m, n)."""
        m, n = np.shape(theta)
        entries = evaluate(self.declaration, "hessian", theta=theta, constants=constants)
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
        return evaluate(self.declaration, "theta", eta=eta, constants=constants)
