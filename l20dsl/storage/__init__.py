"""Fits as versioned JSON, and models as TOML. Neither holds code."""

from l20dsl.storage.fits import load, save

__all__ = ["load", "save"]
