"""Row selection on any kernel. Nothing here imports sympy or names a family."""
