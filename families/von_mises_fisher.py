"""Directions in any dimension: p(y) ∝ exp(theta·y), where theta is κ times the mean direction."""

import numpy as np

from l20dsl import Family, sphere

_KAPPA, _ORDER = "sqrt(total(theta**2))", "(total(1)/2 - 1)"


def _draw(theta: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the cosine with the mean direction by Wood's rejection, and the rest uniformly."""
    (n, m), kappa = theta.shape, np.linalg.norm(theta, axis=1)
    b = (m - 1) / (2 * kappa + np.hypot(2 * kappa, m - 1))
    gap, left = np.empty(n), np.arange(n)  # the gap is 1 - cosine
    while len(left):
        z, c = rng.beta((m - 1) / 2, (m - 1) / 2, len(left)), b[left]
        gap[left] = 2 * c * z / (1 - (1 - c) * z)
        tilt = kappa[left] * (2 * c / (1 + c) - gap[left])
        log_ratio = tilt + (m - 1) * np.log((1 + c) / (2 - 2 * (1 - c) * z))
        left = left[log_ratio < -rng.exponential(size=len(left))]
    axis = np.where(kappa[:, None] > 0, theta, 1.0)
    axis /= np.linalg.norm(axis, axis=1, keepdims=True)
    across = rng.normal(size=(n, m))
    across -= (across * axis).sum(axis=1, keepdims=True) * axis
    across *= (np.sqrt(gap * (2 - gap)) / np.linalg.norm(across, axis=1))[:, None]
    return (1 - gap[:, None]) * axis + across


von_mises_fisher = Family(
    "von_mises_fisher",
    support=sphere,
    h="(2*pi)**(-total(1)/2)",
    T="y",
    phi=f"log(besseli({_ORDER}, {_KAPPA})/{_KAPPA}**{_ORDER})",
    sampler=_draw,
)
