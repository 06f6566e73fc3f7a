"""Run "pg", "iiht" or "l21", with the bound on the Hessian that the families can prove."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from l20dsl import cache
from l20dsl.engine.problem import Answer, Block
from l20dsl.engine.proximal.descent import Descent
from l20dsl.engine.proximal.penalties import hard_path, soft_path
from l20dsl.engine.proximal.rules import HardThreshold, KeepLargest, Rule, SoftThreshold
from l20dsl.language.declaration import Declaration
from l20dsl.selection.options import Options
from l20dsl.selection.report import Reporter

Penalties = tuple[float, ...] | None

_MOST_SETTINGS = 64  # distinct values of the constants for which a bound is proved


def answer(reporter: Reporter, options: Options) -> Answer:
    """Solve the reporter's problem at the k or the penalty that the options give."""
    size = options.k if options.solver == "iiht" else options.penalty
    assert size is not None
    descent = _descent(reporter, options.k)
    return _finished(descent, options, descent.run(_rule(options.solver, size)))


def answers(
    reporter: Reporter, options: Options, k_max: int, penalties: Penalties
) -> tuple[list[Answer], Penalties]:
    """Follow a path, each fit from the one before; see `solvers.answers`."""
    descent = _descent(reporter, 0)
    if options.solver == "iiht" or penalties:
        runs = (descent.run(_rule(options.solver, size)) for size in penalties or range(k_max + 1))
        return [_finished(descent, options, run) for run in runs], penalties
    path = (soft_path if options.solver == "l21" else hard_path)(descent, k_max)
    steps = [(penalty, _finished(descent, options, run)) for penalty, run in path]
    return [found for _, found in steps], tuple(penalty for penalty, _ in steps)


def curvature_bound(declaration: Declaration, block: Block) -> float:
    """Return a proven bound on λmax(∇²φ) for all of a block's rows, or inf.

    A link or a constant that is still to be estimated voids it. A dispersion does not, since the
    engine works at a dispersion of 1 and rescales.
    """
    if not declaration.canonical or (block.unknown and not block.scaled):
        return math.inf
    q, c, n = block.constants.shape
    table = np.moveaxis(block.constants, 1, 2).reshape(q * n, c)
    settings = set(map(tuple, table.tolist()))
    if len(settings) > _MOST_SETTINGS:
        return math.inf
    return max(_proven(declaration, constants) for constants in settings)


@lru_cache(maxsize=1024)
def _proven(declaration: Declaration, constants: tuple[float, ...]) -> float:
    def prove() -> float:
        from l20dsl.compiler.bounds.hessian import hessian_bound

        return hessian_bound(declaration, constants).value

    return cache.remembered(f"{declaration.key}.{cache.digest(constants)}.bound", prove)


def _descent(reporter: Reporter, k: int | None) -> Descent:
    search = reporter.search
    if k is not None and k < len(search.origin.support):
        search.best(k)  # raises the error for a domain that so few columns cannot reach
    families = (observed.family.declaration for observed in reporter.regression.observed)
    bound = max(map(curvature_bound, families, search.problem.blocks))
    return Descent(search.refitter, search.origin, bound, search.clock)


def _rule(solver: str, size: float) -> Rule:
    if solver == "iiht":
        return KeepLargest(int(size))
    # With no penalty the two problems are one, and the hard rule's refit copes with separation.
    return SoftThreshold(float(size)) if solver == "l21" and size else HardThreshold(float(size))


def _finished(descent: Descent, options: Options, found: Answer) -> Answer:
    """Refit if that was asked for, and say in the summary's notes how the answer came about."""
    floor = "no bound on the Hessian is proven"
    if descent.bound < math.inf:
        floor = f"the Hessian's proven bound is {descent.bound:g}"
    notes = {"step": f"{found.step:.4g} after {len(found.history) - 1} iterations; {floor}"}
    if options.refit:
        found = replace(found, solution=descent.unshrunken(), charge=0.0, shrunken=False)
        notes["shrinkage"] = "undone by a refit on the selected rows"
    elif found.shrunken:
        notes["shrinkage"] = "the coefficients are shrunken, so they have no standard errors"
    return replace(found, notes=notes)
