"""E[y], by the cheapest route that the declaration allows."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from l20dsl.compiler.registry import cumulant_for, function_for
from l20dsl.distribution.density import Density, components, evaluator, in_domain
from l20dsl.distribution.parameters import density_at, refuse_outside
from l20dsl.dtypes import Floats
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape
from l20dsl.language.parser import tree


def mean(declaration: Declaration, eta: Floats, constants: Floats) -> Floats:
    """Return E[y], (columns, n): class probabilities for classes, and a direction on the circle.

    It is the declared formula, or ∇φ where T holds y, or a ratio of normalisers where T holds
    log y, or else a sum or integral over the support.
    """
    density = density_at(declaration, eta, constants)
    if not eta.shape[1]:
        return np.empty((len(density.supports), 0))
    if declaration.mean:
        result = function_for(declaration, "mean")(density.theta, density.constants)
    elif (multiples := _multiples_of_y(density)) is not None:
        result = _from_gradient(density, multiples)
    elif (logs := _logarithms_of_y(density)) is not None and len(logs) > 1:
        result = _from_normalisers(density, logs)
    elif declaration.h is not None and density.integrable:
        result = integrated_mean(density)[0]
    else:
        raise DeclarationError(
            f"the mean of {declaration.name} cannot be derived; declare it with mean="
        )
    refuse_outside(declaration, eta, np.logical_or.reduce(np.isnan(result)))
    return result


def integrated_mean(density: Density) -> tuple[Floats, Floats]:
    """Return E[y], (columns, n), by summation or quadrature, and its relative error.

    The mass of y·p(y) can lie far beyond that of p(y). So the rule is fitted to w·p, where
    w = √(1 + ‖y‖²), and E[y] = E_w[y/w] / E_w[1/w].
    """
    angular = np.array([support.kind == "circle" for support in density.supports])
    unbounded = [j for j, support in enumerate(density.supports) if not support.bounded]

    def weight(y: Sequence[Floats]) -> Floats:
        result = np.ones_like(y[0])
        for j in unbounded:
            result = np.hypot(result, y[j])
        return result

    def statistic(y: Sequence[Floats]) -> Floats:
        firsts = [np.sin(x) if turns else x for x, turns in zip(y, angular, strict=True)]
        seconds = [
            np.cos(x) if turns else np.ones_like(x) for x, turns in zip(y, angular, strict=True)
        ]
        return np.stack(firsts + seconds) / weight(y)

    tilted = replace(density, tilt=lambda y: np.log(weight(y))) if unbounded else density
    integral = tilted.integrate(density.effort, statistic)
    firsts, seconds = np.split(integral.means, 2)
    with np.errstate(all="ignore"):
        ratio = np.where(np.isinf(integral.error), np.inf * firsts, firsts / seconds)
    return np.where(angular[:, None], np.arctan2(firsts, seconds), ratio), integral.error


def _multiples_of_y(density: Density) -> list[int] | None:
    """Return for each column of y a component of T that is a constant times it, if all have one."""
    declaration = density.declaration
    if any(support.kind == "circle" for support in declaration.supports):
        return None
    names = declaration.y_names
    return _each_column(
        density, [[_is_multiple(tree(T), y, names) for T in declaration.T] for y in names]
    )


def _logarithms_of_y(density: Density) -> list[int] | None:
    """Return for each column of y the component of T that is its logarithm, if all have one."""
    declaration = density.declaration
    if declaration.h is None:
        return None
    return _each_column(
        density, [[text == f"log({y})" for text in declaration.T] for y in declaration.y_names]
    )


def _each_column(density: Density, matches: list[list[bool]]) -> list[int] | None:
    if not all(map(any, matches)):
        return None
    if density.declaration.shape is Shape.ANY_LENGTH:
        return list(range(len(density.theta)))
    return [row.index(True) for row in matches]


def _is_multiple(node: ast.expr, y: str, variables: Sequence[str]) -> bool:
    def constant(part: ast.expr) -> bool:
        return not any(isinstance(n, ast.Name) and n.id in variables for n in ast.walk(part))

    match node:
        case ast.UnaryOp(operand=operand):
            return _is_multiple(operand, y, variables)
        case ast.BinOp(left=left, op=ast.Mult() | ast.Div(), right=right) if constant(right):
            return _is_multiple(left, y, variables)
        case ast.BinOp(left=left, op=ast.Mult(), right=right) if constant(left):
            return _is_multiple(right, y, variables)
    return isinstance(node, ast.Name) and node.id == y


def _from_gradient(density: Density, multiples: list[int]) -> Floats:
    """E[c·y] = ∂φ/∂θ, and c is that statistic at y = 1."""
    declaration, constants = density.declaration, density.constants
    ones = np.ones((len(multiples), 1))
    at = evaluator(declaration, declaration.y_names, ones, constants)
    factors = components(declaration, at, declaration.T)[multiples]
    return cumulant_for(declaration).grad(density.theta, constants)[multiples] / factors


def _from_normalisers(density: Density, logs: list[int]) -> Floats:
    """Multiplying the density by y adds one to the θ of log y, so E[y] = exp(φ(θ + e) − φ(θ))."""
    declaration, constants = density.declaration, density.constants
    phi = cumulant_for(declaration).phi
    here = phi(density.theta, constants)
    result = []
    for j in logs:
        theta = density.theta.copy()
        theta[j] += 1
        there = np.where(in_domain(declaration, theta, constants), phi(theta, constants), np.inf)
        with np.errstate(over="ignore", invalid="ignore"):
            result.append(np.exp(there - here))
    return np.stack(result)
