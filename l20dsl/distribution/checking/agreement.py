"""Tests of a declaration's total, mean and cdf against sums and integrals of its density."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler.functions import Cumulant, evaluate
from l20dsl.compiler.lowering.quantities import level_and_weight
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.summation import is_mixture
from l20dsl.distribution import cubature
from l20dsl.distribution.checking.probes import Trial
from l20dsl.distribution.line import is_line
from l20dsl.distribution.means import by_cubature
from l20dsl.distribution.members import show
from l20dsl.dtypes import Bools, Floats

_TOLERANCE = 1e-6
_ROUGH = 1e-3  # the tolerance where only one rule speaks, or for a mean or a cdf
_UNSURE = 0.02  # a rule with a larger error proves nothing
_MOST_NODES_FOR_A_MEAN = 50_000
_SKEW = 0.83
_MODERATE = 1e9
_CAUTION = 10  # on a rule's estimate of its error


def check_total(trial: Trial) -> bool:
    """The density sums or integrates to 1. Return whether a rule confirms that at some probe."""
    nodes = cubature.count_nodes(trial)
    probes = trial.inner(8 if nodes < 10_000 else 3 if nodes < 100_000 else 1)
    level, (total, error) = probes.level(), _totals(probes)
    total, slack = level + total, _TOLERANCE + 1e-12 * np.abs(np.nan_to_num(level))
    if ((np.abs(total) <= slack + error) & (error < _UNSURE)).all():
        return True
    if is_line(trial.declaration):
        total, wrong = _second_opinion(probes, level, total, slack)
    else:
        error += np.abs(level + _totals(probes, _SKEW)[0] - total)
        # Draws, or a rule on a mixture, may miss a mode, so only too large a total is sure.
        weight, drawn = level_and_weight(trial.declaration)[1], nodes > cubature.MAX_NODES
        may_miss = drawn or is_mixture(weight, formulas(trial.declaration).y)
        excess = total if may_miss else np.abs(total)
        wrong = (excess > slack + _CAUTION * error) & (error < _UNSURE)
        for row in () if drawn else probes.rows(~(error < _UNSURE) & (total > _UNSURE)).each():
            _check_moderate_total(row)
    # Two analytic functions that differ do so nearly everywhere, so a lone shortfall is the
    # integrator's. It does not invent mass.
    if wrong.sum() >= min(2, len(wrong)) or (wrong & (total > _UNSURE)).any():
        raise trial.error(_mismatch(probes, np.where(wrong, total, 0.0)))
    return bool((np.abs(total) < _UNSURE).any())


def _check_moderate_total(row: Trial) -> None:
    """Where the whole total is in doubt, as it is if it diverges, a part of it is at most 1."""
    rule, skewed = (cubature.integrate_moderate(row, row.weight, skew) for skew in (1.0, _SKEW))
    error = rule.error + abs(rule.log_total - skewed.log_total)
    if row.level()[0] + rule.log_total > _UNSURE + _CAUTION * error:
        raise row.error(
            f"the density must have a total of 1, but at {row.where(row.theta[:, 0])} moderate "
            "values of y alone have more, and it may be infinite; correct it, or narrow the "
            "ranges or domain="
        )


def _second_opinion(
    probes: Trial, level: Floats, first: Floats, slack: Floats
) -> tuple[Floats, Bools]:
    """Return the log totals by the compiled quadrature, which finds every mode, and the wrong ones.

    Unless the rules agree, an excess must show at moderate y, where a formula keeps its digits.
    """
    ends = probes.limits(probes.supports[0])
    total, moderate = (
        level + _with_atoms(probes, probes.over("total", *span)[0])
        for span in (ends, np.clip(ends, -_MODERATE, _MODERATE))
    )
    if not (total > -np.inf).any():
        return np.full(probes.n, -np.inf), np.ones(probes.n, bool)
    agreed = (np.abs(total - first) < slack) & (np.abs(total) > slack)
    alone = (moderate > slack + _ROUGH) | (total < -slack - _ROUGH)
    return total, (agreed | alone) & (total > -np.inf)


def check_mean(trial: Trial) -> None:
    """A declared mean is E[y], where a rule is sure of that."""
    declaration, support = trial.declaration, trial.supports[0]
    if declaration.mean is None or cubature.count_nodes(trial) > _MOST_NODES_FOR_A_MEAN:
        return
    probes, faults = trial.inner(4), []
    angular = np.array([s.kind == "circle" for s in probes.supports])
    for row in probes.each():
        declared = evaluate(declaration, "mean", theta=row.theta, constants=row.constants)[:, 0]
        found, rule = by_cubature(row)
        held = np.exp(row.level()[0] + np.hstack([rule.log_total, *_at_atoms(row)]))
        if support.atoms:
            found = found * held[0] + np.dot(support.atoms, held[1:])
        elif support.kind in ("sphere", "tallies"):
            found, declared = found / support.size(found), declared / support.size(declared)
        gap = np.abs(np.where(angular, 2 * np.sin((declared - found) / 2), declared - found))
        allowed = _ROUGH * (np.abs(found) + 0.1) + _TOLERANCE * (np.abs(rule.y) @ rule.shares)
        if abs(held.sum() - 1) + rule.error < _TOLERANCE and (gap > allowed).any():
            place = row.where(row.theta[:, 0])
            faults.append(f"mean: at {place} it is {show(declared)}, but E[y] is {show(found)}")
    if len(faults) >= 2:
        raise trial.error(faults[0])


def check_cdf(trial: Trial) -> None:
    """A declared cdf is the running total of the density, at its quartiles."""
    declaration = trial.declaration
    if declaration.cdf is None or declaration.supports[0].atoms:
        return
    discrete = declaration.supports[0].discrete
    for row in trial.inner(3).each():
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


def _totals(probes: Trial, skew: float = 1.0) -> tuple[Floats, Floats]:
    """Return the log of each probe's total weight by the product rule, and its error."""
    rules = (cubature.integrate(row, row.weight, skew) for row in probes.each())
    totals, errors = np.array([(rule.log_total, rule.error) for rule in rules]).T
    return _with_atoms(probes, totals), errors


def _at_atoms(probes: Trial) -> list[Floats]:
    return [probes.weight(np.full((1, probes.n), x)) for x in probes.supports[0].atoms]


def _with_atoms(probes: Trial, log_total: Floats) -> Floats:
    return np.logaddexp.reduce([log_total, *_at_atoms(probes)])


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
