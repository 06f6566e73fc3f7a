"""Mathematics on a declaration, with sympy: derive, rewrite, bound and check."""
