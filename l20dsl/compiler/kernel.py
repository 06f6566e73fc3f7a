"""The compiled likelihood that the engine calls."""

from __future__ import annotations

import threading
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.compiler import start
from l20dsl.compiler.backends import linking
from l20dsl.compiler.functions import derived
from l20dsl.compiler.partial import PartialLikelihood
from l20dsl.compiler.program import Plan
from l20dsl.compiler.removable import interpolating
from l20dsl.dtypes import Floats
from l20dsl.jit import compiled
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.pointers import invoke

_kernels: dict[str, CompiledKernel] = {}
_lock = threading.RLock()


class CompiledKernel:
    """A `Kernel` that compiles each of its plan's programs when it is first needed."""

    coupled = False

    def __init__(self, declaration: Declaration, barrier: bool = False) -> None:
        plan: Plan = derived(declaration, "plan")
        self._declaration, self._plan, self._barrier = declaration, plan, barrier
        self._evaluation = plan.barrier if barrier and plan.barrier else plan.plain
        self._any_length = declaration.shape is Shape.ANY_LENGTH
        self._terms = (plan.terms[0] + barrier, plan.terms[1])
        self.rank = self._evaluation.rank
        self.fisher = declaration.exponential
        self.observed = plan.observed
        self.convex = plan.convex
        self.quadratic = plan.quadratic
        self.dispersion = plan.dispersion

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledKernel, (self._declaration, self._barrier)

    @cached_property
    def address(self) -> int:
        """The address of `evaluate` in this process."""
        return self._evaluate.address

    @property
    def source(self) -> str:
        """The Python text that numba compiles."""
        programs = self._plan.prepare_shared, self._evaluation.evaluate
        return "\n\n".join(map(linking.full_source, programs))

    def prepare_address(self, by_row: bool) -> int:
        """Return the address of `prepare` for constants that differ by row, or are shared."""
        return self._prepare_by_row if by_row else self._prepare_shared

    def prepare(self, y: Floats, constants: Floats) -> tuple[Floats, Floats]:
        """Return `terms` (q, t, n) and `base` (q, n). A barrier's weight is left at 0."""
        q, columns, n = y.shape
        address = self.prepare_address(by_row=constants.shape[2] > 1)
        terms, base = np.empty((q, self._height(columns), n)), np.empty((q, n))
        y, constants = np.ascontiguousarray(y, float), np.ascontiguousarray(constants, float)
        _each_response(address, y, constants, terms, base)
        if self._barrier:
            terms[:, -1] = 0.0
        return terms, base

    def evaluate(self, eta: ArrayLike, terms: ArrayLike) -> tuple[Floats, Floats, Floats]:
        """Return the loss (n,), gradient (m, n) and curvature (1 + 2·rank, m, n)."""
        eta, terms = np.ascontiguousarray(eta, float), np.ascontiguousarray(terms, float)
        m, n = eta.shape
        if m != self._components(m) or terms.shape != (self._height(m), n):
            raise ValueError(f"eta {eta.shape} and terms {terms.shape} do not fit this kernel")
        outputs = np.empty(n), np.empty((m, n)), np.empty((1 + 2 * self.rank, m, n))
        self._evaluate.run(n, m, eta, terms, *outputs)
        return outputs

    def start(self, y: Floats, constants: Floats, weights: Floats) -> Floats:
        """Return for each response an η, (q, m), that is inside the domain for every row."""
        plan, m = self._plan, self._components(y.shape[1])
        guess = start.guessed(plan.guess, y, constants, weights) if plan.guess else None
        # Newton's method reaches the optimum from afar only if θ is affine in η.
        plain = self.fisher and (guess is not None or self.observed or start.is_near_zero(y))
        if plain and plan.finite_everywhere:
            if guess is None:
                return np.zeros((len(y), m))
            return guess if plan.quadratic else np.where(np.isfinite(guess), guess, 0.0)
        if guess is not None:
            firsts = list(guess[:, None])
        elif plain:
            firsts = [np.empty((0, m))] * len(y)
        else:
            firsts = [start.landmarks(response[:, weights > 0], m) for response in y]
        responses = zip(self.prepare(y, constants)[0], firsts, strict=True)
        return np.array([start.searched(self._loss, terms, first) for terms, first in responses])

    def null_space(self, m: int) -> Floats:
        """Return orthonormal rows (r, m) along which η never changes the likelihood."""
        return _orthonormal(tuple(map(tuple, self._plan.null_directions)), m)

    def with_barrier(self) -> CompiledKernel | None:
        """Return this kernel plus a logarithmic barrier, or None if nothing limits η."""
        return self._barred

    @cached_property
    def _barred(self) -> CompiledKernel | None:
        return CompiledKernel(self._declaration, barrier=True) if self._plan.barrier else None

    @cached_property
    def _evaluate(self) -> linking.CFunction:
        fast, checked = linking.link(self._evaluation.evaluate), self._evaluation.checked
        return fast if checked is None else interpolating(fast, checked, self.rank, self._terms)

    @cached_property
    def _prepare_shared(self) -> int:
        return linking.link(self._plan.prepare_shared).address

    @cached_property
    def _prepare_by_row(self) -> int:
        return linking.link(self._plan.prepare_by_row).address

    def _components(self, columns: int) -> int:
        return columns if self._any_length else self._declaration.width

    def _height(self, m: int) -> int:
        return self._terms[0] + self._terms[1] * m

    def _loss(self, eta: Floats, terms: Floats) -> Floats:
        return self.evaluate(eta, terms)[0]


@lru_cache
def _orthonormal(directions: tuple[tuple[float, ...], ...], m: int) -> Floats:
    if not directions:
        return np.empty((0, m))
    columns = np.broadcast_to(directions, (len(directions), m)).T
    return np.ascontiguousarray(np.linalg.qr(columns)[0].T)


@compiled
def _each_response(address: int, y: Floats, constants: Floats, terms: Floats, base: Floats) -> None:
    q, columns, n = y.shape
    for j in range(q):
        arrays = y[j].ctypes, constants[j].ctypes, terms[j].ctypes, base[j].ctypes
        invoke(address, n, columns, arrays)


def kernel_for(declaration: Declaration) -> CompiledKernel | PartialLikelihood:
    """Return a family's fitting kernel, unchecked."""
    if declaration.partial:
        return PartialLikelihood()
    key = declaration.key
    with _lock:
        if key not in _kernels:
            _kernels[key] = CompiledKernel(declaration)
    if declaration.correlated and _kernels[key].dispersion is None:
        raise declaration.not_gaussian()
    return _kernels[key]
