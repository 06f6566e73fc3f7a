"""Fits as versioned JSON, and models as TOML. Neither holds code."""

from l20dsl.results.storage.fits import load, save

__all__ = ["load", "save"]
