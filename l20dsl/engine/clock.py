"""The time limit of a fit."""

from __future__ import annotations

import math
from time import perf_counter

from numba.core import event

from l20dsl.engine.threads import stop_if_abandoned

_COMPILING = "numba:compiler_lock"


class Clock:
    """A deadline that solvers consult between steps. `ran_out` records that one had to stop."""

    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds
        self.ran_out = False
        self._deadline = math.inf if seconds is None else perf_counter() + seconds
        self._compiling = event.TimingListener()

    def expired(self) -> bool:
        """Return whether the caller must stop now."""
        stop_if_abandoned()
        excused = self._compiling.duration if self._compiling.done else 0.0
        self.ran_out = self.ran_out or perf_counter() > self._deadline + excused
        return self.ran_out

    @property
    def reason(self) -> str | None:
        """Why a solver stopped early, if this clock stopped it."""
        return f"time_limit={self.seconds:g} was reached" if self.ran_out else None

    def __enter__(self) -> Clock:
        """Leave out the time that numba spends compiling, or loading what it compiled."""
        if self.seconds is not None:
            event.register(_COMPILING, self._compiling)
        return self

    def __exit__(self, *_: object) -> None:
        if self.seconds is not None:
            event.unregister(_COMPILING, self._compiling)
