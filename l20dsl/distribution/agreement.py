"""Tests of a declaration's total, mean and cdf against sums and integrals of its density."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler.functions import Cumulant, FamilyFunction
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.summation import is_mixture
from l20dsl.distribution import cubature
from l20dsl.distribution.derivation import level_and_weight
from l20dsl.distribution.line import is_line
from l20dsl.distribution.means import by_cubature
from l20dsl.distribution.members import show
from l20dsl.distribution.trial import Trial
from l20dsl.dtypes import Bools, Floats

_TOLERANCE = 1e-6
_ROUGH = 1e-3  # the tolerance where only one rule speaks, or for a mean or a cdf
_UNSURE = 0.02  # a rule with a larger error proves nothing
_MODERATE = 1e9
_CAUTION = 10  # on a rule's estimate of its error


def check_total(trial: Trial) -> None:
    """The density sums or integrates to 1."""
    if (probes := _affordable(trial)) is None:
        return
    level, (total, error) = probes.level(), _totals(probes)
    total, slack = level + total, _TOLERANCE + 1e-12 * np.abs(np.nan_to_num(level))
    if is_line(trial.declaration):
        if ((np.abs(total) <= slack + error) & (error < _UNSURE)).all():
            return
        total, wrong = _second_opinion(probes, level, total, slack)
    else:
        weight = level_and_weight(trial.declaration)[1]
        excess = total if is_mixture(weight, formulas(trial.declaration).y) else np.abs(total)
        wrong = (excess > slack + _CAUTION * error) & (error < _UNSURE)
    # Two analytic functions that differ do so nearly everywhere. A lone miss is the integrator's.
    if wrong.sum() >= min(2, len(wrong)) or (wrong & (total == np.inf)).any():
        raise trial.error(_mismatch(probes, np.where(wrong, total, 0.0)))


def _second_opinion(
    probes: Trial, level: Floats, first: Floats, slack: Floats
) -> tuple[Floats, Bools]:
    """Return the log totals by the compiled quadrature, which finds every mode, and the wrong ones.

    Unless the rules agree, an excess must show at moderate y, where a formula keeps its digits.
    """
    ends = probes.limits(probes.supports[0])
    total, moderate = (
        level + np.logaddexp(probes.over("total", *span)[0], _at_atoms(probes))
        for span in (ends, np.clip(ends, -_MODERATE, _MODERATE))
    )
    if not (total > -np.inf).any():
        return np.full(probes.n, -np.inf), np.ones(probes.n, bool)
    agreed = (np.abs(total - first) < slack) & (np.abs(total) > slack)
    alone = (moderate > slack + _ROUGH) | (total < -slack - _ROUGH)
    return total, (agreed | alone) & (total > -np.inf)


def check_mean(trial: Trial) -> None:
    """A declared mean is E[y], where a rule is sure of that."""
    declaration = trial.declaration
    if declaration.mean is None or (probes := _affordable(trial, most_nodes=50_000)) is None:
        return
    declared = FamilyFunction(declaration, "mean")(probes.theta, probes.constants)
    values, errors = zip(*(by_cubature(probes.rows([i])) for i in range(probes.n)), strict=True)
    found, kinds = np.column_stack(values), np.array([[s.kind] for s in probes.supports])
    if kinds[0, 0] in ("sphere", "tallies"):
        found, declared = (x / probes.supports[0].size(x) for x in (found, declared))
    gap = np.abs(np.where(kinds == "circle", 2 * np.sin((declared - found) / 2), declared - found))
    total, error = _totals(probes)
    whole = np.abs(probes.level() + total) + error < _TOLERANCE  # so no mode or atom was left out
    sure = whole & (np.array(errors) < _TOLERANCE) & (np.abs(found) < 1e9)
    wrong = (sure & (gap > _ROUGH * (np.abs(found) + 0.1))).any(axis=0)
    if wrong.sum() >= 2 and not declaration.supports[0].atoms:
        i = wrong.argmax()
        raise trial.error(
            f"mean: at {trial.where(probes.theta[:, i])} it is {show(declared[:, i])}, "
            f"but E[y] is {show(found[:, i])}"
        )


def check_cdf(trial: Trial) -> None:
    """A declared cdf is the running total of the density, at its quartiles."""
    declaration = trial.declaration
    if declaration.cdf is None or declaration.supports[0].atoms:
        return
    probes, discrete = trial.inner(4), declaration.supports[0].discrete
    for row in (probes.rows([i]) for i in range(probes.n)):
        rule = cubature.integrate(row, row.weight)
        if not abs(row.level()[0] + rule.log_total) + rule.error < _ROUGH:
            continue
        reached = rule.shares.cumsum() - (0 if discrete else rule.shares / 2)
        at = np.searchsorted(reached, [0.25, 0.5, 0.75])
        declared = row.rows([0, 0, 0]).probability(-np.inf, rule.y[0, at])
        step = 0 if discrete and (np.diff(rule.y[0]) == 1).all() else rule.shares.max()
        if (wrong := ~(np.abs(declared - reached[at]) < 2 * _ROUGH + step)).any():
            j = wrong.argmax()
            raise trial.error(
                f"cdf: at y = {rule.y[0, at[j]]:.6g}, {trial.where(row.theta[:, 0])} it is "
                f"{declared[j]:.4g}, but P(Y <= y) is {reached[at[j]]:.4g}"
            )


def _affordable(trial: Trial, most_nodes: int = cubature.MAX_NODES) -> Trial | None:
    """Return fewer probes as the rule grows, and none if it is too large."""
    nodes = cubature.count_nodes(trial)
    return (
        trial.inner(8 if nodes < 10_000 else 3 if nodes < 100_000 else 1)
        if nodes <= most_nodes
        else None
    )


def _totals(probes: Trial) -> tuple[Floats, Floats]:
    """Return the log of each probe's total weight by the product rule, and its error."""
    rules = [
        cubature.integrate(row, row.weight) for row in (probes.rows([i]) for i in range(probes.n))
    ]
    totals, errors = np.array([(rule.log_total, rule.error) for rule in rules]).T
    return np.logaddexp(totals, _at_atoms(probes)), errors


