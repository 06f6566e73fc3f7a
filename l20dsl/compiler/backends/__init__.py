"""The three ways to run a program: compiled by numba, on numpy arrays, and in mpmath."""
