"""Covariances, confidence intervals and tidy tables of one family's estimates."""

from __future__ import annotations

import numpy as np
import scipy

from l20dsl.dtypes import Floats
from l20dsl.errors import DataError
from l20dsl.language.supports import Support
from l20dsl.results.frames import Columns, joined
from l20dsl.results.part import INTERCEPT, Inference, Part
from l20dsl.results.selection import Selection


def inference(part: Part) -> Inference:
    """Return what intervals need, or say why a fit lacks it."""
    if part.uncertainty.inference is None:
        raise DataError(
            "this fit was saved in format version 1, which holds no covariance, so it has no "
            "intervals either; fit it again"
        )
    if not np.isfinite(part.uncertainty.inference.covariance).all():
        raise ValueError(
            "these coefficients are shrunken, and an interval would hide that bias; "
            "fit with refit=True, or use l20.infer"
        )
    return part.uncertainty.inference


def require_fixed_terms(selection: Selection) -> None:
    """Refuse intervals that the selection has made too narrow."""
    if selection.searched:
        raise ValueError(
            "these data chose the terms, so the usual intervals and p-values do not hold; "
            "use l20.infer (or model.infer), or pass naive=True to ignore the selection"
        )


def upper_share(level: float) -> float:
    """Return the probability below the upper end of a central interval."""
    if isinstance(level, str | None) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return (1 + level) / 2


def at_zero(values: Floats, centre: Floats, m: int, cuts: int) -> Floats:
    """Move the origin from the columns' centre to 0, along the middle axis of (b, P, any) values.

    That changes the intercept, or in its place the last `cuts` estimates.
    """
    moved, (b, _, width), s = values.copy(), values.shape, len(centre)
    shift = (centre @ values[:, m : m + m * s].reshape(b, s, m * width)).reshape(b, m, width)
    moved[:, slice(-cuts, None) if cuts else slice(m)] += shift if cuts else -shift
    return moved


def both_at_zero(matrices: Floats, centre: Floats, m: int, cuts: int) -> Floats:
    """`at_zero` for covariances, (b, P, P)."""
    return at_zero(at_zero(matrices, centre, m, cuts).mT, centre, m, cuts)


def covariance(part: Part) -> Floats:
    """Return each response's covariance over its lines, with the origin where every column is 0."""
    known, m, first = inference(part), part.layout.width, part.lines.start
    with np.errstate(over="ignore", invalid="ignore"):
        matrices = both_at_zero(known.covariance, known.centre, m, len(part.law.declaration.cuts))
    lost = known.freedom == 0
    matrices[lost[:, None] | lost[:, :, None]] = np.nan
    return matrices[:, first * m :, first * m :]


def coefficient_table(part: Part) -> Columns:
    """Return a line for each term and output, with its coefficient and standard errors."""
    terms, errors = np.array([INTERCEPT, *part.terms])[part.lines], part.uncertainty
    return {
        "term": terms.repeat(len(part.outputs)),
        "output": np.tile(part.outputs, len(terms)),
        "coef": part.coef[part.lines].ravel(),
        "stderr": errors.stderr[part.lines].ravel(),
        "model_stderr": errors.model_stderr[part.lines].ravel(),
    }


def interval_table(part: Part, level: float) -> Columns:
    """Return `coefficient_table` with t intervals and p-values, and lines for the constants."""
    known, share, names = inference(part), upper_share(level), part.layout.names
    q, count = len(names), part.coef.size // len(names)
    freedom = known.freedom[:, :count].reshape(q, len(part.coef), -1).swapaxes(0, 1)
    table = coefficient_table(part)
    tables = [table | _t_test(table["coef"], table["stderr"], freedom[part.lines].ravel(), share)]
    ranges, cuts = dict(part.law.declaration.constants), part.law.declaration.cuts
    variances = covariance(part).diagonal(axis1=1, axis2=2) if part.estimated else np.empty(0)
    for place, name in enumerate(part.estimated, -len(part.estimated)):
        shared = name in part.family.declaration.shared
        own = np.flatnonzero(np.isfinite(part.constants[name]) | (name not in cuts))
        own = own[:1] if shared else own
        values, freedom = part.constants[name][own], known.freedom[own, place]
        stderr = np.sqrt(variances[own, place])
        linked, slope = _link(values, ranges[name])
        shift = known.constant_shifts[own, place]
        test = _t_test(linked + shift, stderr * slope, freedom, share)
        test["lower"], test["upper"] = (
            np.fmin(test["lower"], linked),
            np.fmax(test["upper"], linked),
        )
        tables.append(
            {
                "term": [name] * len(values),
                "output": [", ".join(names)] if shared else np.take(names, own),
                "coef": values,
                "stderr": stderr,
                "model_stderr": known.constant_model_stderr[own, place],
                **test,
                **{end: _inverse_link(test[end], ranges[name]) for end in ("lower", "upper")},
            }
        )
    return joined(*tables)


def _t_test(values: Floats, stderr: Floats, freedom: Floats, share: float) -> Columns:
    """Return the interval and the two-sided p-value for 0. With no error, the data say nothing."""
    known = freedom > 0
    with np.errstate(all="ignore"):
        half = scipy.special.stdtrit(freedom, share) * stderr
        return {
            "lower": np.where(known, values - half, -np.inf),
            "upper": np.where(known, values + half, np.inf),
            "p": np.where(known, 2 * scipy.special.stdtr(freedom, -np.abs(values / stderr)), 1),
        }


def _link(values: Floats, within: Support) -> tuple[Floats, Floats]:
    """Return a constant on its range's link, the identity, a log or a logit, and the slope."""
    if np.isinf([within.lo, within.hi]).all():
        return values, np.ones_like(values)
    ends = [(sign, end) for sign, end in ((1, within.lo), (-1, within.hi)) if np.isfinite(end)]
    with np.errstate(all="ignore"):
        terms = [
            (sign * np.log(sign * (values - end)), sign / (values - end)) for sign, end in ends
        ]
    linked, slope = np.sum(terms, axis=0)
    return linked, slope


def _inverse_link(linked: Floats, within: Support) -> Floats:
    lo, hi = within.lo, within.hi
    with np.errstate(over="ignore"):
        if np.isfinite(lo):
            return lo + (
                (hi - lo) * scipy.special.expit(linked) if np.isfinite(hi) else np.exp(linked)
            )
        return hi - np.exp(-linked) if np.isfinite(hi) else linked
