"""The fit on given columns that is nearest to a true model, in the Bhattacharyya distance J."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler.functions import Cumulant
from l20dsl.dtypes import Floats
from l20dsl.theory.divergences import bhattacharyya

_ITERATIONS = 200
_HALVINGS = 40
_NUDGE = 1e-6


class Projection:
    """Minimises Σᵢ J(θ(ηᵢ), θ⁰ᵢ) over η = A·B, for one response and many sets of columns at once.

    The true `eta` is (m, n), and the constants are (c, 1).
    """

    def __init__(self, cumulant: Cumulant, eta: Floats, constants: Floats) -> None:
        self._cumulant, self._eta, self._constants = cumulant, eta, constants
        self._theta = cumulant.theta(eta, constants)

    def distances(self, A: Floats, intercept: bool) -> Floats:
        """Return the least mean J for each of the sets of columns A, (S, s, n).

        Gauss–Newton starts from the least-squares fit to η or, if that leaves the domain and A's
        first column is the intercept, from η's mean.
        """
        coef = self._eta @ np.linalg.pinv(A)
        value = self._mean_distance(coef @ A)
        if intercept and (lost := value == np.inf).any():
            coef[lost] = 0
            coef[lost, :, 0] = self._eta.mean(axis=1)
            value[lost] = self._mean_distance(coef[lost] @ A[lost])
        moving = np.flatnonzero((value < np.inf) & (A.shape[1] > 0))
        for _ in range(_ITERATIONS):
            if not len(moving):
                break
            step, decrement = self._step(coef[moving], A[moving])
            worthwhile = decrement > 1e-10 * value[moving] + 1e-20
            trying, step, moved = moving[worthwhile], step[worthwhile], [moving[:0]]
            for _ in range(_HALVINGS):
                if not len(trying):
                    break
                new = self._mean_distance((coef[trying] + step) @ A[trying])
                fell = new < value[trying]
                coef[trying[fell]] += step[fell]
                value[trying[fell]] = new[fell]
                moved.append(trying[fell])
                trying, step = trying[~fell], step[~fell] / 2
            moving = np.concatenate(moved)
        return value

    def _mean_distance(self, eta: Floats) -> Floats:
        truth, constants = np.tile(self._theta, len(eta)), self._constants
        theta = self._cumulant.theta(np.hstack(list(eta)), constants)
        outside = ~np.isfinite(self._cumulant.phi(theta, constants))
        theta[:, outside] = truth[:, outside]
        each = np.where(outside, np.inf, bhattacharyya(self._cumulant, theta, truth, constants))
        return each.reshape(len(eta), -1).mean(axis=1)

    def _step(self, coef: Floats, A: Floats) -> tuple[Floats, Floats]:
        """Return the steps, (S, m, s), and their decrements.

        In θ, J has gradient [∇φ(θ) − ∇φ(c)]/2 at the midpoint c, and Hessian about ∇²φ(c)/4.
        """
        (count, m, s), n, cumulant = coef.shape, A.shape[2], self._cumulant
        eta, constants = np.hstack(list(coef @ A)), self._constants
        theta = cumulant.theta(eta, constants)
        middle = (theta + np.tile(self._theta, count)) / 2
        gradient = (cumulant.grad(theta, constants) - cumulant.grad(middle, constants)) / 2
        curvature = cumulant.hessian(middle, constants) / 4
        if not cumulant.declaration.canonical:
            nudges = _NUDGE * np.eye(m)[:, :, None]
            up, down = (
                np.array([cumulant.theta(eta + sign * nudge, constants) for nudge in nudges])
                for sign in (1, -1)
            )
            jacobian = (up - down) / (2 * _NUDGE)
            gradient = np.einsum("abn,bn->an", jacobian, gradient)
            curvature = np.einsum("abn,bcn,dcn->adn", jacobian, curvature, jacobian)
        slope = np.einsum("aSn,Sjn->Saj", gradient.reshape(m, count, n), A).reshape(count, -1)
        blocks = (curvature.reshape(m, m, count, 1, n) * A) @ A.transpose(0, 2, 1)
        hessian = np.nan_to_num(blocks.transpose(2, 0, 3, 1, 4).reshape(count, m * s, m * s))
        step = -np.einsum("Sij,Sj->Si", np.linalg.pinv(hessian, 1e-12, hermitian=True), slope)
        return step.reshape(coef.shape), -(step * slope).sum(axis=1) / n
