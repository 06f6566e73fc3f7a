"""`checked_kernel` is in `l20dsl.distribution`."""

from l20dsl.distribution.acceptance import checked_kernel

__all__ = ["checked_kernel"]
