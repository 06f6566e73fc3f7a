"""The options that say how to search, checked against each other."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, fields
from typing import Any

SHRINKING = ("l21", "linf1", "scad", "mcp")
PROXIMAL = ("iiht", "pg", *SHRINKING)
SOLVERS = ("swap", "exact", *PROXIMAL)
DEFAULT_ALPHA = 0.05


def whole_number(name: str, value: Any, least: int) -> int:
    """Return an option as an int, or raise an error that names it."""
    whole = type(value) is int or (isinstance(value, numbers.Integral) and type(value) is not bool)
    if not whole or value < least:
        raise ValueError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def _check_range(name: str, value: Any, lo: float, hi: float, wanted: str) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not lo <= float(value) < hi
    ):
        raise ValueError(f"{name} must be {wanted}, not {value!r}")


def check_share(name: str, value: Any) -> None:
    """Raise unless an option is a probability or a share, other than 0 and 1."""
    _check_range(name, value, 1e-300, 1, "a probability between 0 and 1")


@dataclass(frozen=True)
class Options:
    """The search options of `fit`; see there."""

    k: int | None = None
    penalty: float | None = None
    solver: str = "swap"
    alpha: float = DEFAULT_ALPHA
    time_limit: float | None = None
    seed: int = 0
    refit: bool = False
    fdr: float | None = None
    effort: float = 1.0

    def __post_init__(self) -> None:
        if self.solver not in SOLVERS:
            raise ValueError(f"solver must be one of {', '.join(SOLVERS)}, not {self.solver!r}")
        if self.k is not None:
            object.__setattr__(self, "k", whole_number("k", self.k, 0))
        object.__setattr__(self, "seed", whole_number("seed", self.seed, 0))
        if self.penalty is not None:
            _check_range("penalty", self.penalty, 0, math.inf, "a finite number, 0 or more")
        check_share("alpha", self.alpha)
        if self.fdr is not None:
            check_share("fdr", self.fdr)
        if len(given := self._sizes) > 1:
            raise ValueError(f"{given[0]} and {given[1]} both set the size; give one, or neither")
        if self.time_limit not in (None, math.inf):
            _check_range(
                "time_limit", self.time_limit, 1e-300, math.inf, "a positive number of seconds"
            )
        _check_range("effort", self.effort, 0, math.inf, "a finite number, 0 or more")
        if self.effort != 1 and self.solver in PROXIMAL:
            raise ValueError(f'effort scales the swap search, which solver="{self.solver}" lacks')
        if self.refit not in (True, False):
            raise ValueError(f"refit must be True or False, not {self.refit!r}")
        if self.refit and self.solver not in SHRINKING:
            raise ValueError(
                f"refit undoes the shrinkage of {', '.join(SHRINKING)}; "
                f'solver="{self.solver}" has none'
            )

    @classmethod
    def taken_from(cls, arguments: dict[str, Any]) -> Options:
        """Remove the search options from keyword arguments, and return them."""
        return cls(**{f.name: arguments.pop(f.name) for f in fields(cls) if f.name in arguments})

    def require_size(self) -> None:
        """Raise unless the solver has the kind of size that it needs for a single fit."""
        if self.solver == "iiht" and self.k is None:
            raise ValueError('solver="iiht" needs k, the number of rows; for a penalty use "pg"')
        if self.solver in ("pg", *SHRINKING) and self.penalty is None:
            raise ValueError(
                f'solver="{self.solver}" needs penalty; for a number of rows k use "iiht"'
            )

    def require_path(self, k_max: int | None) -> None:
        """Raise if an option sets the size in a way that a path up to k_max would not heed."""
        for name in self._sizes:
            if name in ("k", "penalty"):
                raise ValueError(f"{name} sets one size, but a path has many; give k_max instead")
            if k_max is not None:
                raise ValueError(f"on a path {name} only sets the default k_max; give one of them")

    @property
    def _sizes(self) -> list[str]:
        given = [name for name in ("k", "penalty", "fdr") if getattr(self, name) is not None]
        return ["alpha"] * (self.alpha != DEFAULT_ALPHA) + given

    @property
    def rule(self) -> str:
        """How the size is chosen, in words."""
        if self.k is not None:
            return f"k = {self.k} given"
        if self.penalty is not None:
            return f"penalty = {self.penalty:g} given"
        if self.fdr is not None:
            return f"chosen to keep the expected share of false rows near or below {self.fdr:g}"
        return f"chosen so that columns unrelated to Y get in with a chance of about {self.alpha:g}"
