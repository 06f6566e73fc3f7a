"""The link that the range of a parameter or a constant implies, as text."""

from __future__ import annotations

from l20dsl.language.supports import Support, inf


def inverse_link(support: Support, eta: str) -> str:
    """Return the formula that maps a component of η onto a range."""
    lo, hi = support.lo, support.hi
    if support.bounded:
        return f"({lo!r}) + ({hi!r} - ({lo!r}))/(1 + exp(-{eta}))"
    if lo > -inf:
        return f"({lo!r}) + exp({eta})" if lo else f"exp({eta})"
    return f"({hi!r}) - exp({eta})" if hi < inf else eta


def linked(name: str, support: Support) -> str:
    """Return the link of a range, applied to a name: the inverse of `inverse_link`."""
    lo, hi = support.lo, support.hi
    above = f"{name} - {lo:g}".replace("- -", "+ ") if lo else name
    if support.bounded:
        return f"logit({above})" if hi - lo == 1 else f"log(({above})/({hi:g} - {name}))"
    if lo > -inf:
        return f"log({above})"
    return f"log({hi:g} - {name})" if hi < inf else name
