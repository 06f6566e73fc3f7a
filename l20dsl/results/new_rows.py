"""New data, checked against a fit and laid out as its kernel takes it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from l20dsl.data.matrices import as_array, as_design, column_names, select_columns
from l20dsl.data.per_row import read_constants, read_offset
from l20dsl.dtypes import Floats, Ints
from l20dsl.engine.predictors import refuse_cell
from l20dsl.engine.problem import Block
from l20dsl.errors import DataError
from l20dsl.family import Constants
from l20dsl.selection.regression import Observed, read_block

if TYPE_CHECKING:
    from l20dsl.results.fit import Fit


def parameters(
    fit: Fit, values: Floats, offset: Any, constants: Constants
) -> tuple[Floats, Floats]:
    """Return η, (q, m, n), and the constants, (q, c, n or 1), from the columns in use, (s, n)."""
    layout = fit.layout
    q, m, n = len(layout.names), layout.width, values.shape[1]
    if layout.offset and offset is None:
        raise DataError("this fit had an offset, so new data needs one too: pass offset=")
    for name in set(layout.per_row) - set(constants or ()):
        raise DataError(f'this fit had {name} for each row: pass constants={{"{name}": values}}')
    eta = (fit.rows.T @ values + fit.intercept[:, None]).reshape(q, m, n)
    if offset is not None:
        eta += read_offset(offset, n, q, m)
    return eta, read_constants(fit.family, constants, n, q, _known(fit, constants))[0]


def responses(fit: Fit, Y: Any, eta: Floats, constants: Constants, rows: Ints | None) -> Block:
    """Check the responses that go with η, matching a frame's columns by name."""
    layout, given = fit.layout, column_names(Y) or ()
    if layout.named and len(given) > 1:
        labels = layout.classes is not None and layout.names[0] in given
        Y = select_columns(Y, layout.names if labels else layout.columns, "Y")
    observed = Observed(fit.family, Y, None, constants)
    block, _ = read_block(observed, eta.shape[2], rows, _known(fit, constants), layout.classes, 0)
    if (block.q, block.m) != eta.shape[:2]:
        raise DataError(f"Y must have the fit's columns: {', '.join(layout.columns)}")
    return block


def losses(block: Block, eta: Floats) -> Floats:
    """Return −loglik of each of a block's rows, at η (q, m, n)."""
    terms, base = block.kernel.prepare(block.y, block.constants)
    each = [block.kernel.evaluate(*at)[0] for at in zip(eta, terms, strict=True)]
    return (each + base).sum(axis=0)


def _known(fit: Fit, constants: Constants) -> dict[str, Floats]:
    """Return the fitted constants that new data does not bring values of its own for."""
    return {name: v for name, v in fit.constants.items() if name not in (constants or ())}


def columns_in_use(fit: Fit, X: Any) -> Floats:
    """Return the columns of the support as rows, matched by name where there are names."""
    if fit.names and column_names(X):
        if not len(fit.support):
            return np.empty((0, len(as_array(X, "X"))))
        names, columns = tuple(fit.selected), np.arange(len(fit.support))
        design = as_design(select_columns(X, names), names)
    else:
        design, columns = as_design(X, None), fit.support
        if design.shape[1] != fit.p:
            raise DataError(f"the fit has {fit.p} columns, but X has {design.shape[1]}")
    values = np.empty((len(columns), design.shape[0]))
    design.gather(columns, None, values)
    for j in np.flatnonzero(~np.isfinite(values).all(axis=1)):
        refuse_cell(values[j], fit.support[j], fit.names)
    return values
