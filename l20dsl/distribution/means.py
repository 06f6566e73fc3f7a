"""E[y], by the cheapest route that the declaration allows."""

from __future__ import annotations

import ast
from collections.abc import Sequence

import numpy as np

from l20dsl.compiler.functions import Cumulant, FamilyFunction
from l20dsl.distribution import cubature
from l20dsl.distribution.line import atoms, cells, is_line
from l20dsl.distribution.members import Member, require_inside
from l20dsl.dtypes import Floats
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.parser import tree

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
    declaration = root.declaration
    if declaration.mean:
        result = FamilyFunction(declaration, "mean")(root.theta, root.constants)
    elif not declaration.exponential or root.supports[0].kind == "tallies":
        return None
    elif (multiples := _multiples_of_y(root)) is not None:
        result = _from_gradient(root, multiples)
    elif (logs := _logarithms_of_y(root)) is not None:
        result = _from_normalisers(root, logs)
    else:
        return None
    if declaration.exponential:
        root.refuse(np.logical_or.reduce(np.isnan(result)), ", or rounds onto its edge")
    return result


def _numerically(member: Member) -> Floats:
    declaration, root = member.declaration, member.root.with_total(1)  # so a mean is the shares
    if declaration.root.loss and is_line(declaration) and (centre := root.centre()) is not None:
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


def _multiples_of_y(member: Member) -> list[int] | None:
    """Return for each column of y a component of T that is a constant times it, if all have one."""
    declaration = member.declaration
    if any(support.kind == "circle" for support in declaration.supports):
        return None
    names = declaration.y_names
    return _each_column(
        member, [[is_multiple(tree(T), y, names) for T in declaration.T] for y in names]
    )


def _logarithms_of_y(member: Member) -> list[int] | None:
    """Return for each column of y the component of T that is its logarithm, if all have one."""
    declaration = member.declaration
    if not declaration.has_density or len(member.supports) == 1:
        return None
    return _each_column(
        member, [[text == f"log({y})" for text in declaration.T] for y in declaration.y_names]
    )


def _each_column(member: Member, matches: list[list[bool]]) -> list[int] | None:
    if not all(map(any, matches)):
        return None
    if member.declaration.shape is Shape.ANY_LENGTH:
        return list(range(len(member.eta)))
    return [row.index(True) for row in matches]


def is_multiple(node: ast.expr, y: str, variables: Sequence[str]) -> bool:
    """Whether a formula is y times a factor that is free of the variables."""

    def constant(part: ast.expr) -> bool:
        return not any(isinstance(n, ast.Name) and n.id in variables for n in ast.walk(part))

    match node:
        case ast.UnaryOp(operand=operand):
            return is_multiple(operand, y, variables)
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right) if constant(right):
            return is_multiple(left, y, variables)
        case ast.BinOp(left=left, op=ast.Mult(), right=right) if constant(left):
            return is_multiple(right, y, variables)
    return isinstance(node, ast.Name) and node.id == y


def _from_gradient(root: Member, multiples: list[int]) -> Floats:
    """E[c·y] = ∂φ/∂θ, and c is that statistic at y = 1."""
    declaration, constants = root.declaration, root.constants
    gradient = Cumulant(declaration).grad(root.theta, constants)[multiples]
    if all(declaration.T[j % len(declaration.T)] in declaration.y_names for j in multiples):
        return gradient
    ones = np.ones((len(multiples), constants.shape[1]))
    return gradient / FamilyFunction(declaration, "T")(ones, constants)[multiples]


def _from_normalisers(root: Member, logs: list[int]) -> Floats:
    """Multiplying the density by y adds one to the θ of log y, so E[y] = exp(φ(θ + e) − φ(θ))."""
    phi, steps = Cumulant(root.declaration).phi, np.eye(len(root.theta))[logs, :, None]
    there = np.array([phi(root.theta + step, root.constants) for step in steps])
    return np.exp(there - phi(root.theta, root.constants))
