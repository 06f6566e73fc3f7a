"""Spread compiled work over the cores.

Callers cut work into parts by its size alone, never by the number of threads, so an answer does
not depend on that number. It is NUMBA_NUM_THREADS, which joblib lowers in its workers.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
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


def _threads() -> int:
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_threads(), thread_name_prefix="l20dsl")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def spread(task: Callable[[S], T], parts: Iterable[S], work: float) -> Iterator[T]:
    """Yield task(part) in order. `work` estimates the multiply-adds of all parts together.

    Work that is spread from within a task stays on that task's thread.
    """
    if work < WORTH_A_THREAD or _abandoned.get():
        return map(task, parts)
    return _in_pool(task, parts)


def share(task: Callable[[S], T], parts: Sequence[S], work: float) -> list[T]:
    """Return task(part) for each part, where a task is little more than one compiled call.

    Waking a thread takes as long as a short task, so the caller works too, unless it is long.
    """
    if work < WORTH_A_THREAD or _abandoned.get():
        return list(map(task, parts))
    if work >= _LONG:
        return list(_in_pool(task, parts))
    waiting, results = iter(range(len(parts))), dict[int, T]()

    def take_turns() -> None:
        for i in waiting:
            results[i] = task(parts[i])

    helpers = [_submit(take_turns) for _ in range(min(_threads(), len(parts)) - 1)]
    take_turns()
    for helper in helpers:
        helper.cancel() or helper.result()
    return [results[i] for i in range(len(parts))]


def interruptible(work: float, function: Callable[..., T], *arguments: object) -> T:
    """Call a compiled function; if it will take long, wait for it where Ctrl-C is heard."""
    if work < _LONG or _abandoned.get():
        return function(*arguments)
    return _submit(function, *arguments).result()


def stop_if_abandoned() -> None:
    """End a task whose caller no longer waits for it, as after Ctrl-C."""
    if (signal := _abandoned.get()) and signal.is_set():
        raise CancelledError


def _in_pool(task: Callable[[S], T], parts: Iterable[S]) -> Iterator[T]:
    signal = Event()

    def run(part: S) -> T:
        token = _abandoned.set(signal)
        try:
            return task(part)
        finally:
            _abandoned.reset(token)

    futures = deque(_submit(run, part) for part in parts)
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


def pieces(count: int, work: float) -> list[slice]:
    """Cut range(count) for `share`: in two if that pays, and further so that no part is long."""
    return [slice(0, count)] if work < 2 * WORTH_A_THREAD else cut(count, 2 + 2 * int(work / _LONG))


def cut(count: int, parts: int) -> list[slice]:
    """Cut range(count) into at most `parts` nearly equal slices."""
    parts = max(1, min(parts, count))
    return [slice(i * count // parts, (i + 1) * count // parts) for i in range(parts)]
