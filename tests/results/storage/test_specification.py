import re

import pytest
from tables import ROOT

import l20dsl as l20
from l20dsl import families


def own(name, phi):
    return l20.Family(name, support=l20.counts, h="1/factorial(y)", T="y", phi=phi)


def test_a_specification_is_the_python_form(tmp_path):
    (tmp_path / "model.toml").write_text("""
        [sparse]
        rest = true
        without = ["id"]

        [families.mine]
        support = "counts"
        h = "1/factorial(y)"
        T = "y"
        phi = "exp(theta)"

        [[observe]]
        responses = ["il6", "tnf"]
        family = "mine"
        sparse = true
        offset = "log(depth)"

        [[observe]]
        responses = "died"
        family = "binomial"
        link = "probit"
        given = { trials = "size" }
        dense = "age + sex"
    """)
    genes = l20.sparse(l20.rest.without("id"))
    probit = families.binomial.with_link("probit").given(trials="size")
    assert l20.Model.load(tmp_path / "model.toml") == l20.Model(
        own("mine", "exp(theta)")(genes + l20.offset("log(depth)")).observe(["il6", "tnf"]),
        probit(l20.dense("age + sex")).observe("died"),
    )


def test_round_trip(tmp_path):
    terms = l20.sparse(["fat (%)"], "a*b", "C(g, baseline='x')", l20.rest.without("id"))
    offsets = l20.offset(["odd name"]) + l20.offset("log(`a b`/2)")
    model = l20.Model(
        own("poisson", "exp(theta) + 0")(terms + offsets).observe("y1"),
        own("poisson", "1*exp(theta)")().observe("y2"),
        families.gamma.with_link("canonical").given(shape=(1, 2))(terms).observe(["y3", "y4"]),
        families.gaussian_location_scale(terms, l20.dense(["s"])).observe("y5"),
        *(getattr(families, name)().observe([name, name + "2"]) for name in families.__all__),
    )
    model.save(tmp_path / "model.toml")
    assert l20.Model.load(tmp_path / "model.toml") == model


def test_the_specification_in_the_manual_loads(tmp_path):
    page = (ROOT / "docs" / "files.md").read_text(encoding="utf-8")
    (tmp_path / "model.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    assert l20.Model.load(tmp_path / "model.toml").responses == ("nights", "visits", "cured")


OBSERVE = "[[observe]]\nresponses = 'y'\nfamily = 'poisson'\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "observe is missing"),
        ("observe = [", "model.toml"),
        ("a = " + "[" * 5000, "nested too deeply"),
        ("a = {" + "'b'." * 5000 + "c = 1}", "nested too deeply"),
        (OBSERVE + "ofset = 'a'", r"observe\[0\].ofset is unknown"),
        (OBSERVE + "dense = 3", r"observe\[0\].dense must be"),
        (OBSERVE + "sparse = true", "needs the candidates"),
        (OBSERVE + "given = { self = 1 }", "given.self is unknown"),
        ("sparse = 'a'\n" + OBSERVE, "no observation uses"),
        (OBSERVE.replace("poisson", "__class__"), "there is no family"),
        (OBSERVE + "dense = 'exec(\"1\")'", "not covered"),
        ("[families.f]\nsupport = 'reals'\nT = 'y.real'\nh = '1'\n" + OBSERVE, "families.f: T"),
    ],
    ids=lambda value: value[-25:],
)
def test_a_bad_specification_names_the_entry(tmp_path, text, message):
    (tmp_path / "model.toml").write_text(text)
    with pytest.raises(l20.DeclarationError, match=message):
        l20.Model.load(tmp_path / "model.toml")
