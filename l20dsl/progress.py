"""A progress line for slow work, on terminals and in notebooks only.

One sleeping thread draws it. So quick work pays next to nothing, and the line also appears while
the caller is busy compiling.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from l20dsl.jit import while_compiling

PATIENCE = 2.0  # seconds before anything is shown
_UNSEEN = nullcontext(lambda state: None)


@dataclass(eq=False)
class _Task:
    label: str
    state: str = ""
    started: float = field(default_factory=time.monotonic)

    def report(self, state: str) -> None:
        self.state = state


class _Display:
    """The tasks under way, outermost first, and the line that shows them."""

    def __init__(self) -> None:
        self.tasks: list[_Task] = []
        self._compiling = 0
        self._line: Any = None
        self._lock = threading.Lock()

    def compiling(self) -> None:
        self._compiling += 1

    def compiled(self) -> None:
        self._compiling -= 1

    def watch(self) -> None:
        while True:
            time.sleep(PATIENCE / 8)
            with self._lock:
                elapsed = time.monotonic() - self.tasks[0].started if self.tasks else 0.0
                if elapsed > PATIENCE:
                    self._draw(elapsed)

    def finish(self, task: _Task) -> None:
        with self._lock:
            self.tasks.remove(task)
            if self._line is not None and not self.tasks:
                self._line.close()
                self._line = None

    def _draw(self, elapsed: float) -> None:
        from tqdm import tqdm

        parts = [part for task in self.tasks for part in (task.label, task.state) if part]
        if self._compiling > 0:
            parts.append("compiling, once only")
        if self._line is None:
            self._line = tqdm(bar_format="{desc}", leave=False)
        self._line.set_description_str(
            f"l20dsl [{elapsed:.0f} s] {', '.join(dict.fromkeys(parts))}"
        )


@cache
def _display() -> _Display:
    display = _Display()
    threading.Thread(target=display.watch, name="l20dsl progress", daemon=True).start()
    return display


def progress(label: str) -> AbstractContextManager[Callable[[str], None]]:
    """Show `label` once the work has taken a while. Yields a function that reports its state."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    return _shown(label) if watched else _UNSEEN


@contextmanager
def _shown(label: str) -> Iterator[Callable[[str], None]]:
    display, task = _display(), _Task(label)
    display.tasks.append(task)
    try:
        with while_compiling(display.compiling, display.compiled, or_loading=False):
            yield task.report
    finally:
        display.finish(task)
