"""A fit as plain data, and as a file."""

from __future__ import annotations

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from l20dsl.data.observations import Outcomes
from l20dsl.data.terms.columns import Recipes
from l20dsl.errors import DataError
from l20dsl.language.model import Specification
from l20dsl.language.model_records import to_record
from l20dsl.results.attributes import FitAttributes
from l20dsl.results.part import Inference, Part
from l20dsl.results.storage.entries import plain
from l20dsl.results.storage.files import Location, write_text

FORMAT = "l20dsl fit"
VERSION = 2
"""The format that `save` writes. `load` opens every format up to this one."""
MAX_BYTES = 1 << 30
"""The largest saved fit."""
LABELS = {str, int, float, bool}
"""The types of class label that JSON keeps. Other labels become text."""


def save(path: Location, fit: FitAttributes, declared: dict[str, Any]) -> None:
    """Write a fit as JSON. `declared` is the record of its family or its model."""
    record = {
        "format": FORMAT,
        "version": VERSION,
        **declared,
        "selection": vars(fit.selection)
        | {
            "drop_one": fit.selection.drop_one.get(),
            "runners_up": [other._asdict() for other in fit.runners_up],
        },
        "fits": [_part_record(part) for part in fit.parts],
        "p": fit.parts[0].p,
        "columns": fit.names,
    }
    text = json.dumps(plain(record), allow_nan=False) + "\n"
    if len(text) > MAX_BYTES:
        raise DataError(f"this fit would be over the limit of {MAX_BYTES >> 20} MB for a file")
    write_text(path, text)


def model_record(
    model: Specification, recipes: Recipes, outcomes: Outcomes, ids: Sequence[str]
) -> dict[str, Any]:
    """Return a model, and what its fit learnt of the table."""
    order = {factor: i for i, factor in enumerate(recipes.codings)}
    return {
        "model": to_record(model),
        "factors": [
            {"formula": factor.text, "levels": coding.levels, "numbers": coding.numbers}
            for factor, coding in recipes.codings.items()
        ],
        "products": {
            name: [{"factor": order[factor], "column": i} for factor, i in product]
            for name, product in recipes.products.items()
        },
        "fills": recipes.fills,
        "outcomes": outcomes,
        "ids": ids,
    }


def _part_record(part: Part) -> dict[str, Any]:
    errors, same = part.uncertainty, ("constants", "logliks", "sizes", "parameters", "troubles")
    return {
        "responses": vars(part.layout) | {"classes": _classes_record(part.layout.classes)},
        "support": part.support,
        "rows": part.coef[1:],
        "intercept": part.coef[0],
        **{name: getattr(part, name) for name in (*same, "fills", "correlation", "baselines")},
        "quasi": part.quasi,
        **vars(errors),
        "inference": errors.inference and _inference_record(errors.inference),
    }


def _inference_record(inference: Inference) -> dict[str, Any]:
    """Covariances can hold millions of numbers, so their lower triangles go as bytes."""
    lower = np.tri(inference.covariance.shape[1], dtype=bool)
    packed = (matrix[lower].astype("<f8").tobytes() for matrix in inference.covariance)
    return vars(inference) | {"covariance": [base64.b64encode(data).decode() for data in packed]}


def _classes_record(classes: Any) -> list[Any] | None:
    if classes is None:
        return None
    kept = classes.dtype.kind not in "mM" and {*map(type, classes.tolist())} <= LABELS
    return classes.tolist() if kept else [str(label) for label in classes]
