"""Every Python block of the manual, and every example, runs."""

import re
import runpy
import shutil
import sys

import matplotlib
import pytest
from matplotlib import pyplot
from tables import ROOT, location

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
ANALYSES, STUDY = ROOT / "docs" / "analyses.md", ROOT / "docs" / "theory.md"


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples" / "data", tmp_path / "examples" / "data")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")
    yield
    pyplot.close("all")


def blocks(page):
    """Return each Python block, with the output that the page shows after it, if any."""
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    return list(re.finditer(pattern, page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))


def run(page, block, namespace, capsys):
    for name in re.findall(r'read_csv\("(\w+\.csv)"\)', block[1]):  # a table that is not shipped
        shutil.copy(location(name), name)
    padding = "\n" * block.string.count("\n", 0, block.start(1))
    exec(compile(padding + block[1], page, "exec"), namespace)
    printed = capsys.readouterr().out.split()
    assert " ".join((block[2] or "").split()) in " ".join(printed)
    return namespace


@pytest.mark.parametrize("page", [p for p in PAGES if p != ANALYSES], ids=lambda page: page.name)
def test_page(page, capsys):
    namespace = {"__name__": "__main__"}
    for block in blocks(page)[page == STUDY :]:  # whose first is one of the analyses below
        run(page, block, namespace, capsys)


FINDINGS = {
    "pbc": lambda fit, **_: "log(bili)" in fit.selected,
    "nhanes2": lambda fit, **_: fit.intervals().set_index("term").lower["diabetes"] > 0,
    "bfi": lambda fit, **_: "C(gender)" in fit.selected and len(fit.by_response()) == 25,
    "cookie": lambda errors, **_: ((errors["l20dsl"] ** 2 - errors["PLS"] ** 2).sum() < 0).all(),
    "study": lambda table, **_: table.groupby("method").hellinger_risk.sum().idxmin() == "l20dsl",
}


@pytest.mark.parametrize("name", FINDINGS)
def test_an_analysis_stands_alone_in_under_15_lines(name, capsys):
    page = STUDY if name == "study" else ANALYSES
    block = blocks(page)[list(FINDINGS).index(name) if page == ANALYSES else 0]
    assert len(block[1].splitlines()) < 15
    assert FINDINGS[name](**run(page, block, {}, capsys))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda s: s.name)
def test_example(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as stop:  # an example whose table is not shipped says so, and ends
        assert not stop.code  # noqa: PT017
    assert capsys.readouterr().out.strip()
