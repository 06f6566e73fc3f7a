import json
from typing import NamedTuple

import pytest

from l20dsl.command.main import main


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def error(self):
        assert (bool(self.status), self.out, self.err.count("\n")) == (True, "", 1)
        return self.err


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: Result(main(list(map(str, words))), *capsys.readouterr())
