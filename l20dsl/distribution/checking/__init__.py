"""The tests that a declaration is a distribution, which need sympy and are run only once."""
