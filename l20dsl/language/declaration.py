"""A family as it was declared: a plain value that holds validated text."""

from __future__ import annotations

import enum
import hashlib
import keyword
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import count
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.combinators import Bounded, Combinator, Modelling, Ordered, Place
from l20dsl.language.ranges import linked
from l20dsl.language.supports import Support

LINKS = ("canonical", "identity", "log", "inverse", "sqrt", "logit", "probit", "cloglog")
CUMULATIVE_LINKS = ("canonical", "logit", "probit", "cloglog")

_RESERVED = re.compile(r"(y|theta|eta)\d*|rng|self|.*__.*")
_NOT_COMPILED = ("name", "shared", "correlated", "sampler", "base")


class Shape(enum.Enum):
    """How the components of y, θ and η are laid out."""

    SCALAR = "scalar"
    VECTOR = "fixed vector"
    ANY_LENGTH = "any length"


@dataclass(frozen=True)
class Declaration:
    """A likelihood, with each formula in canonical text. Make one with `declaring.declare`.

    It is stated in one of four ways:

    - `T`, `h` and `phi`: the density h(y)·exp(θ·T(y) − φ(θ)). At most one of `theta` and `link`
      is set.
    - `logpdf` or `loss`, in the `parameters`. These are θ, and `theta` holds their links.
    - `partial`: Cox's partial likelihood, whose one parameter is the relative hazard.
    - a `combinator` applied to a `base`, with no formula of its own.

    `supports` has an entry for each of `y_names`, and `theta` one for each of `theta_names`.
    `width` is the length of η. In an any-length family one entry stands for every component.
    `shared` and `correlated` say how the responses are tied together, which no kernel needs.
    """

    name: str
    shape: Shape
    supports: tuple[Support, ...]
    constants: tuple[tuple[str, Support], ...]
    width: int
    T: tuple[str, ...] = ()
    h: str | None = None
    phi: str | None = None
    logpdf: str | None = None
    loss: str | None = None
    parameters: tuple[tuple[str, Support], ...] = ()
    domain: tuple[str, ...] = ()
    theta: tuple[str, ...] | None = None
    link: str | None = None
    mean: tuple[str, ...] | None = None
    cdf: str | None = None
    partial: bool = False
    base: Declaration | None = None
    combinator: Combinator | None = None
    shared: tuple[str, ...] = ()
    correlated: bool = False
    sampler: Callable[..., Any] | None = field(default=None, compare=False)

    @cached_property
    def key(self) -> str:
        """A digest of all that affects compilation, the same in every process."""
        parts = [getattr(self, f.name) for f in fields(self) if f.name not in _NOT_COMPILED]
        return hashlib.sha256(repr([*parts, self.base and self.base.key]).encode()).hexdigest()[:32]

    @property
    def root(self) -> Declaration:
        """The declaration under all the combinators."""
        return self.base.root if self.base else self

    @property
    def combinators(self) -> tuple[Combinator, ...]:
        """The combinators, in the order in which they were applied to the root."""
        return (*self.base.combinators, self.combinator) if self.base and self.combinator else ()

    @property
    def exponential(self) -> bool:
        """Whether it is stated by h, T and φ alone."""
        return bool(self.T)

    @property
    def canonical(self) -> bool:
        """Whether η is the natural parameter of an exponential family."""
        return self.exponential and self.theta is None and self.link is None

    @property
    def has_density(self) -> bool:
        """Whether it is a distribution, and not a quasi-likelihood."""
        return self.root.h is not None or self.root.logpdf is not None

    @property
    def ordered(self) -> bool:
        """Whether y is one of some ordered levels."""
        return isinstance(self.combinator, Ordered)

    @property
    def cuts(self) -> tuple[str, ...]:
        """The constants that part the levels of an ordered response, once their number is known."""
        return self.constant_names if self.ordered else ()

    @property
    def elementwise(self) -> bool:
        """Whether y and η are each one number for an observation."""
        curved = self.width == len(self.supports) == 1 < len(self.root.T)
        return self.shape is Shape.SCALAR or curved

    @property
    def body(self) -> Support:
        """On a line, the range of the values that are not among the `atoms`."""
        if self.base is None:
            return replace(self.supports[0], atoms=())
        step = self.combinator
        return step.within(self.base.body) if isinstance(step, Bounded) else self.base.body

    @property
    def atoms(self) -> tuple[Place, ...]:
        """The points with a probability of their own, such as limits and inflated points."""
        if self.base is None or self.combinator is None:
            return self.supports[0].atoms
        return tuple(dict.fromkeys(self.combinator.atoms(self.base.atoms)))

    @property
    def y_names(self) -> tuple[str, ...]:
        """The symbols of the response: `y`, or `y1, y2, …` on a tuple of supports."""
        return numbered("y", len(self.supports), len(self.supports) > 1)

    @property
    def theta_symbols(self) -> tuple[str, ...]:
        """`theta`, or `theta1, theta2, …` for a fixed vector."""
        return numbered("theta", len(self.T or self.parameters), self.shape is Shape.VECTOR)

    @property
    def theta_names(self) -> tuple[str, ...]:
        """What the formulas call θ: the parameters' names, or else `theta_symbols`."""
        return tuple(name for name, _ in self.parameters) or self.theta_symbols

    @property
    def eta_names(self) -> tuple[str, ...]:
        """The symbols of η: `eta`, or `eta1, eta2, …` for a fixed vector."""
        return numbered("eta", self.width, self.shape is Shape.VECTOR)

    @cached_property
    def constant_names(self) -> tuple[str, ...]:
        """The constants' names, in declared order."""
        return tuple(name for name, _ in self.constants)

    @cached_property
    def required(self) -> tuple[str, ...]:
        """The constants that must be given: bounds, whole numbers, or all without a density."""
        bounds = {name for support in self.root.supports for name in support.constants}
        bounds |= {end for c in self.combinators if isinstance(c, Bounded) for end in c.added}
        return tuple(
            name
            for name, support in self.constants
            if not self.has_density or support.discrete or name in bounds
        )

    @cached_property
    def components(self) -> Mapping[str, int]:
        """The place in η of each parameter, and of each constant that is modelled."""
        modelled = [c.constant for c in self.combinators if isinstance(c, Modelling)]
        places = {name: j for j, (name, _) in enumerate(self.root.parameters)}
        return places | dict(zip(modelled, count(self.root.width)))

    @property
    def link_text(self) -> str:
        """What η is, in a few words."""
        if self.ordered:
            return f"cumulative {self.root.link or 'logit'}"
        if self.base:
            step, ranges = self.combinator, dict(self.base.constants)
            added = [step.constant] if isinstance(step, Modelling) else []
            return ", ".join([self.base.link_text, *(linked(c, ranges[c]) for c in added)])
        if self.parameters:
            return ", ".join(linked(*parameter) for parameter in self.parameters)
        return f"theta = {', '.join(self.theta)}" if self.theta else self.link or "canonical"

    def __getstate__(self) -> dict[str, Any]:
        state = {f.name: getattr(self, f.name) for f in fields(self)}
        if "<" in getattr(self.sampler, "__qualname__", ""):
            # pickle stores a function by its name, which a lambda or a nested function lacks.
            from joblib import wrap_non_picklable_objects

            state["sampler"] = wrap_non_picklable_objects(self.sampler, keep_wrapper=False)
        return state

    def require_exponential(self, wanted: str) -> None:
        """Refuse a family that is not stated by h, T and φ, naming what was `wanted` of it."""
        if not self.exponential:
            raise DeclarationError(
                f"{self.name} is not declared by h, T and phi, so it has no {wanted}"
            )

    def with_link(self, link: str) -> Declaration:
        """Return this declaration with a named link in place of its root's own."""
        if not isinstance(link, str) or link not in LINKS:
            raise DeclarationError(f"unknown link {link!r}; choose from {', '.join(LINKS)}")
        if self.ordered and link not in CUMULATIVE_LINKS:
            raise DeclarationError(f"{self.name} takes the logit, probit or cloglog link")
        if self.base:
            base = self.base.with_link(link)
            return replace(self, base=base, width=self.width + base.width - self.base.width)
        if link == "canonical":
            return replace(self, theta=None, link=None, width=len(self.T)) if self.T else self
        if self.correlated:
            raise self.not_gaussian()
        if self.partial:
            raise DeclarationError(f"{self.name} takes no link: its eta is the log of the hazard")
        if not self.exponential:
            raise DeclarationError(f"the ranges of the parameters of {self.name} set its links")
        if self.shape is not Shape.SCALAR:
            raise DeclarationError(
                f"the {link} link needs a scalar family; give {self.name} a theta= formula instead"
            )
        return replace(self, theta=None, link=link)

    def not_gaussian(self) -> DeclarationError:
        """Return the error for a family whose responses cannot be correlated."""
        return DeclarationError(
            f"{self.name}: correlated responses must be normal, with the mean as eta and a "
            "variance that is estimated for each"
        )

    def no_constant(self, name: object) -> DeclarationError:
        """Return the error for a name that is not among the constants."""
        names = ", ".join(self.constant_names)
        known = f"its constants are {names}" if names else "it has none"
        if isinstance(name, str) and name in self.components:
            known = "that is a component of its eta"
        return DeclarationError(f"{self.name} has no constant {name!r:.60}; {known}")


def numbered(stem: str, length: int, numbers: bool) -> tuple[str, ...]:
    """Return the symbols `stem1, stem2, …`, or `stem` alone if they take no numbers."""
    return tuple(f"{stem}{i + 1}" for i in range(length)) if numbers else (stem,) * length


def is_free_name(name: object) -> bool:
    """Whether a constant may be called this."""
    return (
        isinstance(name, str)
        and name.isidentifier()
        and name == unicodedata.normalize("NFKC", name)
        and (name == "lambda" or not keyword.iskeyword(name))
        and not _RESERVED.fullmatch(name)
    )
