"""A family as it was declared: a plain value that holds validated text."""

from __future__ import annotations

import enum
import hashlib
import keyword
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.parser import Formula, parse, parse_inequalities
from l20dsl.language.supports import Support, inf, integers, reals

LINKS = ("canonical", "identity", "log", "inverse", "sqrt", "logit", "probit", "cloglog")

MAX_COMPONENTS = 256
"""The most statistics, response columns, inequalities or constants in one declaration."""

_RESERVED = re.compile(r"(y|theta|eta)\d*|rng|self|.*__.*")


class Shape(enum.Enum):
    """How the components of y, T and θ are laid out."""

    SCALAR = "scalar"
    VECTOR = "fixed vector"
    ANY_LENGTH = "any length"


@dataclass(frozen=True)
class Declaration:
    """The density h(y)·exp(θ·T(y) − φ(θ)), with each formula in canonical text.

    Make one with `declare`. `supports` has an entry for each of `y_names`. `T`, and `theta` if
    there is one, have an entry for each of `theta_names`. In an any-length family one entry
    stands for every component. At most one of `theta` and `link` is set.
    """

    name: str
    shape: Shape
    supports: tuple[Support, ...]
    T: tuple[str, ...]
    h: str | None
    phi: str | None
    domain: tuple[str, ...]
    constants: tuple[tuple[str, Support], ...]
    theta: tuple[str, ...] | None
    mean: tuple[str, ...] | None
    link: str | None = None
    sampler: Callable[..., Any] | None = field(default=None, compare=False)

    @cached_property
    def key(self) -> str:
        """A digest of all that affects compilation, the same in every process."""
        anonymous = replace(self, name="", sampler=None)
        return hashlib.sha256(repr(anonymous).encode()).hexdigest()[:32]

    @property
    def y_names(self) -> tuple[str, ...]:
        """The symbols of the response: `y`, or `y1, y2, …` on a tuple of supports."""
        return _names("y", len(self.supports), len(self.supports) > 1)

    @property
    def theta_names(self) -> tuple[str, ...]:
        """The symbols of θ: `theta`, or `theta1, theta2, …` for a fixed vector."""
        return _names("theta", len(self.T), self.shape is Shape.VECTOR)

    @property
    def eta_names(self) -> tuple[str, ...]:
        """The symbols of η: `eta`, or `eta1, eta2, …` for a fixed vector."""
        return _names("eta", len(self.T), self.shape is Shape.VECTOR)

    @cached_property
    def constant_names(self) -> tuple[str, ...]:
        """The constants' names, in declared order."""
        return tuple(name for name, _ in self.constants)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The constants that must be given: bounds, whole numbers, or all if there is no h."""
        bounds = {name for support in self.supports for name in support.constants}
        return tuple(
            name
            for name, support in self.constants
            if self.h is None or support.discrete or name in bounds
        )

    @property
    def canonical(self) -> bool:
        """Whether η is θ itself."""
        return self.theta is None and self.link is None

    def with_link(self, link: str) -> Declaration:
        """Return this declaration with a named link in place of its own."""
        if not isinstance(link, str) or link not in LINKS:
            raise DeclarationError(f"unknown link {link!r}; choose from {', '.join(LINKS)}")
        if link != "canonical" and self.shape is not Shape.SCALAR:
            raise DeclarationError(
                f"the {link} link needs a scalar family; give {self.name} a theta= formula instead"
            )
        return replace(self, theta=None, link=None if link == "canonical" else link)


def declare(
    name: str,
    *,
    support: Support | Sequence[Support],
    T: object,
    h: object = None,
    phi: object = None,
    domain: object = None,
    constants: Mapping[str, Support] | None = None,
    theta: object = None,
    mean: object = None,
    sampler: Callable[..., Any] | None = None,
) -> Declaration:
    """Validate the arguments of `Family`, and work out the family's shape from them."""
    if not isinstance(name, str) or not name.strip():
        raise DeclarationError(f"a family's name is text that is not empty, not {name!r}")
    if sampler is not None and not callable(sampler):
        raise DeclarationError("sampler: expected a function sampler(theta, rng, **constants)")
    if h is None and (phi is None or sampler is not None):
        need = "to derive phi" if phi is None else "for a sampler: a quasi-likelihood has none"
        raise DeclarationError(f'h is needed {need}; write h="1" if that is meant')
    supports = _supports(support)
    declared = _constants(constants, supports)
    statistics = _several(T, "T")
    vector = _is_sequence(T) or len(supports) > 1

    ys = _names("y", len(supports), len(supports) > 1)
    thetas, etas = _names("theta", len(statistics), vector), _names("eta", len(statistics), vector)
    aliases = {"y1": "y"} if _is_sequence(support) and len(supports) == 1 else {}
    if vector and len(statistics) == 1:
        aliases |= {"theta": "theta1", "eta": "eta1"}

    def read(part: str, sources: Sequence[object], variables: tuple[str, ...]) -> list[Formula]:
        symbols = (*variables, *declared)
        if part == "domain":
            return [f for s in sources for f in parse_inequalities(s, part, symbols, aliases)]
        return [parse(source, part, symbols, aliases) for source in sources]

    parts = {
        "T": read("T", statistics, ys),
        "h": read("h", [] if h is None else [h], ys),
        "phi": read("phi", [] if phi is None else [phi], thetas),
        "domain": read("domain", _several(domain, "domain"), thetas),
        "theta": read("theta", _several(theta, "theta"), etas),
        "mean": read("mean", _several(mean, "mean"), thetas),
    }
    for part, variables in ("T", ys), ("phi", thetas), ("domain", thetas):
        for formula in parts[part]:
            if formula.symbols.isdisjoint(variables):
                raise DeclarationError(f"{part}: {formula.text} must depend on {variables[0]}")
    _check_counts(parts, etas, len(ys))

    texts = {part: tuple(f.text for f in formulas) for part, formulas in parts.items()}
    return Declaration(
        name=name,
        shape=_shape(parts, supports, vector),
        supports=supports,
        T=texts["T"],
        h=texts["h"][0] if texts["h"] else None,
        phi=texts["phi"][0] if texts["phi"] else None,
        domain=texts["domain"],
        constants=tuple(declared.items()),
        theta=texts["theta"] if texts["theta"] not in ((), etas) else None,
        mean=texts["mean"] or None,
        sampler=sampler,
    )


