"""Independent fits, run by whichever joblib backend is in force."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from l20dsl.progress import progress

T = TypeVar("T")


def in_parallel(
    function: Callable[..., T], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None, noun: str
) -> list[T]:
    """Return function(*task) for each task. `noun` names the tasks in the progress line."""
    from joblib import Parallel, delayed

    with progress(noun) as report:

        def handed_out() -> Iterator[Any]:
            for number, task in enumerate(tasks, 1):
                report(f"{number} of {len(tasks)}")
                yield delayed(function)(*task)

        return Parallel(n_jobs=n_jobs)(handed_out())
