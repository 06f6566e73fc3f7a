"""`l20.compare`: fits of the same responses, side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from l20dsl.errors import DataError
from l20dsl.results import summary
from l20dsl.results.fit import Fit
from l20dsl.results.part import Part

if TYPE_CHECKING:
    import pandas as pd


def compare(*fits: Fit) -> pd.DataFrame:
    """Return a line for each fit, with its `loglik`, `parameters`, `aic` and `bic`.

    Where a fit and the one before it are nested, and neither chose its own terms, `statistic`,
    `df` and `p` give their likelihood-ratio test. Elsewhere they are NaN, and `note` says why.
    With weights or clusters, the criteria divide loglik and n by the fits' largest design effect.
    """
    import pandas as pd

    if len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits):
        raise TypeError("compare takes two or more fits, as in l20.compare(small, large)")
    for number, fit in enumerate(fits):
        if not _same_responses(fits[0], fit):
            raise DataError(
                f"fits 0 and {number} are not of the same responses, rows and weights, "
                "so their likelihoods cannot be compared"
            )
    tests = [{"note": ""}, *map(_test, fits, fits[1:])]
    effect = max(map(_design_effect, fits))
    lines = [_line(fit, effect) | test for fit, test in zip(fits, tests, strict=True)]
    return pd.DataFrame(lines, columns=[*_line(fits[0], effect), "statistic", "df", "p", "note"])


def _design_effect(fit: Fit) -> float:
    """Return how many of the observations are worth one that is sampled independently."""
    known = [part.uncertainty.inference for part in fit.parts]
    effects = np.concatenate([each.design_effects if each else [1.0] for each in known])
    return np.fmax(effects, fit.selection.n / fit.selection.effective).mean()


def _line(fit: Fit, design_effect: float) -> dict[str, Any]:
    deviance = np.nan if fit.quasi else -2 * fit.loglik / design_effect
    return {
        "family": ", ".join(map(summary.describe, fit.parts)),
        "k": fit.k,
        "loglik": fit.loglik,
        "parameters": fit.parameters,
        "aic": deviance + 2 * fit.parameters,
        "bic": deviance + np.log(max(fit.selection.n / design_effect, 2)) * fit.parameters,
    }


def _test(first: Fit, second: Fit) -> dict[str, Any]:
    small, large = sorted((first, second), key=lambda fit: fit.parameters)
    if obstacle := _obstacle(small, large):
        return {"note": f"no test: {obstacle}"}
    statistic, df = max(2 * (large.loglik - small.loglik), 0), large.parameters - small.parameters
    return {"statistic": statistic, "df": df, "p": scipy.special.chdtrc(df, statistic), "note": ""}


def _obstacle(small: Fit, large: Fit) -> str | None:
    """Return why twice the gain in log-likelihood is not χ², if it is not."""
    for fit in small, large:
        selection = fit.selection
        faults = {
            "a fit from format version 1 does not tell": _checksums(fit) is None,
            "these data chose the terms": selection.searched,
            "a quasi-likelihood has no scale; see intervals": fit.quasi,
            "with weights or clusters, see intervals": selection.weighted or selection.clusters,
            "the coefficients are shrunken": selection.penalised,
            "a fit is separated, at a boundary or not converged": not fit.converged
            or any(part.troubles for part in fit.parts),
        }
        if found := [fault for fault, holds in faults.items() if holds]:
            return found[0]
    alike = len(small.parts) == len(large.parts) and small.parameters < large.parameters
    return None if alike and all(map(_nested, small.parts, large.parts)) else "not nested"


def _nested(small: Part, large: Part) -> bool:
    """Whether the large fit can be the small one, by values inside the parameters' ranges."""
    inner, outer = small.uncertainty.inference, large.uncertainty.inference
    if inner is None or outer is None:
        return False
    wider, added = large.family.declaration, 0
    while wider != small.family.declaration and wider.base and wider.width > wider.base.width:
        wider, added = wider.base, added + 1  # a modelled constant holds the constant one
    fixed, ranges = small.family.fixed, dict(wider.constants)
    if (
        wider != small.family.declaration
        or any(fixed.get(name) != value for name, value in large.family.fixed.items())
        or any(np.isin(fixed[name], (ranges[name].lo, ranges[name].hi)).any() for name in fixed)
        or not _close(inner.response_checksums, outer.response_checksums).all()
    ):
        return False
    q, m = len(small.logliks), small.layout.width
    used = small.coef.reshape(-1, q, m) != 0
    offered = large.coef.reshape(-1, q, m + added)[:, :, :m] != 0
    same = _close(*np.ix_(*(np.append(np.pi, i.column_checksums) for i in (inner, outer))))
    return bool((np.tensordot(same, offered, 1) >= used).all())


def _same_responses(first: Fit, second: Fit) -> bool:
    sizes = [np.sort(np.concatenate([p.sizes for p in fit.parts])) for fit in (first, second)]
    if len(sizes[0]) != len(sizes[1]) or not _close(*sizes).all():
        return False
    if len({sum(len(part.baselines) for part in fit.parts) for fit in (first, second)}) > 1:
        raise DataError("a partial likelihood cannot be compared with a full one")
    own, other = _checksums(first), _checksums(second)
    return own is None or other is None or bool(_close(own, other).all())


def _checksums(fit: Fit) -> Any:
    known = [part.uncertainty.inference for part in fit.parts]
    sums = [each.response_checksums[:, 0] for each in known if each]
    return np.sort(np.concatenate(sums)) if sums else None


def _close(first: Any, second: Any) -> Any:
    return np.isclose(first, second, rtol=1e-10, atol=0)
