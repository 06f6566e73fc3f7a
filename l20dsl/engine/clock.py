"""The time limit of a fit."""

from __future__ import annotations

import math
from contextlib import ExitStack
from time import perf_counter

from l20dsl.engine.threads import stop_if_abandoned
from l20dsl.jit import while_compiling


class Clock:
    """A deadline that solvers consult between steps. `ran_out` records that one had to stop."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds
        self.ran_out = False
        self._deadline = math.inf if seconds is None else perf_counter() + seconds
        self._pauses: list[float] = []  # when each compilation in progress began
        self._listening = ExitStack()

    def expired(self) -> bool:
        """Return whether the caller must stop now."""
        stop_if_abandoned()
        self.ran_out = self.ran_out or (not self._pauses and perf_counter() > self._deadline)
        return self.ran_out

    @property
    def reason(self) -> str | None:
        """Why a solver stopped early, if this clock stopped it."""
        return f"time_limit={self.seconds:g} was reached" if self.ran_out else None

    def __enter__(self) -> Clock:
        """Leave out the time that numba spends compiling, or loading what it compiled."""
        if self.seconds is not None:
            self._listening.enter_context(
                while_compiling(self._pause, self._resume, or_loading=True)
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._listening.close()

    def _pause(self) -> None:
        self._pauses.append(perf_counter())

    def _resume(self) -> None:
        if len(self._pauses) == 1:
            self._deadline += perf_counter() - self._pauses[0]
        del self._pauses[-1:]
