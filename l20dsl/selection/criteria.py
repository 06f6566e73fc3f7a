"""Information criteria along a path."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from l20dsl.dtypes import Floats
from l20dsl.engine.glm.information import information
from l20dsl.engine.solution import Solution
from l20dsl.selection.options import DEFAULT_ALPHA
from l20dsl.selection.report import Reporter
from l20dsl.selection.size.tails import quadratic_form_quantile


def criteria(reporter: Reporter, solutions: Sequence[Solution]) -> dict[str, Floats]:
    """Return AIC, BIC and EBIC for the fits of a path."""
    deviance, n = _deviances(reporter, solutions)
    problem, counts = reporter.working.problem, np.array([*map(reporter.parameters, solutions)])
    searched = []
    for solution, added in zip(solutions, counts - counts[0], strict=True):
        subsets = math.log(math.comb(len(problem.groups), len(solution.support)))
        spare = n - len(problem.columns(solution.support)) - 2
        # Where n is small beside log p, the best subsets of pure noise outgrow the usual charge.
        noise = _noise_gain(subsets, int(added)) * n / max(spare, 1) if added > 0 else 0.0
        searched.append(max(2 * subsets, noise - added * math.log(n)))
    bic = deviance + math.log(n) * counts
    return {"aic": deviance + 2 * counts, "bic": bic, "ebic": bic + searched}


def _noise_gain(log_subsets: float, parameters: int) -> float:
    """Return a bound that the largest of so many χ² variables seldom passes."""
    level = 2 * (log_subsets - math.log(DEFAULT_ALPHA))
    z = math.sqrt(level - math.log(2 * math.pi * level))
    return quadratic_form_quantile(np.ones(1), parameters, z)


def _deviances(reporter: Reporter, solutions: Sequence[Solution]) -> tuple[Floats, float]:
    """Return −2·loglik in units where a useless parameter gains about 1, and the effective n.

    Each step's gain is divided by the design effect, and for a quasi-likelihood by the dispersion.
    Noise that has entered makes the design effect look small, so it is the largest seen so far.
    """
    regression, total = reporter.regression, reporter.working.problem.predictors.total
    quasi = [not observed.family.declaration.has_density for observed in regression.observed]
    sampling = regression.sampling.in_use
    if sampling.simple and not any(quasi):
        return np.array([-2 * solution.loglik for solution in solutions]), total
    unscaled = np.repeat(quasi, [block.q for block in reporter.working.problem.blocks])
    logliks = np.array([np.concatenate([e.logliks for e in s.estimates]) for s in solutions])
    dispersion, effect = np.array([_spreads(reporter, s) for s in solutions]).transpose(2, 0, 1)
    effect = np.maximum.accumulate(np.maximum(effect, total / sampling.effective))
    dispersion = np.maximum(dispersion, 1e-22 * dispersion[0] + 1e-300)
    # With the logarithmic mean of a step's two dispersions, least squares gains n·log(RSS/RSS′).
    fall = np.diff(np.log(dispersion), axis=0) + 1e-300
    between = np.where(unscaled, dispersion[:-1] * (np.expm1(fall) / fall), 1)
    start = np.where(unscaled, 0, logliks[0]) / effect[0]
    steps = np.vstack((start, np.diff(logliks, axis=0) / (between * effect[:-1])))
    return -2 * steps.sum(axis=1).cumsum(), max(total / effect[0].mean(), 2)


def _spreads(reporter: Reporter, solution: Solution) -> list[tuple[float, float]]:
    """Return each response's dispersion, and the design effect of its summed score."""
    sampling, A = reporter.regression.sampling.in_use, reporter.working.matrix(solution.support)
    spreads = []
    for block, estimate in zip(reporter.working.problem.blocks, solution.estimates, strict=True):
        for r in range(block.q):
            score, W, *_ = information(block, estimate, r, A, observed=False, held=True)
            trace = (W[0].sum(axis=0) + (W[1::2] * W[2::2]).sum(axis=(0, 1))) @ sampling.mass
            square = np.square(score).sum(axis=0) @ sampling.mass + 1e-300
            clustered = np.square(sampling.contributions(score)).sum()
            spreads.append((square / (abs(trace) + 1e-300), clustered / square))
    return spreads
