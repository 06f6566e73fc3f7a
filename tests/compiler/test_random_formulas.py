"""Seeded random formulas, which no rewriting rule was written for, against mpmath."""

import random

import numpy as np
import pytest
from exact_cumulants import assert_cumulant_is_exact, exact

import l20dsl as l20
from l20dsl.compiler.kernel import kernel_for
from l20dsl.language.declaring import declare

# R stands for any real formula and P for a positive one, so every formula is defined everywhere.
GRAMMAR = {
    "R": [
        "(R + R)", "(R - R)", "R*R", "R/P", "log(P)", "log(P)", "log(P)", "tanh(L)", "atan(R)",
        "asinh(R)", "erf(L)", "sinh(L)", "sin(L)", "(exp(L) - 1)", "loggamma(1 + L**2)", "P", "L",
    ],
    "P": [
        "exp(L)", "(1 + P)", "(P + P)", "P*P", "(P/P)", "sqrt(P)", "cosh(L)", "erfc(L/10)",
        "(1 + R**2)", "log(1 + P)", "(1 - 1/(1 + P))", "besseli(0, L)", "(P)**c",
        "((exp(theta) - 1)/theta)", "(sinh(theta)/theta)",
    ],
    "L": ["theta", "(-theta)", "(theta/2)", "(c*theta)", "(theta - 1)", "(theta + c)"],
}  # fmt: skip
LEAVES = {"R": "L", "P": "exp(L)"}
C = 0.75


def random_declaration(seed):
    rng = random.Random(seed)

    def grow(kind, depth):
        text = rng.choice(GRAMMAR[kind]) if depth > 0 or kind == "L" else LEAVES[kind]
        return "".join(f"({grow(mark, depth - 1)})" if mark in GRAMMAR else mark for mark in text)

    phi = f"log({grow('P', 2)}) + {grow('R', 2)} + theta**4/7"
    return declare("random", support=l20.reals, T="y", phi=phi, constants={"c": l20.positive})


@pytest.mark.parametrize("seed", range(30))
def test_cumulant(seed):
    declaration, points = random_declaration(seed), [0, 1e-9, -1e-3, 0.6, -2.3, 11, -40]
    if "gamma" in declaration.phi:
        # mpmath's polygamma takes seconds at the precision that the widest exponentials need.
        assert_cumulant_is_exact(declaration, points, [C], bits=600)
    else:
        assert_cumulant_is_exact(declaration, [*points, 300, -300], [C], bits=4000)


@pytest.mark.parametrize("seed", range(8))
def test_fitting_kernel(seed):
    declaration, y = random_declaration(seed), 0.5
    eta, kernel = np.array([0, 1e-9, -1e-3, 0.6, -2.3, 11]), kernel_for(declaration)
    terms, base = kernel.prepare(np.full((1, 1, len(eta)), y), np.full((1, 1, 1), C))
    loss, gradient, curvature = kernel.evaluate(eta[None], terms[0])
    ours = np.column_stack([loss + base[0] + y * eta, gradient[0] + y, curvature[0, 0]])
    expected = [exact(declaration, [point], [C], bits=1000) for point in eta]
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=1e-9, err_msg=declaration.phi)
