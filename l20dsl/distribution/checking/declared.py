"""The test that a declaration is a distribution: its total is 1, and any φ is convex.

A family is refused only on firm evidence. h and φ are enclosed in intervals, so a naive formula's
rounding cannot count against them, and a wrong total must exceed the error of the rules that find
it. Where the numerics are unsure, the family passes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from l20dsl.compiler.bounds.curvature import Curvature
from l20dsl.compiler.bounds.enclosure import Undefined, enclosure_at
from l20dsl.compiler.bounds.intervals import Interval, arithmetic, lower, upper
from l20dsl.compiler.functions import Cumulant
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.distribution import cubature
from l20dsl.distribution.checking.agreement import check_cdf, check_mean, check_total
from l20dsl.distribution.checking.probes import Trial, interior, settings
from l20dsl.distribution.line import is_line
from l20dsl.distribution.members import show
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.givens import Given

_PROBES = 24
_VALUES_OF_Y = 32
_TOTAL = 5  # of a row of tallies
_CHORDS = (1.0, 2.0**-10)
_ROUNDING = 1e-25


def check(declaration: Declaration, given: Mapping[str, Given] | None = None) -> str | None:
    """Raise a `DeclarationError` that shows the parameters at fault, if the declaration is wrong.

    It is tested at its `given` constants, and at values across the ranges of the others, which a
    fit may estimate. A combinator makes a density of a density, so only the root is tested.
    If it passes, but its total is in doubt, return a sentence that says so.
    """
    root = declaration.root
    if root.partial:
        return None
    root = root.with_link("canonical") if root.link else root
    formulas(root)  # refuses a formula that has no real value
    rng = np.random.default_rng(0)
    tried = settings(root, given or {}, rng)
    any_length, confirmed = root.shape is Shape.ANY_LENGTH, True
    for j in range(max(len(tried), 2 * any_length)):
        constants = tried[j % len(tried)]
        probes = interior(root, 2 + j % 2 if any_length else root.width, constants, _PROBES, rng)
        trial = Trial(root, probes.eta, constants).with_total(_TOTAL)
        if not trial.n:
            conditions = " and ".join(root.domain) or "the formulas are defined"
            raise trial.error(f"domain: no {root.theta_names[0]} was found where {conditions}")
        with np.errstate(all="ignore"):
            if root.exponential:
                _check_statistics(trial, rng)
                (_check_convergence if root.phi is None else _check_convexity)(trial)
            if root.has_density:
                confirmed &= check_total(trial) if root.phi or root.logpdf else True
                check_mean(trial)
                check_cdf(trial)
    return (
        None if confirmed else f"{root.name}: no fault was found, but no total of 1 was confirmed"
    )


def _check_statistics(trial: Trial, rng: np.random.Generator) -> None:
    """h is a nonnegative number on the support, and T is finite wherever h is positive."""
    declaration = trial.declaration
    y = cubature.typical(trial.rows([0]), _VALUES_OF_Y, rng)
    for point in y.T if declaration.h else ():
        try:
            h = enclosure_at(declaration, point.tolist(), _numbers(trial), of="y")(
                formulas(declaration).h
            )
            faulty = upper(h) < 0
        except Undefined as undefined:
            faulty = undefined.certain
        if faulty:
            place = trial.where(point, "y")
            raise trial.error(f"h: {declaration.h} is negative or undefined at {place}")
    T, log_h = trial.statistics(y)
    # Anywhere but at a small whole number, an infinite value is likely to be an overflow.
    exact = np.isin(y, (-1, 0, 1)).all(axis=0)
    if (undefined_at := (np.isnan(T) | (np.isinf(T) & exact)) & (log_h > -np.inf)).any():
        j, column = np.argwhere(undefined_at)[0]
        text, place = declaration.T[j % len(declaration.T)], trial.where(y[:, column], "y")
        raise trial.error(f"T: {text} is undefined at {place}, which is in the support")


def _check_convergence(trial: Trial) -> None:
    """A derived φ is finite somewhere. Where it is not, the kernel bars the way itself."""
    if not is_line(trial.declaration):
        return
    if not np.isfinite(Cumulant(trial.declaration).phi(trial.theta, trial.constants)).any():
        raise trial.error(
            f"h*exp(theta*T) has no finite total at {trial.where(trial.theta[:, 0])} or at any "
            f"other theta tried; {trial.advice()}"
        )


def _check_convexity(trial: Trial) -> None:
    """φ lies below a long and a short chord from each probe towards the next."""
    values = [_phi(trial, point.tolist()) for point in trial.theta.T]
    for a, b, start in zip(trial.theta.T, trial.theta.T[1:], values, strict=False):
        exact = [(arithmetic().mpf(x), z) for x, z in zip(a.tolist(), b.tolist(), strict=True)]
        for length in _CHORDS:
            shares = length / 2, length
            along = a[:, None] + (b - a)[:, None] * shares
            if not all(_in_domain(trial, point.tolist()) for point in along.T):
                continue
            middle, end = (_phi(trial, [x + (z - x) * s for x, z in exact]) for s in shares)
            if (excess := lower(middle - (start + end) / 2)) > _ROUNDING:
                raise trial.error(
                    f"phi is not convex: at {trial.where(along[:, 0])} it is {excess:.3g} above "
                    f"its chord from {show(a)} to {show(along[:, 1])}; correct it, or limit theta "
                    "with domain="
                )


def _numbers(trial: Trial) -> list[float]:
    return trial.constants[: len(trial.declaration.constants), 0].tolist()


def _in_domain(trial: Trial, theta: Sequence[float]) -> bool:
    return bool(Curvature(trial.declaration, _numbers(trial)).in_domain(theta))


def _phi(trial: Trial, theta: Sequence[Any]) -> Interval:
    """Enclose φ at a point, where it must be defined. The whole line means "cannot tell"."""
    at = enclosure_at(trial.declaration, theta, _numbers(trial))
    try:
        return at(formulas(trial.declaration).phi)
    except Undefined as undefined:
        if not undefined.certain:
            return arithmetic().mpf([-np.inf, np.inf])
        point = np.array([upper(arithmetic().mpf(x)) for x in theta])
        raise trial.error(
            f"phi: {undefined.part} is undefined at {trial.where(point)}; "
            + trial.advice(undefined.condition)
        ) from None
