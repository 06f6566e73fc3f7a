"""Mend the rows that a kernel marks as cancelled, which lie beside a removable singularity.

The function is smooth there, so its values are interpolated from either side, by the same compiled
code. mpmath takes the few rows for which that fails.
"""

from __future__ import annotations

import _thread
import ctypes
import functools
import math
import threading
from typing import Any

import numpy as np

from l20dsl import cache, pointers
from l20dsl.compiler.backends import linking
from l20dsl.compiler.backends.checked import evaluate_checked
from l20dsl.compiler.program import Program
from l20dsl.dtypes import Floats

_NODES = np.r_[-8:0, 1:9]
_SPACINGS = (1 / 4, 1 / 2, 1 / 16, 1.0, 1 / 128, 4.0, 1 / 2048)
_AGREEMENT = 1e-7
# Only a wild trial step goes further, and it is cheaper to refuse that than to get it right.
_FARTHEST_ETA = 1024.0
# Likewise where more than a few rows need mpmath, and some row already has such a loss.
_FEW_ROWS, _WILD_LOSS = 16, 1e6
# What a fit needs of the loss, gradient and curvature. Error bounds are some 100 times the errors.
_RELATIVE, _ABSOLUTE = (1e-8, 1e-6, 1e-4), 1e-8
_INTERRUPT_DELAY = 0.01


def _weights(reach: int) -> Floats:
    """Return the weights that give the value at 0 of the polynomial through ±1, …, ±reach."""
    binomials = [-((-1) ** k) * math.comb(2 * reach, reach + k) for k in np.abs(_NODES).tolist()]
    return np.array(binomials) / math.comb(2 * reach, reach)


_FINE, _COARSE = _weights(8), _weights(7)


@functools.cache
def interpolating(
    fast: linking.CFunction, checked: Program, rank: int, terms: tuple[int, int]
) -> linking.CFunction:
    """Return a C function like `fast`, but with no row left marked by a NaN loss.

    It enters Python only when a row is marked.
    """
    key, mender = cache.digest(checked, rank, terms), _Interpolator(fast, checked, rank, terms)
    first = pointers.exported(f"l20dsl_fast_{key}", fast.address)
    second = pointers.exported(f"l20dsl_mend_{key}", mender.address)

    def evaluate(n: int, m: int, eta: Any, terms: Any, loss: Any, slope: Any, bend: Any) -> None:
        arrays, marked = (eta, terms, loss, slope, bend), False
        pointers.invoke(first(), n, m, arrays)
        for i in range(n):
            marked |= loss[i] != loss[i]
        if marked:
            pointers.invoke(second(), n, m, arrays)

    return linking.CFunction(evaluate, key, 5, mender)


class _Interpolator:
    """A C function, written in Python, that overwrites the marked rows of a kernel's outputs."""

    def __init__(
        self, fast: linking.CFunction, checked: Program, rank: int, terms: tuple[int, int]
    ):
        self._fast, self._checked, self._rank, self._terms = fast, checked, rank, terms
        self._callback = linking.prototype(5)(self._interruptibly)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _interruptibly(self, *arguments: int) -> None:
        try:
            self._mend(*arguments)
        except KeyboardInterrupt:
            # No exception can cross the compiled caller, so it is raised again a moment later.
            threading.Timer(_INTERRUPT_DELAY, _thread.interrupt_main).start()

    def _mend(self, n: int, m: int, *addresses: int) -> None:
        heights = (m, self._terms[0] + self._terms[1] * m, 1, m, (1 + 2 * self._rank) * m)
        eta, terms, *outputs = (
            np.asarray((ctypes.c_double * (rows * n)).from_address(address)).reshape(rows, n)
            for rows, address in zip(heights, addresses, strict=True)
        )
        marked = np.isnan(outputs[0][0])
        worst = outputs[0][0, ~marked].max(initial=0.0)
        outputs[0][0, marked] = np.inf
        rows = np.flatnonzero(marked & (np.abs(eta) <= _FARTHEST_ETA).all(axis=0))
        if len(rows):
            with np.errstate(all="ignore"):
                mended = self._mended(eta[:, rows], terms[:, rows], worst)
            mended[0, ~np.isfinite(mended).all(axis=0)] = np.inf
            for output, values in zip(outputs, np.split(mended, [1, 1 + m]), strict=True):
                output[:, rows] = values

    def _mended(self, eta: Floats, terms: Floats, worst: float) -> Floats:
        """Return the loss, gradient and curvature, stacked. `worst` is the other rows' top loss."""
        m, n = eta.shape
        result, pending = np.empty((1 + (2 + 2 * self._rank) * m, n)), np.arange(n)
        # Unequal steps leave a singular set such as η₁ = η₂.
        direction = np.sqrt(np.arange(1.0, m + 1)) * (-1.0) ** np.arange(m)
        for spacing in _SPACINGS:
            points = eta[:, pending, None] + spacing * direction[:, None, None] * _NODES
            repeated = np.repeat(terms[:, pending], len(_NODES), axis=1)
            values = np.empty((len(result), len(pending), len(_NODES)))
            inputs = map(np.ascontiguousarray, (points, repeated))
            self._fast.run(values[0].size, m, *inputs, *np.split(values, [1, 1 + m]))
            result[:, pending] = fine = values @ _FINE
            close = np.abs(fine - values @ _COARSE) <= _AGREEMENT * np.abs(values).max(axis=2)
            pending = pending[~close.all(axis=0)]
            if not len(pending):
                return result
        result[:, pending] = self._recomputed(eta[:, pending], terms[:, pending], worst)
        return result

    def _recomputed(self, eta: Floats, terms: Floats, worst: float) -> Floats:
        """Use mpmath, farthest rows first, until a row's loss shows that the step is wild."""
        m, n = eta.shape
        result = np.full((1 + (2 + 2 * self._rank) * m, n), np.inf)
        relative = np.repeat(_RELATIVE, [1, m, len(result) - 1 - m])[:, None]
        order = np.argsort(-np.abs(eta).max(axis=0))
        for batch in np.split(order, range(1, n, _FEW_ROWS)):
            if n > _FEW_ROWS and worst > _WILD_LOSS:
                break
            inputs = {"eta": eta[:, batch], "terms": terms[:, batch]}
            result[:, batch] = evaluate_checked(
                self._checked, inputs, relative=relative, absolute=_ABSOLUTE
            )
            worst = max(worst, np.nan_to_num(result[0, batch], nan=np.inf).max())
        return result
