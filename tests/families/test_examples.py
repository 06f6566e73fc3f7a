import runpy
import sys

import pytest
from tables import ROOT, location


def run(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(ROOT / "examples" / name))


def test_com_poisson_finds_its_true_rows(monkeypatch):
    names = run(monkeypatch, "com_poisson.py")
    assert list(names["fit"].support) == [10, 20, 30]
    assert names["fit"].loglik > names["poisson"].loglik


def test_the_miners_symptoms_rise_with_age(monkeypatch):
    names = run(monkeypatch, "coal_miners.py", location("coalminers"))
    assert "age^1" in names["fit"].selected
    assert (names["chances"][1:] > names["chances"][:-1]).all()


def test_a_missing_table_is_not_a_failure(monkeypatch, capsys, tmp_path):
    with pytest.raises(SystemExit) as stop:
        run(monkeypatch, "coal_miners.py", tmp_path / "absent.csv")
    assert stop.value.code == 0
    assert "absent.csv" in capsys.readouterr().out
