"""φ, its gradient and its Hessian from sympy's own derivatives, evaluated naively in mpmath."""

from functools import cache

import mpmath
import numpy as np
import sympy as sp

from l20dsl.compiler.functions import Cumulant
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.spelling import product, total


def written_out(expression, symbol, components):
    """Replace each total and product by its terms."""

    def terms(summand):
        return [summand.xreplace({symbol: component}) for component in components]

    expression = expression.replace(total, lambda summand: sp.Add(*terms(summand)))
    return expression.replace(product, lambda factor: sp.Mul(*terms(factor)))


@cache
def _function(declaration, m):
    parts = formulas(declaration)
    theta = parts.theta if len(parts.theta) == m else sp.symbols(f"t:{m}", real=True)
    phi = written_out(parts.phi, parts.theta[0], theta)
    grad = [phi.diff(t) for t in theta]
    entries = [phi, *grad, *(g.diff(t) for g in grad for t in theta)]
    return sp.lambdify([*theta, *parts.constants], entries, "mpmath", cse=True, dummify=True)


def exact(declaration, theta, constants=(), bits=3000):
    """Return (φ, gradient, Hessian) flattened, a hair away from any exact 0/0."""
    with mpmath.workprec(bits):
        hair = mpmath.mpf(2) ** -(bits // 12)
        point = [mpmath.mpf(t) + (t == 0) * (a + 1) * hair for a, t in enumerate(theta)]
        values = _function(declaration, len(theta))(*point, *map(mpmath.mpf, constants))
        return np.array([float(mpmath.re(value)) for value in values])


def assert_cumulant_is_exact(declaration, points, constants=(), bits=3000):
    """Compare the compiled functions with mpmath at each θ, to 1e-9 of each value."""
    theta = np.array(points, float).reshape(len(points), -1).T
    column, cumulant = np.array(constants, float).reshape(-1, 1), Cumulant(declaration)
    hessian = cumulant.hessian(theta, column).reshape(-1, len(points))
    ours = np.vstack([cumulant.phi(theta, column), cumulant.grad(theta, column), hessian])
    for point, values in zip(theta.T, ours.T, strict=True):
        np.testing.assert_allclose(
            values,
            exact(declaration, point, constants, bits),
            rtol=1e-9,
            atol=1e-300 if point.all() else 2.0 ** -(bits // 13),
            equal_nan=False,
            err_msg=f"{declaration.phi} at {point}",
        )
