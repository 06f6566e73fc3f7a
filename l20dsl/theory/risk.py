"""A fit against the truth: its Hellinger risk, and the fit of an oracle that knows the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.results.fit import Fit
from l20dsl.selection.arrays import fit
from l20dsl.theory.divergences import hellinger2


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
    """Return the mean over X's rows of h² between the fit and the true η, n × d.

    Both densities take the constants of `family`, by default the fit's own, so this measures the
    error in η alone. `offset` and `constants` are as in `Fit.predict`.
    """
    fitted = fit.predict(X, offset=offset, constants=constants, kind="eta")
    fitted, truth = fitted.reshape(len(fitted), -1), np.asarray(eta, np.float64)
    truth = truth[:, None] if truth.ndim == 1 else truth
    if truth.shape != fitted.shape:
        raise DataError(f"eta has shape {np.shape(eta)}, but the fit's has {fitted.shape}")
    family = family or fit.family
    # A constant runs over the rows and then the responses; a lone vector response has no such axis.
    lone = fit.layout.width > 1 and len(fit.responses) == 1
    values = {name: value for name, value in fit.constants.items() if name not in family.fixed}
    for name, value in (constants or {}).items():
        values[name] = (
            np.ravel(value) if lone else np.reshape(value, (len(np.atleast_1d(value)), -1))
        )
    return float(hellinger2(family, fitted, truth, constants=values).mean())
