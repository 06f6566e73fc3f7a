from xml.etree import ElementTree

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
