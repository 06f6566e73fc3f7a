"""Time calls side by side, on a noisy machine."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import workloads

from l20dsl import Family, families


def median_time(call: Callable[[], Any], seconds: float = 0.3) -> tuple[float, Any]:
    """Return the median time of a call, repeated for about `seconds`, and its result.

    The first call may compile or fill caches, so it counts only if it is the only one.
    """
    times: list[float] = []
    while not times or ((sum(times) < seconds or len(times) < 2) and times[0] < 10 * seconds):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times), result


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
