"""New rows, matched to the columns and responses that a fit was made from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from l20dsl.data.containers import as_table
from l20dsl.data.missing import ONLY_FILL, refuse_missing
from l20dsl.data.per_row import refuse_cells
from l20dsl.data.responses import Layout, Observed, Responses, read_responses
from l20dsl.data.tables import Names, Table
from l20dsl.dtypes import Bools, Floats, Ints
from l20dsl.errors import DataError
from l20dsl.family import Family
from l20dsl.language.model import Specification


def columns_in_use(
    X: Any,
    names: Names | None,
    p: int,
    support: Ints,
    fills: Floats | None = None,
    gaps: bool = False,
) -> Floats:
    """Return the columns of the support as rows, (s, n), matched by name where there are names.

    A missing cell takes its column's entry of `fills`, or stays NaN if there may be `gaps`.
    """
    table = as_table(X, "X")
    if names and table.names:
        wanted = [names[j] for j in support.tolist()]
        table = table if all(name in table for name in wanted) else table.matching(names)
        part = table.select(wanted)
    else:
        table = table.without(table.row_names)
        if table.width != p:
            raise DataError(f"the fit has {p} columns, but X has {table.width}")
        part = table.take(support)
    values = np.array((part if fills is None else part.filled(fills)).block().T, np.float64)
    if not np.isfinite(values).all():
        refuse_cells(np.isinf(values), values, part, "is not a finite number")
        if not gaps:
            refuse_missing(part, advice=ONLY_FILL)
    return values


def model_table(data: Any, model: Specification, names: Names | None) -> Table:
    """Return new data for a model whose terms expanded to these columns, unless it is read."""
    if isinstance(data, Table):
        return data
    return as_table(data).matching({*model.variables, *(names or ())})


def new_responses(
    family: Family,
    layout: Layout,
    Y: Any,
    n: int,
    known: Mapping[str, Any],
    constants: Mapping[str, Any] | None = None,
    event: Any = None,
    used: Bools | None = None,
) -> Responses:
    """Check responses like those of a fit, matching a frame's columns by name.

    If the fit left its missing responses out, then these may have some too.
    """
    if layout.event and event is None:
        raise DataError(
            "this fit had an event for each row, so new data needs one too: pass event="
        )
    table = as_table(Y, "Y")
    if layout.named and len(table.names) > 1:
        table = table.matching({*layout.names, *layout.columns})
        labelled = layout.classes is not None and layout.names[0] in table
        table = table.select(layout.names if labelled else layout.columns)
    observed = Observed(family, table, None, constants, None, event).tabulated(n)
    if layout.missing == "error":
        refuse_missing(table, *observed.companions.values(), advice="")
    responses = read_responses(observed, known, used, layout)
    if (len(responses.y), responses.layout.width) != (len(layout.names), layout.width):
        raise DataError(f"Y must have the fit's columns: {', '.join(layout.columns)}")
    return replace(responses, layout=layout)
