"""A limit on the work that sympy may do, for routines that need not end."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from l20dsl.errors import DeclarationError

Result = TypeVar("Result")

# Arithmetic on huge integers makes few calls. This is several times what ordinary calls take.
_SECONDS_PER_CALL = 1e-5


class _OutOfPatience(BaseException):
    """The limit was reached. This is not an `Exception`, since sympy catches those and goes on."""


def patiently(work: Callable[[], Result], most_calls: int, refusal: str) -> Result:
    """Return `work()`, or raise a `DeclarationError` once it has made that many Python calls.

    A count, unlike a clock, gives the same answer on a busy machine. It is kept by a trace
    function in a thread of its own, which leaves a debugger or coverage tool on this one alone.
    """
    calls = 0

    def count(*_: object) -> None:
        nonlocal calls
        calls += 1
        if calls > most_calls or (
            calls % 256 == 0 and time.thread_time() > most_calls * _SECONDS_PER_CALL
        ):
            raise _OutOfPatience

    def traced() -> Result:
        sys.settrace(count)
        try:
            return work()
        except (_OutOfPatience, RecursionError):
            raise DeclarationError(refusal) from None
        finally:
            sys.settrace(None)

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(traced).result()
