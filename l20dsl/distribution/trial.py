"""A declaration under test, at one set of constants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from l20dsl.compiler.bounds.enclosure import Undefined, at_theta
from l20dsl.compiler.symbolic.formulas import formulas
from l20dsl.compiler.symbolic.intervals import Interval, arithmetic, upper
from l20dsl.distribution.density import Density
from l20dsl.distribution.parameters import show
from l20dsl.dtypes import Floats
from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration

_INNER_SHARE = 0.4


@dataclass(frozen=True)
class Trial:
    """The columns of `theta` are the probes, which run from the domain's middle outwards."""

    declaration: Declaration
    theta: Floats
    constants: Floats

    def inner(self, count: int) -> Density:
        """Return the density at up to `count` probes of moderate size, where numerics are safe."""
        places = (np.arange(count) + 0.5) / count * _INNER_SHARE * self.theta.shape[1]
        return Density(
            self.declaration, self.theta[:, np.unique(places.astype(int))], self.constants
        )

    def phi(self, theta: Sequence[Any]) -> Interval:
        """Enclose φ at a point, where it must be defined. The whole line means "cannot tell"."""
        at = at_theta(self.declaration, theta, self.constants[:, 0].tolist())
        try:
            return at(formulas(self.declaration).phi)
        except Undefined as undefined:
            if not undefined.certain:
                return arithmetic().mpf([-np.inf, np.inf])
            point = np.array([upper(arithmetic().mpf(x)) for x in theta])
            raise self.error(
                f"phi: {undefined.part} is undefined at {self.where(point)}; "
                + self.advice(undefined.condition)
            ) from None

    def error(self, message: str) -> DeclarationError:
        """Return the error that refuses the declaration."""
        return DeclarationError(f"{self.declaration.name}: {message}")

    def where(self, point: Floats, name: str = "theta") -> str:
        """Write a point, and the constants, for a message."""
        constants = zip(self.declaration.constant_names, self.constants, strict=True)
        return ", ".join(f"{label} = {show(value)}" for label, value in ((name, point), *constants))

    def advice(self, condition: str | None = None) -> str:
        """Advise a domain: the `condition` if one is known, or else an example."""
        condition = condition or f"{self.declaration.theta_names[-1]} < 0"
        return f'declare where it is finite, such as domain="{condition}"'
