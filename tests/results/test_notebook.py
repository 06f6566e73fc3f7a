from xml.etree import ElementTree

import numpy as np
import pytest
from problems import draw

import l20dsl as l20
from l20dsl import families

NAME = '<script>alert("&")</script>'


@pytest.mark.parametrize("entry", [l20.fit, l20.path, l20.cross_validate, l20.stability])
def test_names_stay_text(entry):
    problem = draw("gaussian", p=2, k=2, q=1)
    result = entry(
        {NAME: problem.X[:, 0], "b": problem.X[:, 1]}, {"<i>": problem.Y}, families.gaussian
    )
    page = ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")
    assert {element.tag for element in page.iter()} <= {"div", "table", "caption", "tr", "th", "td"}
    assert any(NAME in (cell.text or "") for cell in page.iter("td"))
    assert NAME in repr(result)


def test_a_name_that_utf8_cannot_hold_is_shown_escaped(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 40))
    data, y = {"a\udc80": x[0], "b": x[1]}, x[0] + x[1] / 9
    l20.fit(data, y, families.gaussian, k=1).save(tmp_path / "fit.json")
    fit, path = l20.load(tmp_path / "fit.json"), l20.path(data, y, families.gaussian, k_max=1)
    assert fit.selected == ["a\udc80"]
    assert len(fit.predict(data)) == 40
    names = fit.to_frame().term[1], fit.intervals(naive=True).term[1], path.to_frame().selected[1]
    for text in *names, fit.summary(), repr(fit), fit._repr_html_(), repr(path):
        assert rb"a\udc80" in text.encode()
