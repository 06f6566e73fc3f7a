"""Moved to `l20dsl.cache`."""

from l20dsl.cache import clear, digest, directory, remembered  # noqa: F401
