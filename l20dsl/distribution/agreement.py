"""Tests of a declaration against sums and integrals of its own h·exp(θ·T)."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler.symbolic.intervals import lower, upper
from l20dsl.distribution.density import Density, Integral, components, evaluator
from l20dsl.distribution.means import integrated_mean
from l20dsl.distribution.parameters import show
from l20dsl.distribution.trial import Trial
from l20dsl.dtypes import Bools, Floats
from l20dsl.language.declaration import Shape

_TOLERANCE = 1e-6

# By the number of nested integrals: how many probes, and how much finer a second look is.
_PROBES = {0: 8, 1: 8, 2: 3}
_REFINEMENT = {1: 32, 2: 4}


def check_convergence(trial: Trial) -> None:
    """A derived φ is finite somewhere. Where it is not, the kernel bars the way itself."""
    density = trial.inner(trial.theta.shape[1])
    if density.nesting != 1:
        return
    integral = density.integrate(density.effort._replace(tolerance=1e-2))
    if not (np.isfinite(integral.error) & np.isfinite(integral.log_mass)).any():
        raise trial.error(
            f"h*exp(theta*T) has no finite total at {trial.where(density.theta[:, 0])} or at any "
            f"other theta tried; {trial.advice()}"
        )


def check_normaliser(trial: Trial) -> None:
    """φ is the logarithm of the sum or integral of h·exp(θ·T)."""
    nesting = trial.inner(1).nesting
    density = trial.inner(_PROBES.get(nesting, 1))
    # An any-length family has by now passed with two components, which is far cheaper.
    if not density.integrable or (trial.declaration.shape is Shape.ANY_LENGTH and nesting > 2):
        return
    enclosures = [trial.phi(point.tolist()) for point in density.theta.T]
    least, most = (np.array([end(x) for x in enclosures]) for end in (lower, upper))
    if not _disagrees(density.integrate(density.effort), least, most, caution=1).any():
        return
    nodes = (density.effort.nodes - 1) * _REFINEMENT.get(nesting, 1) + 1
    integral = density.integrate(
        density.effort._replace(nodes=nodes), lambda y: np.ones_like(y[0])[None]
    )
    wrong = _disagrees(integral, least, most, caution=10)
    if (diverges := wrong & np.isinf(integral.error)).any():
        raise trial.error(
            f"phi is finite at {trial.where(density.theta[:, diverges.argmax()])}, but "
            f"h*exp(theta*T) has no finite total there; correct phi, or {trial.advice()}"
        )
    # Two analytic functions that differ do so nearly everywhere. A lone miss is the integrator's.
    if wrong.sum() >= min(2, len(wrong)):
        raise trial.error(_mismatch(trial, density, most, np.where(wrong, integral.log_mass, most)))


def _disagrees(integral: Integral, least: Floats, most: Floats, caution: float) -> Bools:
    """Say where φ is surely not the log mass. Of a divergent total, only a part is known."""
    diverges = np.isinf(integral.error)
    doubt = np.where(diverges, 1.0, caution * integral.error)
    slack = _TOLERANCE + 1e-9 * np.minimum(np.abs(integral.log_mass), 1e12) + doubt
    above, below = integral.log_mass > most + slack, integral.log_mass < least - slack
    return np.where(diverges, above, (above | below) & (doubt < 0.5))


def _mismatch(trial: Trial, density: Density, declared: Floats, found: Floats) -> str:
    with np.errstate(invalid="ignore"):
        gaps = np.nan_to_num(declared - found, posinf=1e300, neginf=-1e300)
    i = np.abs(gaps).argmax()
    message = (
        f"phi is not the log-normaliser of h and T: at {trial.where(density.theta[:, i])} it is "
        f"{declared[i]:.7g} but should be {found[i]:.7g}, a difference of {gaps[i]:.4g}"
    )
    if len(gaps) > 1 and np.ptp(gaps) < 1e-4 * abs(gaps[i]) < 0.05:
        message += f"; it is the same at every theta, so h may lack a factor {np.exp(gaps[i]):.6g}"
    return message


def check_mean(trial: Trial) -> None:
    """A declared mean is E[y], where one sum or integral can find that."""
    declaration, density = trial.declaration, trial.inner(_PROBES[1])
    if declaration.mean is None or density.nesting > 1:
        return
    at = evaluator(declaration, declaration.theta_names, density.theta, density.constants)
    declared = components(declaration, at, declaration.mean)
    found, error = integrated_mean(density)
    angular = np.array([[support.kind == "circle"] for support in density.supports])
    with np.errstate(invalid="ignore"):
        gap = np.abs(np.where(angular, 2 * np.sin((declared - found) / 2), declared - found))
    sure = (error < _TOLERANCE) & (np.abs(found) < 1e9)
    wrong = (sure & (gap > 1e-3 * (np.abs(found) + 0.1))).any(axis=0)
    if wrong.sum() >= 2:
        i = wrong.argmax()
        raise trial.error(
            f"mean: at {trial.where(density.theta[:, i])} it is {show(declared[:, i])}, "
            f"but E[y] is {show(found[:, i])}"
        )
