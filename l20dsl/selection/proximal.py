"""Run a proximal solver, with the bound on the Hessian that the families can prove."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from l20dsl import cache
from l20dsl.engine.problem import Block
from l20dsl.engine.proximal.descent import Descent
from l20dsl.engine.proximal.hard import HardDescent
from l20dsl.engine.proximal.paths import hard_path, shrinking_path
from l20dsl.engine.proximal.rules import GroupLasso, HardThreshold, KeepLargest, MaxNorm, Mcp, Scad
from l20dsl.engine.proximal.shrinking import ShrinkingDescent
from l20dsl.engine.solution import Answer
from l20dsl.language.declaration import Declaration
from l20dsl.selection.options import Options
from l20dsl.selection.report import Reporter

Penalties = tuple[float, ...] | None

_SHRINKING = {"l21": GroupLasso, "linf1": MaxNorm, "scad": Scad, "mcp": Mcp}
_MOST_SETTINGS = 64  # distinct values of the constants for which a bound is proved


def answer(reporter: Reporter, options: Options) -> Answer:
    """Solve the reporter's problem at the k or the penalty that the options give."""
    size = options.k if options.solver == "iiht" else options.penalty
    assert size is not None
    # With no penalty all the problems are one, and the hard rule's refit copes with separation.
    descent = _descent(reporter, options.k, options.solver in _SHRINKING and size > 0)
    ((_, found),) = _runs(descent, options.solver, [size])
    return _finished(descent, options, found)


def answers(
    reporter: Reporter, options: Options, k_max: int, penalties: Penalties
) -> tuple[list[Answer], Penalties]:
    """Follow a path, each fit from the one before; see `solvers.answers`."""
    descent = _descent(reporter, 0, options.solver in _SHRINKING)
    if options.solver == "iiht" or penalties:
        path = _runs(descent, options.solver, penalties or range(k_max + 1))
    elif isinstance(descent, ShrinkingDescent):
        path = shrinking_path(descent, _SHRINKING[options.solver], k_max)
    else:
        path = hard_path(descent, k_max)
    sizes, found = zip(
        *((size, _finished(descent, options, run)) for size, run in path), strict=True
    )
    return list(found), None if options.solver == "iiht" else sizes


def curvature_bound(declaration: Declaration, block: Block) -> float:
    """Return a proven bound on λmax(∇²φ) for all of a block's rows, or inf.

    A link or a constant that is still to be estimated voids it. A dispersion does not, since the
    engine works at a dispersion of 1 and rescales.
    """
    if not declaration.canonical or (block.unknown and not block.dispersion_only):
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


def _descent(reporter: Reporter, k: int | None, shrinks: bool) -> HardDescent | ShrinkingDescent:
    search = reporter.search
    if any(block.correlated for block in search.problem.blocks):
        raise ValueError('responses with an estimated covariance need solver="swap"')
    if k is not None and k < len(search.origin.support):
        search.best(k)  # raises the error for a domain that so few columns cannot reach
    families = (observed.family.declaration for observed in reporter.regression.observed)
    bound = max(map(curvature_bound, families, search.problem.blocks))
    return (ShrinkingDescent if shrinks else HardDescent)(search.refitter, bound, search.clock)


def _runs(
    descent: HardDescent | ShrinkingDescent, solver: str, sizes: Iterable[float]
) -> Iterator[tuple[float, Answer]]:
    for size in sizes:
        if isinstance(descent, ShrinkingDescent):
            yield size, descent.run(_SHRINKING[solver](size, descent.curvature))
        else:
            yield (
                size,
                descent.run(KeepLargest(int(size)) if solver == "iiht" else HardThreshold(size)),
            )


def _finished(descent: Descent[Any], options: Options, found: Answer) -> Answer:
    """Refit if that was asked for, and say in the summary's notes how the answer came about."""
    floor = "no bound on the Hessian is proven"
    if descent.bound < math.inf:
        floor = f"the Hessian's proven bound is {descent.bound:g}"
    notes = {"step": f"{found.step:.4g} after {len(found.history) - 1} iterations; {floor}"}
    if options.refit:
        notes["shrinkage"] = "undone by a refit on the selected rows"
        return replace(found, solution=descent.unshrunken(), charge=0.0, notes=notes)
    if shrunken := isinstance(descent, ShrinkingDescent):
        notes["shrinkage"] = "the coefficients are shrunken, so they have no standard errors"
    return replace(found, notes=notes, shrunken=shrunken)
