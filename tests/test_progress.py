import io
import threading

import pytest

from l20dsl import progress


class Stream(io.StringIO):
    def __init__(self, terminal):
        super().__init__()
        self.terminal, self.written = terminal, threading.Event()

    def isatty(self):
        return self.terminal

    def write(self, text):
        if "fold 2" in text:
            self.written.set()
        return super().write(text)


@pytest.mark.parametrize("terminal", [True, False])
def test_slow_work_shows_on_terminals_only(terminal, monkeypatch):
    stream = Stream(terminal)
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "PATIENCE", 0.08)
    with progress.progress("cross-validating") as report:
        report("fold 2")
        stream.written.wait(30 if terminal else 0.6)
    assert ("cross-validating, fold 2" in stream.getvalue()) == terminal
