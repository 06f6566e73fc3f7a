"""Spread compiled work over the cores.

Callers cut work into pieces by its size alone, never by the number of threads, so an answer does
not depend on that number. It is NUMBA_NUM_THREADS, which joblib lowers in its workers.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from functools import cache
from threading import Event
from typing import TypeVar

import numba

S = TypeVar("S")
T = TypeVar("T")

WORTH_A_THREAD = 2e6  # multiply-adds that outweigh the cost of handing work over
_LONG = 2e9  # multiply-adds that would keep Ctrl-C waiting

# Inside a task, the event that is set when its caller gives up; elsewhere None.
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@cache
def _pool() -> ThreadPoolExecutor:
    count = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return ThreadPoolExecutor(count, thread_name_prefix="l20dsl")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(task: Callable[[S], T], pieces: Iterable[S], work: float) -> Iterator[T]:
    """Yield task(piece) in order. `work` estimates the multiply-adds of all pieces together.

    Work that is spread from within a task stays on that task's thread.
    """
    if work < WORTH_A_THREAD or _abandoned.get():
        return map(task, pieces)
    return _in_pool(task, pieces)


def interruptible(work: float, function: Callable[..., T], *arguments: object) -> T:
    """Call a compiled function; if it will take long, wait for it where Ctrl-C is heard."""
    if work < _LONG or _abandoned.get():
        return function(*arguments)
    return _submit(function, *arguments).result()


def stop_if_abandoned() -> None:
    """End a task whose caller no longer waits for it, as after Ctrl-C."""
    if (signal := _abandoned.get()) and signal.is_set():
        raise CancelledError


def _in_pool(task: Callable[[S], T], pieces: Iterable[S]) -> Iterator[T]:
    signal = Event()

    def run(piece: S) -> T:
        token = _abandoned.set(signal)
        try:
            return task(piece)
        finally:
            _abandoned.reset(token)

    futures = deque(_submit(run, piece) for piece in pieces)
    try:
        while futures:
            yield futures.popleft().result()
    finally:
        signal.set()
        for future in futures:
            future.cancel()


def _submit(function: Callable[..., T], *arguments: object) -> Future[T]:
    try:
        return _pool().submit(function, *arguments)
    except RuntimeError:  # no pool takes work once the main thread has ended, but others may go on
        done: Future[T] = Future()
        done.set_result(function(*arguments))
        return done


def cut(count: int, pieces: int) -> list[slice]:
    """Cut range(count) into at most `pieces` nearly equal slices."""
    pieces = max(1, min(pieces, count))
    return [slice(i * count // pieces, (i + 1) * count // pieces) for i in range(pieces)]
