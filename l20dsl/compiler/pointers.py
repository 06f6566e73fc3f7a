"""Moved to `l20dsl.pointers`."""

from l20dsl.pointers import METHOD, POINTER, allocate, external, invoke, loaded, offset, release  # noqa: F401
