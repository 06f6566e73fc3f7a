"""Validate the arguments of `Family`, and work out the family's shape from them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from l20dsl.errors import DeclarationError
from l20dsl.language.declaration import Declaration, Shape, is_free_name, numbered
from l20dsl.language.parser import Formula, parse, parse_inequalities
from l20dsl.language.ranges import inverse_link
from l20dsl.language.supports import Support, inf, integers, positive, reals

MAX_COMPONENTS = 256
"""The most statistics, parameters, columns of y, inequalities or constants in one declaration."""

_Parts = Mapping[str, list[Formula]]


def declare(
    name: str,
    *,
    support: Support | Sequence[Support],
    T: object = None,
    h: object = None,
    phi: object = None,
    logpdf: object = None,
    loss: object = None,
    parameters: Mapping[str, Support] | None = None,
    partial: bool = False,
    domain: object = None,
    constants: Mapping[str, Support] | None = None,
    theta: object = None,
    mean: object = None,
    cdf: object = None,
    sampler: Callable[..., Any] | None = None,
) -> Declaration:
    """Return the declaration that these arguments of `Family` state."""
    if not isinstance(name, str) or not name.strip():
        raise DeclarationError(f"a family's name is text that is not empty, not {name!r}")
    if sampler is not None and not callable(sampler):
        raise DeclarationError("sampler: expected a function sampler(theta, rng, **constants)")
    single = {"h": h, "phi": phi, "logpdf": logpdf, "loss": loss, "cdf": cdf}
    others = {"T": T, "parameters": parameters, "theta": theta, "sampler": sampler}
    stated = {part for part, value in (single | others).items() if value is not None}
    supports = _supports(support)
    if partial is not False:
        return _partial(
            name, supports, partial is True and not (stated or domain or constants or mean)
        )
    _check_choice(stated)
    declared = _constants(constants, supports)
    ranges = {} if parameters is None else _parameters(parameters, declared)
    statistics = () if T is None else _several(T, "T")
    vector = _is_sequence(T) or len(supports) > 1 or len(ranges) > 1

    ys = numbered("y", len(supports), len(supports) > 1)
    thetas = tuple(ranges) or numbered("theta", len(statistics), vector)
    etas = numbered("eta", len(thetas), vector)
    aliases = {"y1": "y"} if _is_sequence(support) and len(supports) == 1 else {}
    if vector and not ranges:
        aliases |= {"eta": "eta1"} | ({"theta": "theta1"} if len(thetas) == 1 else {})

    def read(part: str, sources: Sequence[object], *variables: str) -> list[Formula]:
        symbols = (*variables, *declared)
        if part == "domain":
            return [f for s in sources for f in parse_inequalities(s, part, symbols, aliases)]
        try:
            return [parse(source, part, symbols, aliases) for source in sources]
        except DeclarationError as error:
            if part in ("h", "T", "phi") and re.search(r"symbol '(y|theta|eta)\d*'", str(error)):
                _refuse_mixing(part, sources, (*ys, *thetas, *etas, *declared), error)
            raise

    given = {part: [] if value is None else [value] for part, value in single.items()}
    parts = {
        "T": read("T", statistics, *ys),
        "h": read("h", given["h"], *ys),
        "phi": read("phi", given["phi"], *thetas),
        **{part: read(part, given[part], *ys, *thetas) for part in ("logpdf", "loss", "cdf")},
        "domain": read("domain", _several(domain, "domain"), *thetas),
        "theta": read("theta", _several(theta, "theta"), *etas),
        "mean": read("mean", _several(mean, "mean"), *thetas),
    }
    _check_dependence(parts, ys, thetas)
    shape = _shape(parts, supports, vector, thetas[0])
    if parts["cdf"] and (shape is Shape.ANY_LENGTH or len(supports) > 1):
        raise DeclarationError("cdf: only a family with one column of y has one")

    texts = {part: tuple(f.text for f in formulas) for part, formulas in parts.items()}
    links = tuple(map(inverse_link, ranges.values(), etas))
    return Declaration(
        name=name,
        shape=shape,
        supports=supports,
        constants=tuple(declared.items()),
        width=_width(parts["theta"], etas),
        T=texts["T"],
        **{part: texts[part][0] for part in single if texts[part]},  # type: ignore[arg-type]
        parameters=tuple(ranges.items()),
        domain=texts["domain"],
        theta=links or (texts["theta"] if texts["theta"] not in ((), etas) else None),
        mean=texts["mean"] or None,
        sampler=sampler,
    )


def _partial(name: str, supports: tuple[Support, ...], alone: bool) -> Declaration:
    if not alone or len(supports) > 1 or supports[0].kind not in ("interval", "integers"):
        raise DeclarationError("partial=True takes one support on a line, and no formula")
    risk = {"parameters": (("risk", positive),), "theta": ("exp(eta)",), "mean": ("risk",)}
    return Declaration(name, Shape.SCALAR, supports, (), 1, partial=True, **risk)  # type: ignore[arg-type]


def _check_choice(stated: set[str]) -> None:
    """Raise unless the parts that are stated make one of the three kinds of declaration."""
    kinds = sorted(stated & {"T", "logpdf", "loss"})
    if len(kinds) != 1:
        found = f"not {' and '.join(kinds)}" if kinds else "but T is missing, as are the others"
        raise DeclarationError(f"a family takes one of T, logpdf and loss, {found}")
    (kind,) = kinds
    if foreign := stated & ({"parameters"} if kind == "T" else {"h", "phi", "theta"}):
        raise DeclarationError(f"a family that is declared by {kind} takes no {min(foreign)}")
    if kind != "T" and "parameters" not in stated:
        raise DeclarationError(f'{kind} needs its parameters, as in parameters={{"mu": l20.reals}}')
    if kind == "T" and stated.isdisjoint(("h", "phi")):
        raise DeclarationError('h is needed to derive phi; write h="1" if that is meant')
    if stated.isdisjoint(("h", "logpdf")) and (extra := stated & {"sampler", "cdf"}):
        needed = "h" if kind == "T" else "logpdf"
        raise DeclarationError(
            f"{needed} is needed for a {min(extra)}: a quasi-likelihood has none"
        )


def _refuse_mixing(
    part: str, sources: Sequence[object], symbols: Sequence[str], error: DeclarationError
) -> None:
    """Point to `logpdf` if the only fault in h, T or φ is that it holds the others' symbols."""
    for source in sources:
        try:
            parse(source, part, symbols)
        except DeclarationError:
            return
    raise DeclarationError(
        f"{error}. If the density is not h(y)*exp(theta*T(y) - phi(theta)), declare it with "
        "logpdf= and parameters="
    ) from None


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
        if not is_free_name(name):
            raise DeclarationError(f"constants: {name!r} cannot be the name of a constant")
        _check_range("constants", name, support, ("interval", "integers"))
    return declared


