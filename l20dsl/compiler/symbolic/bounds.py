"""The Hessian bounds are in `l20dsl.compiler.bounds`."""

from l20dsl.compiler.bounds.hessian import Bound, hessian_bound

__all__ = ["Bound", "hessian_bound"]
