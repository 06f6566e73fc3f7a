"""A declaration under test, at one set of constants."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from l20dsl.distribution.members import Member, show
from l20dsl.dtypes import Floats
from l20dsl.errors import DeclarationError

_INNER_SHARE = 0.4


@dataclass(frozen=True)
class Trial(Member):
    """A root whose rows are probes, which run from the middle of its domain outwards."""

    def inner(self, count: int) -> Trial:
        """Return up to `count` probes of moderate size, where numerics are safe."""
        places = (np.arange(count) + 0.5) / count * _INNER_SHARE * self.n
        return self.rows(np.unique(places.astype(int)))

    def error(self, message: str) -> DeclarationError:
        """Return the error that refuses the declaration."""
        return DeclarationError(f"{self.declaration.name}: {message}")

    def where(self, point: Floats, name: str = "theta") -> str:
        """Write θ, or a point of another name, and the constants, for a message."""
        pairs: list[tuple[str, Floats]] = [(name, point)]
        parameters = self.declaration.theta_names
        if name == "theta" and self.declaration.parameters:
            pairs = list(zip(parameters, point.reshape(len(parameters), -1), strict=True))
        pairs += ((label, values[:1]) for label, values in self.named.items())
        return ", ".join(f"{label} = {show(value)}" for label, value in pairs)

    def advice(self, condition: str | None = None) -> str:
        """Advise a domain: the `condition` if one is known, or else an example."""
        side = "<" if self.declaration.exponential else ">"
        condition = condition or f"{self.declaration.theta_names[-1]} {side} 0"
        return f'declare where it is finite, such as domain="{condition}"'
