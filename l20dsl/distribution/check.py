"""The test that a declaration is a distribution: φ is convex, and it normalises h·exp(θ·T).

A family is refused only on firm evidence. φ is enclosed in intervals, so a naive formula's
rounding cannot count against it, and a disagreement with an integral must survive a finer rule
and exceed that rule's own error. Where the numerics are unsure, the family passes.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.intervals import arithmetic, lower
from l20dsl.distribution.agreement import check_convergence, check_mean, check_normaliser
from l20dsl.distribution.density import components, evaluator, in_domain
from l20dsl.distribution.parameters import show
from l20dsl.distribution.probes import interior_points, ordinary_constants
from l20dsl.distribution.trial import Trial
from l20dsl.language.declaration import Declaration, Shape

_PROBES = 24
_CHORDS = (1.0, 2.0**-10)
_ROUNDING = 1e-25


def check(declaration: Declaration, given: Mapping[str, float] | None = None) -> None:
    """Raise a `DeclarationError` that shows the θ at fault, if the declaration is wrong.

    A quasi-likelihood is tested at its `given` constants. Any other family is tested at values
    across their ranges, since a fit may estimate them.
    """
    formulas(declaration)  # refuses a formula that has no real value
    rng = np.random.default_rng(0)
    widths = [len(declaration.T)] * (2 if declaration.constants else 1)
    for width in [2, 3] if declaration.shape is Shape.ANY_LENGTH else widths:
        constants = ordinary_constants(declaration, rng)
        if declaration.h is None and given:
            for j, name in enumerate(declaration.constant_names):
                constants[j] = given.get(name, constants[j])
        theta = interior_points(declaration, width, constants, _PROBES, rng)
        trial = Trial(declaration, theta, constants)
        if not theta.size:
            conditions = " and ".join(declaration.domain) or "the link is defined"
            raise trial.error(f"domain: no theta was found where {conditions}")
        _check_statistics(trial, rng)
        if declaration.phi is None:
            check_convergence(trial)
            continue
        _check_convexity(trial)
        if declaration.h is not None:
            check_normaliser(trial)
            check_mean(trial)


def _check_statistics(trial: Trial, rng: np.random.Generator) -> None:
    """h is a nonnegative number on the support, and T is finite wherever h is positive."""
    declaration = trial.declaration
    with np.errstate(all="ignore"):
        y = np.stack(np.broadcast_arrays(*trial.inner(1).typical(64, rng)))[:, 0]
    at = evaluator(declaration, declaration.y_names, y, trial.constants)
    log_h = np.broadcast_to(at.log(declaration.h or "1"), y.shape[1])
    if np.isnan(log_h).any():
        place = trial.where(y[:, np.isnan(log_h).argmax()], "y")
        raise trial.error(f"h: {declaration.h} is negative or undefined at {place}")
    T = components(declaration, at, declaration.T)
    # Anywhere but at a small whole number, an infinite value is likely to be an overflow.
    exact = np.isin(y, (-1, 0, 1)).all(axis=0)
    faulty = (np.isnan(T) | (np.isinf(T) & exact)) & (log_h > -np.inf)
    if faulty.any():
        j, column = np.argwhere(faulty)[0]
        text, place = declaration.T[j % len(declaration.T)], trial.where(y[:, column], "y")
        raise trial.error(f"T: {text} is undefined at {place}, which is in the support")


def _check_convexity(trial: Trial) -> None:
    """φ lies below a long and a short chord from each probe towards the next."""
    values = [trial.phi(point.tolist()) for point in trial.theta.T]
    for a, b, start in zip(trial.theta.T, trial.theta.T[1:], values, strict=False):
        exact = [(arithmetic().mpf(x), z) for x, z in zip(a.tolist(), b.tolist(), strict=True)]
        for length in _CHORDS:
            shares = length / 2, length
            along = a[:, None] + (b - a)[:, None] * shares
            if not in_domain(trial.declaration, along, trial.constants).all():
                continue
            middle, end = (trial.phi([x + (z - x) * s for x, z in exact]) for s in shares)
            if (excess := lower(middle - (start + end) / 2)) > _ROUNDING:
                raise trial.error(
                    f"phi is not convex: at {trial.where(along[:, 0])} it is {excess:.3g} above "
                    f"its chord from {show(a)} to {show(along[:, 1])}; correct it, or limit theta "
                    "with domain="
                )
