"""Checked responses, as the block that the engine fits or scores."""

from __future__ import annotations

import numpy as np

from l20dsl.compiler import partial
from l20dsl.data.responses import Responses
from l20dsl.dtypes import Floats
from l20dsl.engine.glm.constants import from_line
from l20dsl.engine.problem import Block, Unknown


def as_block(responses: Responses, mass: Floats, repeats: Floats, fixed: int = 0) -> Block:
    """Return the block on rows of this mass and these repeats, beside so many fixed columns."""
    declaration, present = responses.likelihood.declaration, responses.present
    weights = mass[None] if present is None else present * mass
    constants, unknown = responses.constants.copy(), []
    for place in responses.unknown:
        name, support = declaration.constants[place]
        unknown.append(Unknown(place, support.lo, support.hi, name in declaration.shared))
        if np.isnan(constants[0, place, 0]):
            constants[:, place] = from_line(0.0, unknown[-1])
    enters = np.ones((responses.layout.width, fixed + 1), bool)
    if responses.enters is not None:
        enters[:, -responses.enters.shape[1] :] = responses.enters
    if declaration.partial:
        event = constants[:, -1] if responses.layout.event else None
        constants = partial.constants(event, weights, repeats, len(responses.y))
        enters[:, : min(fixed, 1)] = False  # the baseline hazard takes the intercept's place
    kernel, y, offset = responses.likelihood.kernel, responses.y, responses.offset
    facts = all(support.discrete for support in declaration.supports), declaration.correlated
    return Block(kernel, y, offset, constants, tuple(unknown), enters, weights, *facts)
