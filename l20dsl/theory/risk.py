"""A fit against the truth: its Hellinger risk, and the fit of an oracle that knows the rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from l20dsl.distribution import require_inside
from l20dsl.distribution.layout import lay_out
from l20dsl.distribution.members import Member
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.family import Family
from l20dsl.language.declaration import Shape
from l20dsl.results.fit import Fit
from l20dsl.results.new_rows import NewRows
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
    part = fit.parts[0]
    family, ours = (family or part.law).sized(width=part.layout.width), part.law.declaration
    own = {name: x for name, x in (constants or {}).items() if name in ours.constant_names}
    rows, theirs = NewRows.read(part, fit.source, X, offset, own or None), family.declaration
    (q, m, n), truth = rows.eta.shape, np.asarray(eta, np.float64)
    width = m if theirs.shape is Shape.ANY_LENGTH else theirs.width
    if truth.shape not in ((n, q * width), (n,) * (q * width == 1)):
        raise DataError(f"eta has shape {np.shape(eta)}, but the truth's must be {(n, q * width)}")
    family.kernel  # noqa: B018
    pairs = []
    for r, true in enumerate(truth.reshape(n, q, width).transpose(1, 0, 2)):
        values: dict[str, Any] = dict(zip(ours.constant_names, rows.constants[r], strict=True))
        others = {k: x for k, x in (constants or {}).items() if k not in own}
        given = {k: x for k, x in family.fixed.items() if not isinstance(x, str)}
        values |= {k: np.resize(x, q)[r] for k, x in given.items()}
        values |= {k: np.broadcast_to(np.transpose(x), (q, n))[r] for k, x in others.items()}
        values = {k: x for k, x in values.items() if k in (*theirs.constant_names, *others)}
        at = lay_out(theirs, values, true[:, 0] if theirs.elementwise else true)
        fitted = require_inside(ours, rows.eta[r], rows.constants[r])
        fitted = fitted.with_total(values["total"]) if "total" in others else fitted
        pairs.append((require_inside(theirs, at.eta, at.constants), fitted))
    if part.correlation is None:
        distance = np.sum([bhattacharyya_between(*pair) for pair in pairs], axis=0)
    else:
        distance = _between_normals(pairs, part.correlation)
    return float(-np.expm1(-distance).mean())


def _between_normals(pairs: list[tuple[Member, Member]], correlation: Floats) -> Floats:
    """Return J = δᵀS⁻¹δ/8 + ½·log(det S/√(det A·det B)), where S = (A + B)/2.

    The truth has the fitted correlation if its family has one, and is otherwise independent.
    """
    true, fitted = (member.declaration for member in pairs[0])
    if true.key != fitted.key:
        raise DeclarationError(f"the risk of {fitted.name} needs a normal truth, not {true.name}")
    gaps = np.column_stack([a.eta[0] - b.eta[0] for a, b in pairs])
    own = correlation if true.correlated else np.eye(len(pairs))
    A, B = (
        scales[:, :, None] * matrix * scales[:, None]
        for members, matrix in zip(zip(*pairs, strict=True), (own, correlation), strict=True)
        for scales in [np.sqrt(np.column_stack([m.named["variance"] for m in members]))]
    )
    middle, a, b = (np.linalg.slogdet(matrix)[1] for matrix in ((A + B) / 2, A, B))
    squares = np.einsum("ni,ni->n", gaps, np.linalg.solve((A + B) / 2, gaps[..., None])[..., 0])
    return squares / 8 + middle / 2 - (a + b) / 4