def _names(stem: str, count: int, numbered: bool) -> tuple[str, ...]:
    return tuple(f"{stem}{i + 1}" for i in range(count)) if numbered else (stem,)


def _is_sequence(value: object) -> bool:
    return isinstance(value, tuple | list)


def _several(value: Any, part: str) -> tuple[Any, ...]:
    values = tuple(value) if _is_sequence(value) else () if value is None else (value,)
    if len(values) > MAX_COMPONENTS:
        raise DeclarationError(f"{part}: {len(values)} entries are over {MAX_COMPONENTS}")
    if not values and part in ("T", "support"):
        raise DeclarationError(f"{part} is missing")
    return values


def _supports(support: object) -> tuple[Support, ...]:
    supports = _several(support, "support")
    for entry in supports:
        if not isinstance(entry, Support):
            raise DeclarationError(
                f"support: expected one such as l20.counts or l20.interval(0, 1), not {entry!r}"
            )
        if entry.joint and len(supports) > 1:
            raise DeclarationError(f"support: {entry!r} is a whole row, so it cannot be in a tuple")
    return supports


def _constants(constants: object, supports: tuple[Support, ...]) -> dict[str, Support]:
    """Return the declared constants, followed by any that only a support's bound names."""
    if constants is not None and not isinstance(constants, Mapping):
        raise DeclarationError('constants: expected a dict, such as {"r": l20.positive}')
    declared = dict(constants or {})
    for support in supports:
        for name in support.constants:
            declared.setdefault(name, integers(-inf, inf) if support.discrete else reals)
    for name, support in _several(list(declared.items()), "constants"):
        if not _is_free_name(name):
            raise DeclarationError(f"constants: {name!r} cannot be the name of a constant")
        ranged = isinstance(support, Support) and support.kind in ("interval", "integers")
        if not ranged or support.constants:
            raise DeclarationError(
                f"constants: {name} needs a range with numeric bounds, such as l20.positive, "
                f"not {support!r}"
            )
    return declared


def _is_free_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and name.isidentifier()
        and name == unicodedata.normalize("NFKC", name)
        and (name == "lambda" or not keyword.iskeyword(name))
        and not _RESERVED.fullmatch(name)
    )


def _check_counts(parts: Mapping[str, list[Formula]], etas: tuple[str, ...], columns: int) -> None:
    for part, count, each in ("theta", len(etas), "statistic"), ("mean", columns, "column of y"):
        if len(parts[part]) not in (0, count):
            raise DeclarationError(
                f"{part}: expected a formula for each {each} ({count}), not {len(parts[part])}"
            )
    for eta in etas if parts["theta"] else ():
        if not any(eta in formula.symbols for formula in parts["theta"]):
            raise DeclarationError(f"theta: no formula depends on {eta}")


def _shape(
    parts: Mapping[str, list[Formula]], supports: tuple[Support, ...], vector: bool
) -> Shape:
    reduces = any(formula.reduces for formulas in parts.values() for formula in formulas)
    if not reduces and not supports[0].joint:
        return Shape.VECTOR if vector else Shape.SCALAR
    if vector:
        cause = "total and product run" if reduces else f"{supports[0]!r} runs"
        raise DeclarationError(
            f"{cause} over any number of components, so the family takes one support and one "
            'formula for T, such as T="log(y)"'
        )
    for part, symbol in ("h", "y"), ("phi", "theta"):
        if any(symbol in formula.free for formula in parts[part]):
            raise DeclarationError(
                f"{part}: {symbol} has several components here, so it must be inside total(...) "
                "or product(...)"
            )
    return Shape.ANY_LENGTH
