"""`l20dsl explain`: show what is derived from a family's declaration."""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import Any

from l20dsl.command.arguments import UsageError, family_named
from l20dsl.command.output import as_json
from l20dsl.family import Family
from l20dsl.model.specification import load_families


def run(options: argparse.Namespace) -> str:
    """Return a family's declaration and source, with any φ's derivatives, as text or JSON."""
    if options.family.lower().endswith(".toml"):
        declared = load_families(path := options.family)
        if len(declared) != 1:
            raise UsageError(
                f"{path} declares {len(declared)} families; name one, and pass --families {path}"
            )
        options.families, options.family = path, next(iter(declared))
    family = family_named(options)
    formulas, bounds = {}, {}
    if family.declaration.exponential:
        symbolic, bounds["bound"] = family.symbolic, _bound(family)
        forms = {"phi": symbolic.phi, "gradient": symbolic.grad, "hessian": symbolic.hessian}
        formulas = {key: str(f.tolist() if f.is_Matrix else f) for key, f in forms.items()}
    if options.json:
        return as_json({"family": family.to_dict(), **formulas, **bounds, "source": family.source})
    lines = {"family": repr(family), **formulas}
    for key, bound in bounds.items():
        verdict = f"{bound['value']:g}, proven" if bound["status"] == "proven" else bound["status"]
        lines[key] = f"{verdict}: {bound['reason']}"
    facts = "\n".join(f"{label:<10}{text}" for label, text in lines.items())
    return f"{facts}\n\n{family.source.rstrip()}\n"


def _bound(family: Family) -> dict[str, Any]:
    names = family.declaration.constant_names
    if free := [name for name in names if isinstance(family.fixed.get(name, ""), str)]:
        flags = " ".join(f"--given {name}=NUMBER" for name in free)
        reason = f"a bound needs the constants' values; pass {flags}"
        return {"value": float("inf"), "status": "unknown", "reason": reason}
    return asdict(family.hessian_bound())
