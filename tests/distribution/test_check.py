import re

import pytest

import l20dsl as l20
from l20dsl import (
    Family,
    binary,
    circle,
    classes,
    counts,
    inf,
    integers,
    interval,
    positive,
    reals,
    simplex,
)
from l20dsl.language.supports import sphere

POISSON = {"support": counts, "h": "1/factorial(y)", "T": "y"}
DIRICHLET = {"support": simplex, "h": "1/product(y)", "T": "log(y)", "domain": "theta > 0"}
NEGATIVE = {"domain": "theta < 0"}
LAPLACE = {"support": reals, "logpdf": "-abs(y - mu) - log(2)", "parameters": {"mu": reals}}

CORRECT = {
    "geometric": {"support": counts, "h": 1, "T": "y", "phi": "-log(1 - exp(theta))", **NEGATIVE},
    "logarithmic": {
        "support": integers(1, inf),
        "h": "1/y",
        "T": "y",
        "phi": "log(-log(1 - exp(theta)))",
        **NEGATIVE,
    },
    "pareto": {
        "support": interval("m", inf, closed="left"),
        "h": 1,
        "T": "log(y)",
        "phi": "(theta + 1)*log(m) - log(-theta - 1)",
        "domain": "theta < -1",
        "constants": {"m": positive},
    },
    "laplace off centre": {
        "support": reals,
        "h": 1,
        "T": "abs(y - mu)",
        "phi": "log(-2/theta)",
        "constants": {"mu": reals},
        **NEGATIVE,
    },
    "tilted laplace": {
        "support": reals,
        "h": "exp(-abs(y))/2",
        "T": "y",
        "phi": "-log(1 - theta**2)",
        "domain": "-1 < theta < 1",
    },
    "hyperbolic secant": {
        "support": reals,
        "h": "1/(2*cosh(pi*y/2))",
        "T": "y",
        "phi": "-log(cos(theta))",
        "domain": "abs(theta) < pi/2",
    },
    "tilted logistic": {
        "support": reals,
        "h": "exp(y)/(1 + exp(y))**2",
        "T": "y",
        "phi": "log(pi*theta/sin(pi*theta))",
        "domain": "theta**2 < 1",
    },
    "log-gamma": {
        "support": reals,
        "h": "exp(-exp(y))",
        "T": "y",
        "phi": "loggamma(theta)",
        "domain": "theta > 0",
    },
    "half-normal": {
        "support": positive,
        "h": "exp(-y**2/2)",
        "T": "y",
        "phi": "theta**2/2 + log(sqrt(pi/2)*(1 + erf(theta/sqrt(2))))",
    },
    "student tails": {
        "support": reals,
        "h": 1,
        "T": "-log(1 + y**2)",
        "phi": "log(beta(1/2, theta - 1/2))",
        "domain": "theta > 1/2",
    },
    "singular at both ends": {
        "support": interval(-1, 1),
        "h": "1/(1 - y**2)",
        "T": "log(1 - y**2)/5",
        "phi": "log(beta(1/2, theta/5))",
        "domain": "theta > 0",
    },
    "exponentiated exponential": {
        "support": positive,
        "h": "1/(exp(y) - 1)",
        "T": "log(1 - exp(-y))",
        "phi": "-log(theta)",
        "domain": "theta > 0",
    },
    "skellam": {
        "support": integers(-inf, inf),
        "h": "besseli(abs(y), 2)",
        "T": "y",
        "phi": "2*cosh(theta)",
    },
    "borel": {
        "support": integers(1, inf),
        "h": "y**(y - 1)/factorial(y)",
        "T": "y",
        "domain": "theta < -1",
    },
    "zeta": {"support": integers(1, inf), "h": 1, "T": "-log(y)", "domain": "theta > 1"},
    "huge counts": {**POISSON, "h": "1e9**y/factorial(y)", "phi": "1e9*exp(theta)"},
    "sharp": {
        "support": reals,
        "h": "exp(-(y - 100)**2/2e-6)/sqrt(2e-6*pi)",
        "T": "y",
        "phi": "100*theta + 1e-6*theta**2/2",
    },
    "two far peaks": {
        "support": reals,
        "h": "(exp(-(y - 60)**2/2) + exp(-(y + 50)**2/2))/sqrt(2*pi)",
        "T": "y/50",
        "phi": "theta**2/5000 + log(exp(1.2*theta) + exp(-theta))",
    },
    "a jump": {
        "support": interval(0, 1),
        "h": 1,
        "T": "(y > 0.3)",
        "phi": "log(0.3 + 0.7*exp(theta))",
    },
    "a spike": {**POISSON, "T": "(y == 3)", "phi": "log(E + (exp(theta) - 1)/6)"},
    "negative half-line": {
        "support": interval(-inf, 0),
        "h": 1,
        "T": "y",
        "phi": "-log(theta)",
        "domain": "theta > 0",
    },
    "a domain far away": {
        "support": positive,
        "h": "exp(5000*y)",
        "T": "y",
        "phi": "-log(-theta - 5000)",
        "domain": "-5001 < theta < -5000",
    },
    "a link for a domain": {
        "support": positive,
        "h": 1,
        "T": "y",
        "phi": "-log(-theta)",
        "theta": "-exp(-eta)",
    },
    "no domain for a series": {"support": counts, "h": 1, "T": ("y", "-log(factorial(y))")},
    "two-parameter gamma": {
        "support": positive,
        "h": "1/y",
        "T": ("log(y)", "y"),
        "phi": "loggamma(theta1) - theta1*log(-theta2)",
        "domain": ("theta1 > 0", "theta2 < 0"),
    },
    "axial": {"support": circle, "h": 1, "T": "cos(2*y)", "phi": "log(2*pi*besseli(0, theta))"},
    "bivariate normal": {
        "support": (reals, reals),
        "h": "1/(2*pi)",
        "T": ("y1", "y2", "y1**2 + y2**2", "y1*y2"),
        "phi": "-(theta3*(theta1**2 + theta2**2) - theta4*theta1*theta2)/(4*theta3**2 - theta4**2)"
        " - log(4*theta3**2 - theta4**2)/2",
        "domain": "2*theta3 + abs(theta4) < 0",
    },
    "normal-gamma": {
        "support": (reals, positive),
        "h": "sqrt(y2/(2*pi))*exp(-y2*y1**2/2)",
        "T": ("y1*y2", "y2"),
        "phi": "-log(-theta2 - theta1**2/2)",
        "domain": "theta2 + theta1**2/2 < 0",
    },
    "a count and a switch": {
        "support": (counts, binary),
        "h": "1/factorial(y1)",
        "T": ("y1", "y1*y2"),
        "phi": "log(exp(exp(theta1)) + exp(exp(theta1 + theta2)))",
    },
    "three counts": {
        "support": (counts,) * 3,
        "h": "1/(factorial(y1)*factorial(y2)*factorial(y3))",
        "T": ("y1 + y3", "y2 + y3"),
        "phi": "exp(theta1) + exp(theta2) + exp(theta1 + theta2)",
    },
    "inverted dirichlet": {
        "support": positive,
        "h": "1/(product(y)*(1 + total(y))**a)",
        "T": "log(y/(1 + total(y)))",
        "phi": "total(loggamma(theta)) + loggamma(a) - loggamma(a + total(theta))",
        "domain": "theta > 0",
        "constants": {"a": positive},
    },
    "spherical normal": {
        "support": reals,
        "h": "product(exp(-y**2/2)/sqrt(2*pi))",
        "T": "y",
        "phi": "total(theta**2)/2",
    },
    "at least one": {
        "support": binary,
        "h": "(total(y) > 0)",
        "T": "y",
        "phi": "log(product(1 + exp(theta)) - 1)",
    },
    "counts with a total": {
        "support": integers(0, "n"),
        "h": "(total(y) == n)*factorial(n)/product(factorial(y))",
        "T": "y",
        "phi": "n*log(total(exp(theta)))",
        "constants": {"n": counts},
    },
    "wishart": {
        "support": (positive, positive, reals),
        "h": "Max(y1*y2 - y3**2, 0)**(3/2)/(sqrt(pi)*gamma(3)*gamma(5/2))",
        "T": ("y1", "y2", "y3"),
        "phi": "-3*log(theta1*theta2 - theta3**2/4)",
        "domain": ("theta1 < 0", "4*theta1*theta2 > theta3**2"),
    },
    "ordered pair": {
        "support": (positive, positive),
        "h": "(y1 < y2)",
        "T": ("y1", "y2"),
        "phi": "-log(theta2*(theta1 + theta2))",
        "domain": ("theta2 < 0", "theta1 + theta2 < 0"),
    },
    "two far peaks in a plane": {
        "support": (reals, reals),
        "logpdf": "log(exp(-(y1 - mu)**2/2) + exp(-(y1 - 700)**2/2)) - y2**2/2 - log(4*pi)",
        "parameters": {"mu": reals},
    },
    "on the sphere": {
        "support": sphere,
        "h": "(2*pi)**(-total(1)/2)",
        "T": "y",
        "phi": "log(besseli(total(1)/2 - 1, sqrt(total(theta**2))))"
        " - (total(1)/4 - 1/2)*log(total(theta**2))",
        "mean": "theta",
    },
    "a ridge": {
        "support": (reals, reals),
        "logpdf": "-3/2*log(1 + (y1 - mu)**2 + 1e3*(y1 - y2)**2) + log(sqrt(1e3)/(2*pi))",
        "parameters": {"mu": reals},
    },
    "singular along a diagonal": {
        "support": (interval(0, 1),) * 2,
        "logpdf": "log((y1 + y2 < 1)*gamma(3*a)/gamma(a)**3*(y1*y2*abs(1 - y1 - y2))**(a - 1))",
        "parameters": {"a": positive},
    },
    "an atom": {
        "support": interval(0, inf, "left", atoms=(0,)),
        "logpdf": "Piecewise((-mu, y == 0), (log(1 - exp(-mu)) - y, True))",
        "parameters": {"mu": positive},
    },
    "a cdf": {**LAPLACE, "cdf": "1/2 + sign(y - mu)*(1 - exp(-abs(y - mu)))/2"},
    "a rising cliff": {**LAPLACE, "logpdf": "log(y > mu) + mu - y"},
    "quasi-likelihood": {"support": reals, "T": "y", "phi": "sqrt(1 + theta**2)"},
}