def _at_atoms(probes: Trial) -> Floats:
    weights = [probes.weight(np.full((1, probes.n), x)) for x in probes.supports[0].atoms]
    return np.logaddexp.reduce([np.full(probes.n, -np.inf), *weights])


def _mismatch(probes: Trial, totals: Floats) -> str:
    """Describe the probe whose log total is farthest from 0."""
    i, exponential = np.abs(totals).argmax(), probes.declaration.exponential
    place, total = probes.where(probes.theta[:, i]), totals[i]
    if exponential and total == np.inf:
        return (
            f"phi is finite at {place}, but h*exp(theta*T) has no finite total there; correct "
            f"phi, or {probes.advice()}"
        )
    if exponential:
        phi = Cumulant(probes.declaration).phi(probes.theta, probes.constants)[i]
        message = (
            f"phi is not the log-normaliser of h and T: at {place} it is {phi:.7g} but should be "
            f"{phi + total:.7g}, a difference of {-total:.4g}"
        )
    else:
        message = f"exp(logpdf) must have a total of 1, but at {place} it has {np.exp(total):.7g}"
    if len(totals) > 1 and np.ptp(totals) < 1e-4 * abs(total) < 0.05:
        lack = f"h may lack a factor {np.exp(-total):.6g}"
        lack = lack if exponential else f"logpdf may lack a term {-total:.6g}"
        return (
            f"{message}; it is the same at every {'theta' if exponential else 'point'}, so {lack}"
        )
    if exponential:
        return f"{message}; a density that is not h*exp(theta*T - phi) is declared with logpdf="
    return f"{message}; correct it, narrow the parameters' ranges or domain=, or declare a loss="
