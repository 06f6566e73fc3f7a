"""The maximum-likelihood fit on one support: Newton's method, constants and information."""
