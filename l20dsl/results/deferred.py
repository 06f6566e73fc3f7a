"""Results that cost something, and so are worked out only when they are asked for."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# The fits of one path share a search, which only one thread may use at a time.
_LOCK = threading.RLock()


class Deferred(Generic[T]):
    """A value that is computed once, on the first `get`. It pickles as the value, without data."""

    def __init__(self, compute: Callable[[], T] | None, value: Any = None) -> None:
        self._compute, self._value = compute, value

    def get(self) -> T:
        """Return the value."""
        with _LOCK:
            if self._compute is not None:
                self._value, self._compute = self._compute(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (None, self.get())
