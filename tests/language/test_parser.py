import re

import pytest
import sympy as sp

import l20dsl as l20
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.language.functions import FUNCTIONS
from l20dsl.language.parser import parse, parse_inequalities


def text(source):
    return parse(source, "h", ["y", "lambda", "beta"]).text


def built(h):
    return formulas(l20.Family("f", support=l20.reals, T="y", h=h).declaration).h


@pytest.mark.parametrize(
    ("source", "canonical"),
    [
        (" ( y )\n+ 1", "y + 1"),
        ("1 + y^2", "1 + y**2"),
        ("ln(abs(y))", "log(Abs(y))"),
        ("lambda*beta(beta, y)", "lambda*beta(beta, y)"),
        ("0 < y <= 1", "(0 < y)*(y <= 1)"),
        ("(y > 0) & Ne(y, 2)", "(y > 0)*(y != 2)"),
        ("Phi(y) + normcdf(y) - kv(1, y)", "ndtr(y) + ndtr(y) - besselk(1, y)"),
        (1, "1"),
        (sp.Symbol("y", positive=True) * 0.5, "0.5*y"),
        (sp.exp(sp.Symbol("lambda")) / sp.pi, "exp(lambda)/pi"),
    ],
)
def test_spellings_become_one_text(source, canonical):
    assert text(source) == canonical == text(canonical)


def test_piecewise_becomes_nested_cases():
    y = sp.Symbol("y")
    cases = text(sp.Piecewise((5, sp.Eq(y, 0)), (y, (y < 3) & (y > 1)), (7, True)))
    assert cases == "where(y == 0, 5, where((y > 1)*(y < 3), y, 7))" == text(cases)


def test_conditions_are_split():
    found = parse_inequalities("0 < theta < 1 and theta >= a", "domain", ["theta", "a"])
    assert [formula.text for formula in found] == ["0 < theta", "theta < 1", "theta >= a"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("exp(lamda)", "'lamda' (did you mean lambda?)"),
        ("zeta(y)", "'zeta' is not covered"),
        ("gamma", "unknown symbol 'gamma'"),
        ("y(1 - y)", "y is not a function"),
        ("1/y!", "factorial(y)"),
        ("2y", "with *"),
        ("exp(y, y)", "takes 1 argument"),
        ("log(y, base=2)", "no named arguments"),
        ("", "cannot read"),
        ("y, y", "one expression"),
        ("__import__('os').getcwd()", "'__import__' is not allowed"),
        ("y.real", "attribute access"),
        ("(lambda: 1)()", "not allowed"),
        ("[y for y in y]", "not allowed"),
        ("y if y else 1", "only numbers"),
        ("1if y else 2", "cannot read"),
        ("1j", "only numbers"),
        ("True", "only numbers"),
        ("y\0", "not allowed"),
        ("9**9**9", "exponent"),
        ("(9**99)**99", "outside the range"),
        ("factorial(10**9)", "over 1000"),
        ("(y + 3 == y**999)", "degree over 50"),
        ("log(-(y**9)**9 + 1)", "degree over 50"),
        ("1e999", "outside the range"),
        ("y/0", "divides by zero"),
        ("(-8)**0.5", "not a real number"),
        pytest.param("9" * 5000, "cannot read", id="digits"),
        pytest.param(10**5000, "beyond", id="integer"),
        pytest.param("y + " * 3000 + "y", "over the limit", id="length"),
        pytest.param("exp(" * 50 + "y" + ")" * 50, "nested", id="depth"),
        pytest.param("-" * 9000 + "y", "h: ", id="signs"),
        pytest.param("(0 < " * 30 + "y" + " < 1)" * 30, "inside another", id="doubling"),
        ("((erfc(y) < 0.5**y) > 999**(exp(108)/y))", "inside another"),
        ("Piecewise((1, y), (0, True))", "(value, condition) pairs"),
        ("where(y, 1, 0)", "where takes a condition"),
        (None, "not NoneType"),
    ],
)
def test_refusals_name_their_cause(source, reason):
    with pytest.raises(l20.DeclarationError, match=re.escape(reason)):
        text(source)


def test_long_sums_are_within_the_limits():
    assert (
        built(" + ".join(f"y**{k % 50}" for k in range(150))).subs(sp.Symbol("y", real=True), 1)
        == 150
    )


@pytest.mark.parametrize(
    "h",
    [
        "(y - y + 9)**(y - y + 9)**9",
        "((2*y)**1000)**1000",
        "exp(1e50*log(2))",
        "exp(exp(exp(exp(9))))",
        "factorial(y - y + 1e9)",
        "polygamma(999, 1000)",
        "log(-1)",
        "digamma(erf(10) - 1000)",
        "1/(y - y)",
        "(sqrt(-1 - y**2) > 0)",
    ],
)
def test_numbers_that_only_sympy_would_find_are_refused(h):
    with pytest.raises(l20.DeclarationError, match="h: "):
        built(h)


def test_a_formula_that_sympy_is_slow_over_is_refused(monkeypatch):
    monkeypatch.setattr("l20dsl.compiler.symbolic.formulas._MOST_CALLS", 100)
    with pytest.raises(l20.DeclarationError, match="too intricate"):
        built("Max(Abs(y - 3)**7, erf(y))")


def test_a_long_decimal_exponent_is_not_taken_exactly():
    value = built("(12*y)**0.3333333333").subs(sp.Symbol("y", real=True), 2)
    assert float(value) == pytest.approx(24**0.3333333333)


@pytest.mark.parametrize("name", sorted(set(FUNCTIONS) - {"total", "product", "where"}))
def test_numpy_and_sympy_agree_on_each_function(name):
    function, shift = FUNCTIONS[name], int(name == "acosh")
    for count in function.arity:
        firsts = [2, 3][: count - 1]
        call = built(f"{name}({', '.join(map(str, [*firsts, f'y + {shift}']))})")
        expected = float(call.subs(sp.Symbol("y", real=True), sp.Rational(3, 8)))
        assert function.on_arrays(*firsts, 0.375 + shift) == pytest.approx(expected, rel=1e-12)