NOT_NORMALISER = "not the log-normaliser of h and T: at theta = "
WRONG = {
    "scaled": ({**POISSON, "phi": "2*exp(theta)"}, NOT_NORMALISER),
    "off by a little": ({**POISSON, "phi": "1.0001*exp(theta)"}, NOT_NORMALISER),
    "no truncation": (
        {**POISSON, "support": integers(1, inf), "phi": "exp(theta)"},
        NOT_NORMALISER,
    ),
    "a lost factor": (
        {"support": reals, "h": "exp(-y**2/2)", "T": "y", "phi": "theta**2/2"},
        "lack a factor 0.398942",
    ),
    "right only at 1": (
        {
            "support": counts,
            "h": "binomial(y + r - 1, y)",
            "T": "y",
            "phi": "-log(1 - exp(theta))",
            "constants": {"r": positive},
            **NEGATIVE,
        },
        ", r = ",
    ),
    "a kinked integrand": (
        {"support": reals, "h": 1, "T": "abs(y - 1)", "phi": "-log(-theta)", **NEGATIVE},
        NOT_NORMALISER,
    ),
    "on the circle": (
        {
            "support": circle,
            "h": "1/(2*pi)",
            "T": ("cos(y)", "sin(y)"),
            "phi": "(theta1**2 + theta2**2)/4",
        },
        NOT_NORMALISER,
    ),
    "on the simplex": ({**DIRICHLET, "phi": "total(loggamma(theta))"}, NOT_NORMALISER),
    "on classes": (
        {"support": classes, "h": 1, "T": "y", "phi": "log(1 + total(exp(theta)))"},
        NOT_NORMALISER,
    ),
    "on a finite tuple": (
        {
            "support": (binary, binary),
            "h": 1,
            "T": ("y1", "y2"),
            "phi": "log(1 + exp(theta1) + exp(theta2))",
        },
        NOT_NORMALISER,
    ),
    "on a continuous tuple": (
        {**CORRECT["normal-gamma"], "phi": "-2*log(-theta2 - theta1**2/2)"},
        NOT_NORMALISER,
    ),
    "on three counts": (
        {**CORRECT["three counts"], "phi": "exp(theta1) + exp(theta2)"},
        NOT_NORMALISER,
    ),
    "of any length": ({**CORRECT["spherical normal"], "phi": "total(theta**2)"}, NOT_NORMALISER),
    "concave": ({**POISSON, "phi": "-exp(theta)"}, "not convex: at theta = "),
    "concave in the middle": (
        {"support": reals, "T": "y", "phi": "theta**4 - theta**2"},
        "not convex",
    ),
    "a saddle": (
        {"support": reals, "T": ("y", "y**2"), "phi": "theta1**2 + theta2**2 + 3*theta1*theta2"},
        "not convex",
    ),
    "no domain": (
        {"support": positive, "h": 1, "T": "y", "phi": "-log(-theta)"},
        'domain="theta < 0"',
    ),
    "too wide a domain": ({**CORRECT["log-gamma"], "domain": "theta > -1"}, 'domain="theta > 0"'),
    "an empty domain": (
        {**POISSON, "phi": "exp(theta)", "domain": "1 < theta < 0"},
        "no theta was found",
    ),
    "finite where the sum is not": (
        {"support": counts, "h": 1, "T": "y", "phi": "exp(theta)"},
        "no finite total there",
    ),
    "never summable": ({"support": counts, "h": "factorial(y)", "T": "y"}, "no finite total"),
    "a negative h": (
        {"support": interval(-1, 1), "h": "y", "T": "y"},
        "h: y is negative or undefined at y = -",
    ),
    "T undefined": ({**POISSON, "T": "log(y)"}, "T: log(y) is undefined at y = 0"),
    "right for one value of a switch": (
        {
            **CORRECT["a link for a domain"],
            "phi": "-(2 - d)*log(-theta)",
            "constants": {"d": binary},
        },
        "d = 0",
    ),
    "a wrong wishart": (
        {**CORRECT["wishart"], "phi": "-2*log(theta1*theta2 - theta3**2/4)"},
        NOT_NORMALISER,
    ),
    "a lost term": ({**LAPLACE, "logpdf": "-abs(y - mu)"}, "may lack a term -0.693147"),
    "a lost Jacobian": (
        {**LAPLACE, "support": positive, "logpdf": "-(log(y) - mu)**2/2 - log(2*pi)/2"},
        "must have a total of 1, but at mu = ",
    ),
    "too heavy": ({**LAPLACE, "logpdf": "-log(1 + abs(y - mu))"}, "it has inf"),
    "nowhere defined": ({**LAPLACE, "logpdf": "log(-1 - (y - mu)**2)"}, "mu"),
    "a lost atom": ({**CORRECT["an atom"], "support": interval(0, inf, "left")}, "total of 1"),
    "a wrong cdf": ({**LAPLACE, "cdf": "1/(1 + exp(mu - y))"}, "but P(Y <= y) is"),
    "a wrong area": ({**CORRECT["on the sphere"], "h": "1/(2*pi)"}, NOT_NORMALISER),
    "a wrong direction": ({**CORRECT["on the sphere"], "mean": "-theta"}, "but E[y] is"),
    "a wrong mean": ({**POISSON, "phi": "exp(theta)", "mean": "theta"}, "but E[y] is"),
}


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_family_passes(name):
    Family(name, **CORRECT[name]).check()


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_family_is_refused_with_its_reason(name):
    parts, reason = WRONG[name]
    family = Family(name, **parts)
    with pytest.raises(l20.DeclarationError, match=re.escape(reason)):
        family.check()


