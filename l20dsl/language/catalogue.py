"""The catalogue of families, by name.

It is written with the public API, so it is loaded as a plugin would be, on first use.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

_PACKAGE = "l20dsl.families"


def names() -> list[str]:
    """Return the names of the catalogue's families."""
    return list(import_module(_PACKAGE).__all__)


def find(name: object) -> Any:
    """Return the catalogue's `Family` of this name, or None if it has none."""
    return getattr(import_module(_PACKAGE), str(name)) if name in names() else None
