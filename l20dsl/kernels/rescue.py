"""Mend the rows that a kernel marks as cancelled, which lie beside a removable singularity.

The function is smooth there, so its values are interpolated from either side, by the same compiled
code. mpmath takes the few rows for which that fails.
"""

from __future__ import annotations

import ctypes

import numpy as np

from l20dsl.kernels import linking
from l20dsl.kernels.checked import evaluate_checked
from l20dsl.kernels.interface import Floats
from l20dsl.kernels.program import Program

_NODES = np.array([-4.0, -3, -2, -1, 1, 2, 3, 4])
# The weights that give the value at 0 from the polynomials through all 8 nodes and the inner 6.
_FINE = np.array([-1, 8, -28, 56, 56, -28, 8, -1]) / 70
_COARSE = np.array([0, 1, -6, 15, 15, -6, 1, 0]) / 20
_SPACINGS = (1 / 8, 1 / 32, 1 / 2, 1 / 256, 4.0, 1 / 4096)
_AGREEMENT = 1e-7
# Only a wild trial step goes further, and it is cheaper to refuse that than to get it right.
_FARTHEST_ETA = 1024.0


class Rescued:
    """A C function like the one it wraps, but with no row left marked by a NaN loss."""

    def __init__(self, fast: linking.Function, checked: Program, rank: int, terms: tuple[int, int]):
        self._fast, self._checked, self._rank, self._terms = fast, checked, rank, terms
        callback = linking.prototype(5)(self._evaluate)
        address = ctypes.cast(callback, ctypes.c_void_p).value or 0
        self.function = linking.Function(callback, address, 5)

    def _evaluate(self, n: int, m: int, *addresses: int) -> None:
        heights = (m, self._terms[0] + self._terms[1] * m, 1, m, (1 + 2 * self._rank) * m)
        eta, terms, *outputs = (
            np.frombuffer((ctypes.c_double * (rows * n)).from_address(address)).reshape(rows, n)
            for rows, address in zip(heights, addresses, strict=True)
        )
        self._fast.run(n, m, eta, terms, *outputs)
        marked = np.isnan(outputs[0][0])
        outputs[0][0, marked] = np.inf
        rows = np.flatnonzero(marked & (np.abs(eta) <= _FARTHEST_ETA).all(axis=0))
        if len(rows):
            with np.errstate(all="ignore"):
                mended = self._mended(eta[:, rows], terms[:, rows])
            mended[0, ~np.isfinite(mended).all(axis=0)] = np.inf
            for output, values in zip(outputs, np.split(mended, [1, 1 + m]), strict=True):
                output[:, rows] = values

    def _mended(self, eta: Floats, terms: Floats) -> Floats:
        """Return the loss, gradient and curvature, stacked."""
        m, n = eta.shape
        result, pending = np.empty((1 + (2 + 2 * self._rank) * m, n)), np.arange(n)
        # Unequal steps leave a singular set such as η₁ = η₂.
        direction = np.sqrt(np.arange(1.0, m + 1)) * (-1.0) ** np.arange(m)
        for spacing in _SPACINGS:
            points = eta[:, pending, None] + spacing * direction[:, None, None] * _NODES
            repeated = np.repeat(terms[:, pending], len(_NODES), axis=1)
            values = np.empty((len(result), repeated.shape[1]))
            outputs = np.split(values, [1, 1 + m])
            self._fast.run(values.shape[1], m, np.ascontiguousarray(points), repeated, *outputs)
            values = values.reshape(len(result), -1, len(_NODES))
            result[:, pending] = fine = values @ _FINE
            close = np.abs(fine - values @ _COARSE) <= _AGREEMENT * np.abs(values).max(axis=2)
            pending = pending[~close.all(axis=0)]
            if not len(pending):
                return result
        inputs = {"eta": eta[:, pending], "terms": terms[:, pending]}
        result[:, pending] = evaluate_checked(self._checked, inputs)
        return result
