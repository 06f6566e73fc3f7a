"""Independent fits, run by joblib if the user asks for that, and otherwise on our own threads."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from l20dsl.engine.threads import spread
from l20dsl.progress import progress

T = TypeVar("T")


def in_parallel(
    function: Callable[..., T],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None,
    noun: str,
    work: float = 0.0,
) -> list[T]:
    """Return function(*task) for each task.

    `noun` names the tasks in the progress line, and `work` estimates the multiply-adds of one.
    """
    with progress(noun) as report:

        def counted(items: Any) -> Iterator[Any]:
            for number, item in enumerate(items, 1):
                report(f"{number} of {len(tasks)}")
                yield item

        # Whoever has configured joblib has imported it.
        joblib = sys.modules.get("joblib")
        if n_jobs is None and not (joblib and joblib.effective_n_jobs(None) > 1):
            return list(counted(spread(lambda task: function(*task), tasks, work)))
        from joblib import Parallel, delayed

        return Parallel(n_jobs=n_jobs)(delayed(function)(*task) for task in counted(tasks))
