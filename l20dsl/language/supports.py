"""The sets in which a response or a constant takes its values."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from l20dsl.errors import DeclarationError

inf = math.inf

Kind = Literal["interval", "integers", "tallies", "circle", "simplex", "sphere", "classes"]

_CLOSED = {
    "neither": (False, False),
    "left": (True, False),
    "right": (False, True),
    "both": (True, True),
}

_MOST_ROUNDING = 0.05

# Every convention for radians stays within two turns of zero, and few tables in degrees do. A
# component of a unit row may pass 1 by rounding.
_REACH = {"circle": 4 * math.pi, "sphere": 1 + _MOST_ROUNDING}


@dataclass(frozen=True, repr=False)
class Support:
    """A set of values. Use the named ones, `interval` or `integers` to make one.

    `ends` holds the two bounds, each a number or the name of a constant, and `closed` says
    whether each belongs to the set. For `simplex`, `sphere` and `classes` they describe one
    component. The `atoms` each hold a probability of their own, and may lie outside the bounds.
    """

    kind: Kind
    ends: tuple[float | str, float | str]
    closed: tuple[bool, bool]
    atoms: tuple[float, ...] = ()

    @property
    def lo(self) -> float:
        """The lower bound as a number: −inf if a constant sets it."""
        return -inf if isinstance(self.ends[0], str) else self.ends[0]

    @property
    def hi(self) -> float:
        """The upper bound as a number: +inf if a constant sets it."""
        return inf if isinstance(self.ends[1], str) else self.ends[1]

    @property
    def discrete(self) -> bool:
        """Whether densities are taken with respect to counting measure."""
        return self.kind in ("integers", "tallies", "classes")

    @property
    def bounded(self) -> bool:
        """Whether both bounds are finite once the constants are known."""
        return -inf not in self.ends and inf not in self.ends

    @property
    def joint(self) -> bool:
        """Whether a value is a whole row of components, whose sum or length is one."""
        return self.kind in ("simplex", "sphere", "classes")

    @property
    def constants(self) -> tuple[str, ...]:
        """The names of the constants that set a bound."""
        return tuple(end for end in self.ends if isinstance(end, str))

    @property
    def middle(self) -> float:
        """The middle of the range, or 1 from its only finite end, or else 0."""
        ends = [x for x in (self.lo + 1, self.hi - 1) if math.isfinite(x)]
        value = sum(ends) / max(len(ends), 1)
        return value // 1 if self.discrete else value

    def limits(self, constants: Mapping[str, Any]) -> tuple[Any, Any]:
        """Return both bounds, with a constant's value or array of values in place of its name."""
        lo, hi = (constants[end] if isinstance(end, str) else end for end in self.ends)
        return lo, hi

    def contains(self, y: Any, constants: Mapping[str, Any] | None = None) -> NDArray[np.bool_]:
        """Test each number in `y`. A bound that names a constant counts only if that is passed."""
        if self.kind in _REACH:
            return np.abs(y) <= _REACH[self.kind]
        lo, hi = self.limits(constants) if constants else (self.lo, self.hi)
        inside = np.isfinite(y) & (y >= lo if self.closed[0] else y > lo)
        inside = inside & (y <= hi if self.closed[1] else y < hi)
        inside = inside & (np.floor(y) == y) if self.discrete else inside
        return inside | np.isin(y, self.atoms) if self.atoms else inside

    def contains_all(self, y: NDArray[np.float64]) -> bool:
        """Return `contains(y).all()` for a flat, nonempty array, from its extremes alone."""
        if self.atoms or self.kind in _REACH:
            return bool(self.contains(y).all())
        # argmin and argmax stop at a NaN, and cost a fifth of min and max on short arrays.
        least, most = y.item(y.argmin()), y.item(y.argmax())
        lo, hi = self.lo, self.hi
        return (
            (least > lo or (least == lo > -inf and self.closed[0]))
            and (most < hi or (most == hi < inf and self.closed[1]))
            and not (self.discrete and np.count_nonzero(np.floor(y) != y))
        )

    def size(self, y: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return what is 1 on a joint support: the length or sum along the first axis of y."""
        return np.linalg.norm(y, axis=0) if self.kind == "sphere" else y.sum(axis=0)

    def describe(self) -> str:
        """Return the name with the values that it stands for, as in "counts (0, 1, 2, …)"."""
        return f"{self!r} ({_NAMED[self][1]})" if self in _NAMED else repr(self)

    def __repr__(self) -> str:
        if self in _NAMED:
            return _NAMED[self][0]
        lo, hi = (repr(end).removesuffix(".0") for end in self.ends)
        atoms = f", atoms={self.atoms!r}" if self.atoms else ""
        if self.kind != "interval" or not any(self.closed):
            return f"{self.kind}({lo}, {hi}{atoms})"
        side = next(name for name, closed in _CLOSED.items() if closed == self.closed)
        return f"interval({lo}, {hi}, closed={side!r}{atoms})"


def interval(
    a: float | str, b: float | str, closed: bool | str = False, atoms: Sequence[float] = ()
) -> Support:
    """The real numbers from `a` to `b`, each a number, ±`inf` or the name of a constant.

    `closed` says which ends belong to it: True, False, "left", "right", "both" or "neither".
    At each of the `atoms`, a family's `logpdf` is the logarithm of a probability.
    """
    side = {True: "both", False: "neither"}[closed] if isinstance(closed, bool) else closed
    if not isinstance(side, str) or side not in _CLOSED:
        raise DeclarationError(
            f"closed must be True, False or one of {', '.join(map(repr, _CLOSED))}, not {closed!r}"
        )
    numbers = isinstance(atoms, tuple | list) and all(isinstance(x, Real) for x in atoms)
    if not numbers or not all(map(math.isfinite, atoms)):
        raise DeclarationError(f"atoms must be a tuple of finite numbers, not {atoms!r}")
    ends, points = _ends("interval", a, b), tuple(sorted({float(x) + 0.0 for x in atoms}))
    left, right = _CLOSED[side]
    return Support("interval", ends, (left and ends[0] != -inf, right and ends[1] != inf), points)


def integers(lo: float | str, hi: float | str) -> Support:
    """The whole numbers from `lo` to `hi` inclusive, each a number, ±`inf` or a constant's name."""
    ends = _ends("integers", lo, hi)
    if any(not isinstance(end, str) and math.isfinite(end) and end % 1 for end in ends):
        raise DeclarationError(f"integers({lo!r}, {hi!r}): the bounds must be whole numbers")
    return Support("integers", ends, (ends[0] != -inf, ends[1] != inf))


def rounding_tolerance(parts: int) -> float:
    """Return how far from one a row's sum or length may be, if its parts have two decimals."""
    return min(0.005 * parts, _MOST_ROUNDING) + 1e-12


def _ends(kind: str, *given: object) -> tuple[float | str, float | str]:
    ends: list[float | str] = []
    for end in given:
        if isinstance(end, str) and end.isidentifier():
            ends.append(end)
            continue
        try:
            if not isinstance(end, Real) and not getattr(end, "is_number", False):
                raise TypeError
            ends.append(float(end) + 0.0)  # type: ignore[arg-type]
        except (TypeError, OverflowError):
            raise DeclarationError(
                f"{kind}: a bound is a number or the name of a constant, not {end!r}"
            ) from None
    lo, hi = ends
    numeric = Support("interval", (lo, hi), (False, False))
    if lo == hi or not numeric.lo < numeric.hi:
        raise DeclarationError(f"{kind}({lo!r}, {hi!r}): the lower bound must be below the upper")
    return lo, hi


reals = interval(-inf, inf)
positive = interval(0, inf)
counts = integers(0, inf)
binary = integers(0, 1)
tallies = Support("tallies", (0.0, inf), (True, False))
circle = Support("circle", (-math.pi, math.pi), (True, True))
simplex = Support("simplex", (0.0, 1.0), (False, True))
sphere = Support("sphere", (-1.0, 1.0), (True, True))
classes = Support("classes", (0.0, 1.0), (True, True))

_NAMED = {
    reals: ("reals", "finite numbers"),
    positive: ("positive", "above 0"),
    counts: ("counts", "0, 1, 2, …"),
    binary: ("binary", "0 or 1"),
    tallies: ("tallies", "rows of counts, given their total"),
    circle: ("circle", "angles in radians"),
    simplex: ("simplex", "positive shares that sum to 1"),
    sphere: ("sphere", "rows of length 1"),
    classes: ("classes", "labels, or rows with a single 1"),
}

NAMED = {name: support for support, (name, _) in _NAMED.items()}