def _parameters(parameters: object, constants: Mapping[str, Support]) -> dict[str, Support]:
    if not isinstance(parameters, Mapping) or not parameters:
        raise DeclarationError('parameters: expected a dict, such as {"mu": l20.reals}')
    for name, support in _several(list(parameters.items()), "parameters"):
        if name in constants:
            raise DeclarationError(
                f"parameters: {name} is also a constant or a support's bound. A bound must be "
                "given, since a likelihood that jumps at a fitted bound has no smooth maximum"
            )
        if not (is_free_name(name) or re.fullmatch(r"(th)?eta\d*", str(name))):
            raise DeclarationError(f"parameters: {name!r} cannot be the name of a parameter")
        _check_range("parameters", name, support, ("interval",))
    return dict(parameters)


def _check_range(part: str, name: str, support: object, kinds: tuple[str, ...]) -> None:
    if not isinstance(support, Support) or support.kind not in kinds or support.constants:
        raise DeclarationError(
            f"{part}: {name} needs a range with numeric bounds, such as l20.positive, "
            f"not {support!r}"
        )


def _check_dependence(parts: _Parts, ys: tuple[str, ...], thetas: tuple[str, ...]) -> None:
    """Raise unless each part has as many formulas as it should, in the symbols that it needs."""
    each = [(theta,) for theta in thetas]
    needs = {"T": [ys], "phi": [thetas], "domain": [thetas], "cdf": [ys]}
    for part, choices in (needs | {"logpdf": [ys, *each], "loss": [ys, *each]}).items():
        for formula in parts[part]:
            for symbols in choices:
                if formula.symbols.isdisjoint(symbols):
                    raise DeclarationError(f"{part}: {formula.text} must depend on {symbols[0]}")
    for part, count, one in ("theta", len(thetas), "statistic"), ("mean", len(ys), "column of y"):
        if len(parts[part]) not in (0, count):
            raise DeclarationError(
                f"{part}: expected a formula for each {one} ({count}), not {len(parts[part])}"
            )


def _width(theta: Sequence[Formula], etas: tuple[str, ...]) -> int:
    """Return the length of η. A curved family's θ uses only the first few components."""
    used = [not theta or any(eta in formula.symbols for formula in theta) for eta in etas]
    if not all(used[: max(sum(used), 1)]):
        raise DeclarationError(f"theta: no formula depends on {etas[used.index(False)]}")
    return sum(used)


def _shape(parts: _Parts, supports: tuple[Support, ...], vector: bool, theta: str) -> Shape:
    reduces = any(formula.reduces for formulas in parts.values() for formula in formulas)
    if not reduces and not supports[0].joint:
        return Shape.VECTOR if vector else Shape.SCALAR
    if vector:
        cause = "total and product run" if reduces else f"{supports[0]!r} runs"
        one = 'formula for T, such as T="log(y)"' if parts["T"] else "parameter"
        raise DeclarationError(
            f"{cause} over any number of components, so the family takes one support and one {one}"
        )
    for part in "h", "phi", "logpdf", "loss":
        for symbol in "y", theta:
            if any(symbol in formula.free for formula in parts[part]):
                raise DeclarationError(
                    f"{part}: {symbol} has several components here, so it must be inside "
                    "total(...) or product(...)"
                )
    return Shape.ANY_LENGTH
