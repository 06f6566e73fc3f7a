"""`l20.load`: a saved fit."""

from l20dsl.results.storage import load

__all__ = ["load"]
