"""Time calls side by side, on a noisy machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import workloads

from l20dsl import Family, families


def median_time(
    call: Callable[[], Any], seconds: float = 0.5, once: bool = False
) -> tuple[float, Any]:
    """Return the median time of a call, repeated for about `seconds`, and its result.

    The first call may compile or fill caches, so it is not counted, unless `once` is true and it
    took over three seconds.
    """

    def timed() -> tuple[float, Any]:
        start = time.perf_counter()
        result = call()
        return time.perf_counter() - start, result

    first, result = timed()
    times = [first] if once and first > 3 else []
    while sum(times) < seconds:
        times.append(timed()[0])
    return statistics.median(times), result


def family_of(problem: workloads.Problem) -> Family:
    """Return the family whose loss the peers minimise: least squares for the Gaussian."""
    family = getattr(families, problem.family)
    return family.given(variance=1) if problem.family == "gaussian" else family


def true_rows(problem: workloads.Problem, support: np.ndarray) -> int:
    """Count the true rows in a support."""
    return len(np.intersect1d(support, problem.support))


def pass_time(X: np.ndarray) -> float:
    """Return the time to read X once, on one core, as numpy's fastest reduction does."""
    return median_time(X.max, 0.05)[0]
