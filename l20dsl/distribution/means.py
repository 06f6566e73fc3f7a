"""E[y], by the cheapest route that the declaration allows."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler.functions import Cumulant, derived, evaluate
from l20dsl.compiler.program import Slot
from l20dsl.distribution import cubature
from l20dsl.distribution.line import atoms, cells, is_line
from l20dsl.distribution.members import Member, require_inside
from l20dsl.dtypes import Floats
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape

_FARTHEST_CENTRE = 1e100
_DOUBT = 0.01  # a product rule with a larger error gives no mean


def mean(declaration: Declaration, eta: Floats, constants: Floats) -> Floats:
    """Return E[y], (columns, n): shares for classes and tallies, and a direction for angles.

    It is the declared formula, or an exponential family's shortcut, or else a sum or integral.
    A mean that does not exist is ±inf if one tail is too heavy, and NaN if both are.
    """
    member = require_inside(declaration, eta, constants)
    if not member.n:
        return np.empty((len(member.supports), 0))
    with np.errstate(all="ignore"):
        result = _in_closed_form(member.root) if member.is_root else None
        if result is None:
            result = _numerically(member)
        if member.supports[0].kind == "sphere":
            result[0, ~result.any(axis=0)] = 1  # any direction will do where there is none
            result /= np.linalg.norm(result, axis=0)
    return result


def prediction(declaration: Declaration, eta: Floats, constants: Floats) -> Floats:
    """Return the mean, or the centre where both tails are too heavy for there to be one."""
    result = mean(declaration, eta, constants)
    if is_line(declaration) and (undefined := np.isnan(result[0])).any():
        member = Member(declaration, eta, constants).rows(undefined)
        result[:, undefined] = member.root.centre() if member.is_root else np.nan
    return result


def unused_by_mean(declaration: Declaration) -> set[str]:
    """Return the constants that a declared mean, its link and the support are all free of."""
    if not declaration.mean:
        return set()
    programs = (derived(declaration, which) for which in ("mean", "theta"))
    slots = (step.detail for program in programs for step in program.steps)
    used = {slot.label for slot in slots if isinstance(slot, Slot)}
    return set(declaration.constant_names).difference(
        used, *(s.constants for s in declaration.supports)
    )


def by_cubature(row: Member) -> tuple[Floats, cubature.Cubature]:
    """Return the mean of a root's one row, (columns,), and the rule for its weight.

    The mass of y·p(y) can lie far beyond that of p(y). So the rule is fitted to w·p, where
    w = √(1 + ‖y‖²), and E[y] = E_w[y/w] / E_w[1/w].
    """
    rule = cubature.integrate(
        row, lambda y: row.weight(y) + np.log(np.hypot.reduce(y, initial=1.0))
    )
    shares = rule.shares / np.hypot.reduce(rule.y, initial=1.0)
    result = rule.y @ shares / shares.sum()
    for j, support in enumerate(row.supports):
        if support.kind == "circle":
            result[j] = np.arctan2(np.sin(rule.y[j]) @ shares, np.cos(rule.y[j]) @ shares)
    total = rule.log_total + np.log(shares.sum())
    return result, rule._replace(shares=shares / shares.sum(), log_total=total)


def _in_closed_form(root: Member) -> Floats | None:
    """Return the mean by its formula, or by a ratio of normalisers, or else None."""
    declaration, phi = root.declaration, Cumulant(root.declaration).phi
    logs = [f"log({y})" for y in declaration.y_names]
    if derived(declaration, "mean"):
        result = evaluate(declaration, "mean", theta=root.theta, constants=root.constants)
    elif declaration.h and len(root.supports) > 1 and set(logs) <= set(declaration.T):
        # Multiplying the density by y adds 1 to the θ of log y, so E[y] = exp(φ(θ + e) − φ(θ)).
        steps = np.eye(len(root.theta))[:, :, None]
        if declaration.shape is not Shape.ANY_LENGTH:
            steps = steps[[declaration.T.index(log) for log in logs]]
        there = np.array([phi(root.theta + step, root.constants) for step in steps])
        result = np.exp(there - phi(root.theta, root.constants))
    else:
        return None
    if declaration.exponential and (lost := np.isnan(result).any(axis=0)).any():
        root.refuse(
            lost & ~np.isfinite(phi(root.theta, root.constants)), ", or rounds onto its edge"
        )
    return result


def _numerically(member: Member) -> Floats:
    declaration, root = member.declaration, member.root.with_total(1)  # so a mean is the shares
    if (
        declaration.root.loss
        and is_line(declaration)
        and not np.isnan(centre := root.centre()).any()
    ):
        return centre
    if declaration.has_density and is_line(declaration):
        return _on_line(member)[None]
    if not declaration.has_density or cubature.count_nodes(root) > cubature.MAX_NODES:
        raise DeclarationError(
            f"the mean of {declaration.name} cannot be derived; declare it with mean="
        )
    if listed := cubature.listed(root):
        y, batches = listed
        return np.hstack([y @ shares.T for shares in batches])
    rules = map(by_cubature, root.each())
    return np.column_stack([np.where(rule.error < _DOUBT, x, np.nan) for x, rule in rules])


def _on_line(member: Member) -> Floats:
    """Add up the cells. In each, a rough centre c is corrected by E[(y − c)₊] − E[(c − y)₊].

    Those two are integrals of their own, which reach as far as a heavy tail takes them.
    """
    result = np.zeros(member.n)
    for lo, hi, mass in zip(*cells(member, atoms(member)), strict=True):
        value, rows = lo.copy(), np.flatnonzero((lo < hi) & (mass > 0))
        if len(rows):
            root, lo, hi = member.root.rows(rows), lo[rows], hi[rows]
            total, centre, *sine = root.over("total", lo, hi)
            if sine:
                return np.arctan2(sine[0], centre)
            centre = np.clip(np.nan_to_num(centre), -_FARTHEST_CENTRE, _FARTHEST_CENTRE)
            centre = np.clip(np.floor(centre) if root.supports[0].discrete else centre, lo, hi)
            up, down = (
                root.over("deviation", *ends, centre)[0] for ends in ((centre, hi), (lo, centre))
            )
            value[rows] = centre + (np.exp(up - total) - np.exp(down - total))
        result += np.where(mass == 0, 0.0, mass * value)
    return result