def test_the_error_shows_by_how_much():
    with pytest.raises(l20.DeclarationError, match=r"a difference of 0\.25\b"):
        Family("shifted", **POISSON, phi="exp(theta) + 1/4").check()


def test_every_use_checks_until_a_check_passes():
    family = Family("doubled", **POISSON, phi="2*exp(theta)")
    for use in (lambda: family.phi(0), family.hessian_bound, lambda: family.sample(0)):
        with pytest.raises(l20.DeclarationError, match="log-normaliser"):
            use()


def test_a_quasi_likelihood_is_checked_at_its_given_constants():
    family = Family("power", support=reals, T="y", phi="(2 - a)*theta**2", constants={"a": reals})
    family.given(a=1).check()
    with pytest.raises(l20.DeclarationError, match="not convex"):
        family.given(a=3).check()


def test_a_density_is_checked_at_each_given_constant_on_any_use():
    ranges = {"d": positive}
    family = Family(
        "d", support=positive, h=1, T="y", phi="-d*log(-theta)", constants=ranges, **NEGATIVE
    )
    assert family.given(d=1).logpdf(1, -1) == pytest.approx(-1)
    for wrong in family, family.given(d=2), family.given(d=(1, 1, 3)), family.given(d=2).hurdle():
        with pytest.raises(l20.DeclarationError, match="log-normaliser"):
            wrong.kernel  # noqa: B018


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("gaussian", {"variance": (1e-18, 1e-6, 1e30)}),
        ("gamma", {"shape": (1e-3, 1e5, 1e8)}),
        ("negative_binomial", {"r": (1e-4, 1e9)}),
        ("binomial", {"trials": (0, 1, 1e9)}),
        ("weibull", {"shape": (0.02, 200)}),
    ],
)
def test_extreme_constants_do_not_count_against_a_family(name, given):
    getattr(l20.families, name).given(**given).check()


