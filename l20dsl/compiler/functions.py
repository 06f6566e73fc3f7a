"""A family's φ, its derivatives, its link and its probabilities, as functions of arrays.

Each takes θ, η or y with the n observations last, and the constants as (c, n) or (c, 1).
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl import cache
from l20dsl.compiler.checked import evaluate_checked
from l20dsl.compiler.program import Program
from l20dsl.dtypes import Floats
from l20dsl.language.combinators import Modelling
from l20dsl.language.declaration import Declaration, Shape

# These are only ever added to other terms of a log-density, so their relative error is moot.
_ADDITIVE: dict[str, Any] = {"absolute": 1e-12, "accept_infinite": True}
_TOLERANCES: dict[str, dict] = {"T": _ADDITIVE, "log_h": _ADDITIVE, "phi": {"outside": np.inf}}
_PROBABILITIES = ("log_density", "log_cdf", "log_survival")
_OF_ETA = ("theta", "modelled", *_PROBABILITIES)


@dataclass(frozen=True)
class FamilyFunction:
    """One function of a family: (rows, n) from (columns, n), or (n,) for "phi" and "log_h"."""

    declaration: Declaration
    which: str

    def __call__(self, x: ArrayLike, constants: ArrayLike) -> Floats:
        """Evaluate at each observation."""
        inputs = _inputs(self.declaration, x=x, constants=constants)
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


def log_density(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return log p(y | η), (n,), for y in the support. At an atom it is the log of the mass."""
    return _probability(declaration, "log_density", y, eta, constants)


def log_cdf(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return log P(Y ≤ y | η), (n,), at any finite y, for a family on a line."""
    return np.minimum(_probability(declaration, "log_cdf", y, eta, constants), 0.0)


def log_survival(declaration: Declaration, y: Floats, eta: Floats, constants: Floats) -> Floats:
    """Return log P(Y > y | η), (n,), at any finite y, for a family on a line."""
    return np.minimum(_probability(declaration, "log_survival", y, eta, constants), 0.0)


def unmodelled(declaration: Declaration, eta: Floats, constants: Floats) -> tuple[Floats, Floats]:
    """Return the η and the constants of the base under a `Modelling` combinator."""
    base, step = declaration.base, declaration.combinator
    assert base is not None
    assert isinstance(step, Modelling)
    place = base.constant_names.index(step.constant)
    value = FamilyFunction(declaration, "modelled")(eta, constants)[0]
    each = np.broadcast_to(constants, (len(constants), len(value)))
    return eta[:-1], np.insert(each, place, value, axis=0)


def _probability(
    declaration: Declaration, which: str, y: Floats, eta: Floats, constants: Floats
) -> Floats:
    inputs = _inputs(declaration, eta=eta, y=np.atleast_2d(y), constants=constants)
    return evaluate_checked(_program(declaration, which), inputs, outside=-np.inf, **_ADDITIVE)[0]


def _inputs(declaration: Declaration, **arrays: ArrayLike) -> dict[str, Floats]:
    if not declaration.constants:
        del arrays["constants"]
    return {name: np.asarray(array, np.float64) for name, array in arrays.items()}


@lru_cache(maxsize=1024)
def _program(declaration: Declaration, which: str) -> Program:
    def derive() -> Program:
        from l20dsl.compiler.translation import Translator, within_limits

        translator = Translator(declaration)
        work = translator.probability if which in _PROBABILITIES else translator.function
        return within_limits(declaration, lambda: work(which))

    unlinked = declaration if which in _OF_ETA else declaration.with_link("canonical")
    if unlinked != declaration:
        return _program(unlinked, which)
    return cache.remembered(f"{declaration.key}.{which}", derive)
