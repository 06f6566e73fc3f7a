"""Responses drawn from a model at given coefficients."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from l20dsl.data.observations import constants_of, offset_of
from l20dsl.data.per_row import read_constants, read_offset
from l20dsl.data.tables import Table
from l20dsl.data.terms.model_matrix import ModelMatrix
from l20dsl.dtypes import Floats
from l20dsl.errors import DataError, DeclarationError
from l20dsl.language.declaration import Shape
from l20dsl.language.model import Observation
from l20dsl.results.part import INTERCEPT


def simulate(
    observations: Sequence[Observation],
    matrix: ModelMatrix,
    table: Table,
    coef: Mapping[str, Mapping[str, Any]],
    seed: Any,
) -> dict[str, Any]:
    """See `Model.simulate`."""
    from l20dsl import distribution

    keys = [", ".join(columns) for o in observations for columns in o.responses]
    if not isinstance(coef, Mapping) or not all(isinstance(v, Mapping) for v in coef.values()):
        raise DataError(f"coef is a dict of dicts, such as {{{keys[0]!r}: {{{INTERCEPT!r}: 1}}}}")
    if unknown := [key for key in coef if key not in keys]:
        raise DataError(f"coef: {unknown[0]!r} is not among the responses {keys}")
    rng = np.random.default_rng(seed)
    draws: dict[str, Any] = {}
    for observation in observations:
        family, q = observation.family, len(observation.responses)
        if free := [name for name in family.declaration.constant_names if name not in family.fixed]:
            raise DeclarationError(f"to simulate {family.name}, fix it with .given({free[0]}=...)")
        constants, _ = read_constants(
            family, constants_of(observation, table), table.n, q, family.fixed
        )
        given = [coef.get(", ".join(columns), {}) for columns in observation.responses]
        eta = np.array([_eta(observation, matrix, table, own) for own in given])
        if (offset := offset_of(observation, table)) is not None:
            eta += read_offset(offset, table.n, q, eta.shape[1])
        for r, columns in enumerate(observation.responses):
            values = distribution.sample(family.declaration, eta[r], constants[r], rng)
            values = values.argmax(axis=0)[None] if observation.labelled else values
            draws |= zip(columns, values, strict=True)
    return draws


def _eta(
    observation: Observation, matrix: ModelMatrix, table: Table, given: Mapping[str, Any]
) -> Floats:
    """Return one response's linear predictor, (m, n), without its offset."""
    declaration = observation.family.declaration
    try:
        rows = {name: np.asarray(value, np.float64).ravel() for name, value in given.items()}
    except (TypeError, ValueError):
        raise DataError("coef must hold numbers") from None
    if observation.labelled:
        m = max([2, *map(len, rows.values())])
    else:
        m = len(observation.columns) if declaration.shape is Shape.ANY_LENGTH else declaration.width
    observation.check_width(m)
    enters, eta = matrix.enters(observation.predictors), np.zeros((m, table.n))
    for name, row in rows.items():
        if len(row) != m or not np.isfinite(row).all():
            raise DataError(f"coef: {name!r} needs {m} finite number(s), one for each of η's")
        if name == INTERCEPT:
            eta += row[:, None]
            continue
        if name not in matrix.names:
            raise DataError(f"coef: there is no column {name!r}; model.columns(data) lists them")
        entering = enters[:, min(matrix.names.index(name), len(matrix.kept))]
        if row[~np.broadcast_to(entering, m)].any():
            raise DataError(f"coef: {name!r} is not in that predictor of {observation.columns[0]}")
        eta += row[:, None] * matrix.recipes.evaluate([name], table)[name]
    return eta
