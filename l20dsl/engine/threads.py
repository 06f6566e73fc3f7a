"""Spread compiled work over the cores.

Callers cut work into pieces by its size alone, never by the number of threads, so an answer does
not depend on that number. It is NUMBA_NUM_THREADS, which joblib lowers in its workers.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

S = TypeVar("S")
T = TypeVar("T")

WORTH_A_THREAD = 2e6  # multiply-adds that outweigh the cost of handing work over
_LONG = 2e9  # multiply-adds that would keep Ctrl-C waiting


@cache
def _pool() -> ThreadPoolExecutor:
    count = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return ThreadPoolExecutor(count, thread_name_prefix="l20dsl")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(task: Callable[[S], T], pieces: Iterable[S], work: float) -> Iterator[T]:
    """Yield task(piece) in order. `work` estimates the multiply-adds of all pieces together."""
    return map(task, pieces) if work < WORTH_A_THREAD else _pool().map(task, pieces)


def interruptible(work: float, function: Callable[..., T], *arguments: object) -> T:
    """Call a compiled function; if it will take long, wait for it where Ctrl-C is heard."""
    return function(*arguments) if work < _LONG else _pool().submit(function, *arguments).result()


def cut(count: int, pieces: int) -> list[slice]:
    """Cut range(count) into at most `pieces` nearly equal slices."""
    pieces = max(1, min(pieces, count))
    return [slice(i * count // pieces, (i + 1) * count // pieces) for i in range(pieces)]
