"""Each rewriting rule fires, so that common formulas never need slow interpolation."""

import pytest
import sympy as sp

import l20dsl as l20
from l20dsl.compiler.symbolic import primitives as p
from l20dsl.compiler.symbolic.algebra import multiplied_out, one_fraction
from l20dsl.compiler.symbolic.spelling import spelled, sympy_class
from l20dsl.compiler.symbolic.stable import stable

x, z = sp.symbols("theta1 theta2", real=True)
r = sp.Symbol("r", positive=True)
exp, log = sp.exp, sp.log
gammainc, betainc = sympy_class("gammainc"), sympy_class("betainc")
norm = sp.sqrt(x**2 + z**2)


@pytest.mark.parametrize(
    ("textbook", "expected"),
    [
        (log(1 + exp(x)), p.softplus(x)),
        (log(1 + exp(-x)) + x, p.softplus(x)),
        (exp(x) / (1 + exp(x)), p.sigmoid(x)),
        (log(1 - exp(x) / (r + exp(x))), -p.softplus(x - log(r))),
        (log(1 + (1 - exp(-x)) * exp(x)), x),
        (r * exp(x) - r, r * p.expm1(x)),
        (log((1 - exp(x)) ** -r), -r * p.log1mexp(x)),
        (log(1 - exp(-exp(x))), p.log_gumbel(x)),
        (log((exp(r * x) - 1) / x), p.log_exprel(r * x) + log(r)),
        (log((1 + sp.erf(x / sp.sqrt(2))) / 2), p.log_ndtr(x)),
        (log(sp.besseli(0, norm)), p.log_hyp0f1(1, norm**2 / 4)),
        (log(sp.sinh(norm) / norm), p.log_hyp0f1(sp.Rational(3, 2), norm**2 / 4)),
        (1 / (1 - sp.tanh(x) ** 2), 1 / (4 * p.sigmoid(2 * x) * p.sigmoid(-2 * x))),
        (1 - sp.sinh(x) / sp.cosh(x), 2 * p.sigmoid(-2 * x)),
        (1 - (exp(x) - 1) / (exp(x) + 1), 2 * p.sigmoid(-x)),
        (
            log(exp(z) - exp(z) * sp.erf(x) ** 2),
            z + log(4) + sum(p.log_ndtr(s * sp.sqrt(2) * x) for s in (1, -1)),
        ),
        (r - r * sp.tanh(x), 2 * r * p.sigmoid(-2 * x)),
        (1 - sp.cos(x), 2 * sp.sin(x / 2) ** 2),
        (log(1 - gammainc(r, r * exp(x))), p.log_gammaincc(r, x + log(r))),
        (log(betainc(r, 2, r / (r + exp(x)))), p.log_betainc(r, 2, log(r) - x)),
        (log(1 - betainc(r, 2, 1 / (1 + exp(-x)))), p.log_betainc(2, r, -x)),
        (log(1 / sp.factorial(r)), -sp.loggamma(r + 1)),
    ],
)
def test_rule(textbook, expected):
    assert stable(spelled(textbook)) == expected


def test_large_expressions_are_left_alone():
    wide = sp.Mul(*(1 + exp(x + k) for k in range(30)))
    assert multiplied_out(wide) == wide
    fractions = sp.Add(*(1 / (k + exp(k * x)) for k in range(1, 30)))
    assert one_fraction(fractions) == fractions


def test_a_function_of_huge_numbers_that_has_no_value_is_refused():
    family = l20.Family("f", support=l20.reals, T="y", phi="(theta >= theta**gammainc(-1e9, 1e30))")
    with pytest.raises(l20.DeclarationError, match="gammainc"):
        family.check()