def test_a_wrong_factor_that_counts_the_components_is_found():
    phi = "total(loggamma(theta)) - loggamma(total(theta))"
    h = "gamma(total(1))/product(y)"
    family = Family("f", support=simplex, h=h, T="log(y)", phi=phi, domain="theta > 0")
    with pytest.raises(l20.DeclarationError, match="log-normaliser"):
        family.check()


@pytest.mark.parametrize(
    ("support", "logpdf", "right", "wrong"),
    [
        (l20.reals, "-log(2*pi) - ((y1 - a)**2 - 2*c*(y1 - a)*y2 + y2**2)/2", 0, 1.5),
        (l20.reals, "-log(2*pi) - c*log(1 + (y1 - a)**2 + y2**2)", 1.5, 1),
        (l20.positive, "c*log(y1) - y1 + log(1 + a) - (1 + a)*y2", 0, -1.5),
        (l20.interval(0, 1), "log(1 + c*a*(1 - 2*y1)*(1 - 2*y2))", 1, 9),
    ],
)
def test_constants_at_which_a_joint_density_diverges_or_turns_negative(
    support, logpdf, right, wrong
):
    family = l20.Family(
        "pair",
        support=(support, support),
        parameters={"a": l20.interval(-1, 1)},
        constants={"c": l20.reals},
        logpdf=logpdf,
    )
    family.given(c=right).check()
    with pytest.raises(l20.DeclarationError, match=f"total of 1.*c = {wrong}"):
        family.given(c=wrong).check()


def on_five(support, term, constant):
    logpdf = " + ".join(term.replace("y", f"y{j}") for j in range(1, 6)) + constant
    return Family("five", support=(support,) * 5, logpdf=logpdf, parameters={"mu": reals})


@pytest.mark.parametrize(
    ("support", "term"),
    [
        (reals, "-(y - 9*mu)**2/2 - log(2*pi)/2"),
        (reals, "-log(pi*(1 + (y - mu)**2))"),
        (positive, "mu - y*exp(mu)"),
        (counts, "y*mu - exp(mu) - loggamma(y + 1)"),
    ],
)
def test_the_total_of_many_responses_is_tested(support, term):
    assert on_five(support, term, "").check() is None
    with pytest.raises(l20.DeclarationError, match="total of 1"):
        on_five(support, term, " + log(2)").check()


def test_a_total_that_is_not_confirmed_is_reported():
    assert Family("poisson", **POISSON, phi="exp(theta)").check() is None
    note = on_five(positive, "mu - y*exp(mu)", " - log(2)").check()
    assert "no total of 1 was confirmed" in note
