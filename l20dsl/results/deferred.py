"""Results that cost something, and so are worked out only when they are asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """A value that is computed on the first `get`. It pickles as the value, without data.

    There is no lock, for another thread to wait on or a forked child to inherit. So `compute` must
    change nothing that it shares: threads that ask at the same moment each work the value out.
    """

    def __init__(self, compute: Callable[[], T] | None, value: Any = None) -> None:
        self._compute, self._value = compute, value

    def get(self) -> T:
        """Return the value."""
        if compute := self._compute:
            self._value = compute()
            self._compute = None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (None, self.get())
