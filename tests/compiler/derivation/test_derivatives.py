"""The sympy forms that a family shows."""

import sympy as sp

from l20dsl import families
from l20dsl.compiler.derivation.derivatives import derivatives
from l20dsl.compiler.symbolic.spelling import total

theta, theta1, theta2, at_a, at_b = sp.symbols("theta theta1 theta2 theta_a theta_b", real=True)


def test_scalar():
    forms = derivatives(families.exponential.declaration)
    assert (forms.phi, forms.grad, forms.hessian) == (-sp.log(-theta), -1 / theta, theta**-2)


def test_fixed_vector():
    forms = derivatives(families.beta.declaration)
    assert forms.hessian.shape == (2, 2)
    assert forms.hessian[0, 1] == -sp.polygamma(1, theta1 + theta2)


def test_any_length():
    forms, norm = derivatives(families.multinomial.declaration), total(sp.exp(theta))
    delta = sp.KroneckerDelta(*sp.symbols("a b", integer=True))
    assert forms.grad == sp.exp(theta) / norm
    assert forms.hessian == delta * sp.exp(at_a) / norm - sp.exp(at_a) * sp.exp(at_b) / norm**2


def test_a_derived_phi_is_an_unevaluated_sum():
    forms = derivatives(families.bivariate_bernoulli.declaration)
    mean = forms.grad[2].subs(dict.fromkeys(forms.phi.free_symbols, 0))
    assert forms.phi.has(sp.Sum)
    assert mean.doit() == sp.Rational(1, 4)
