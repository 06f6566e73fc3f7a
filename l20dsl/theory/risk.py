"""A fit against the truth: its Hellinger risk, and the fit of an oracle that knows the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.distribution import require_inside
from l20dsl.distribution.layout import lay_out
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.results.fit import Fit
from l20dsl.selection.arrays import fit
from l20dsl.theory.divergences import bhattacharyya_between


def oracle(X: Any, Y: Any, family: Family, support: Sequence[int | str], **options: Any) -> Fit:
    """Return the maximum-likelihood fit on the columns in `support`, by index or name.

    The options are those of `fit` that describe the data, such as `weights`, `offset` and `ridge`.
    As nothing is selected, the columns count as kept and `.k` is 0.
    """
    found = fit(X, Y, family, k=0, keep=[*support, *options.pop("keep", ())], **options)
    return found.with_selection(replace(found.selection, rule="the oracle's rows are kept"))


def hellinger_risk(
    fit: Fit,
    X: Any,
    eta: ArrayLike,
    *,
    family: Family | None = None,
    offset: Any = None,
    constants: Mapping[str, Any] | None = None,
) -> float:
    """Return the mean over X's rows of h² between the fitted density and the true one.

    The truth is `family`, by default the fit's own, at η, n × d. A constant that it leaves open is
    taken from the fit. `offset` and `constants` are as in `Fit.predict`.
    """
    family, ours = family or fit.family, fit.family.declaration
    own = {name: x for name, x in (constants or {}).items() if name in ours.constant_names}
    rows = fit._at(X, offset, own or None)
    fitted, tables = rows.eta, rows.constants
    (q, m, n), truth = fitted.shape, np.asarray(eta, np.float64)
    theirs = family.declaration
    width = m if theirs.shape is Shape.ANY_LENGTH else theirs.width
    if truth.shape not in ((n, q * width), (n,) * (q * width == 1)):
        raise DataError(f"eta has shape {np.shape(eta)}, but the truth's must be {(n, q * width)}")
    family.kernel  # noqa: B018
    total = np.zeros(n)
    for r, true in enumerate(truth.reshape(n, q, width).transpose(1, 0, 2)):
        values: dict[str, Any] = dict(zip(ours.constant_names, tables[r], strict=True))
        for name, given in family.fixed.items():
            if not isinstance(given, str):
                values[name] = given[r] if isinstance(given, tuple) and len(given) == q else given
        for name, given in (constants or {}).items():
            if name not in own:
                values[name] = np.broadcast_to(np.transpose(given), (q, n))[r]
        values = {name: x for name, x in values.items() if name in theirs.constant_names}
        at = lay_out(theirs, values, true[:, 0] if theirs.elementwise else true)
        total += bhattacharyya_between(
            require_inside(theirs, at.eta, at.constants), require_inside(ours, fitted[r], tables[r])
        )
    return float(-np.expm1(-total).mean())
