"""Python and mpmath are entered only for the rows that need them."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import l20dsl as l20
from l20dsl.compiler import removable
from l20dsl.compiler.backends import precise
from l20dsl.compiler.kernel import kernel_for
from l20dsl.language.declaring import declare


def counted(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *given: calls.append(1) or original(*given))
    return calls


def losses(eta, **parts):
    kernel = kernel_for(declare("test", support=l20.reals, **parts))
    terms, base = kernel.prepare(np.ones((1, 1, len(eta))), np.empty((1, 0, 1)))
    return kernel.evaluate([eta], terms[0])[0] + base[0]


def test_only_rows_beside_a_removable_singularity_enter_python(monkeypatch):
    calls = counted(monkeypatch, removable._Interpolator, "_mend")
    parts = {"T": "y", "phi": "(exp(theta) - 1 - theta)/theta**2"}
    assert_allclose(losses([-2, 1], **parts), [(np.exp(-2) + 1) / 4 + 2, np.e - 3])
    assert not calls
    assert_allclose(losses([0, 1], **parts), [0.5, np.e - 3])
    assert calls


@pytest.mark.parametrize("rho", ["tanh(z)", "sinh(z)/cosh(z)", "(exp(2*z) - 1)/(exp(2*z) + 1)"])
def test_no_spelling_of_a_correlation_needs_mending(rho, monkeypatch):
    calls, z = counted(monkeypatch, removable._Interpolator, "_mend"), np.array([-30, 0, 0.5, 30])
    loss = f"y/(1 - ({rho})**2) + log(1 - ({rho})**2)"
    expected = np.cosh(z) ** 2 - 2 * np.log(np.cosh(z))
    assert_allclose(losses(z, loss=loss, parameters={"z": l20.reals}), expected, 1e-13)
    assert not calls


def test_a_wild_step_is_refused_before_mpmath_has_seen_every_row(monkeypatch):
    calls = counted(monkeypatch, precise, "evaluate_precisely")
    parts = {"loss": "y/(1 - sin(atan(exp(z))))", "parameters": {"z": l20.reals}}
    assert np.isinf(losses(np.linspace(30, 40, 500), **parts).sum())
    assert len(calls) == 1
    with mpmath.workdps(60):
        expected = float(1 / (1 - mpmath.sin(mpmath.atan(mpmath.exp(30)))))
    assert_allclose(losses([30], **parts), expected)
