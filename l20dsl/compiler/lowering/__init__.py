"""From sympy expressions to straight-line programs, with bounds on their rounding error."""
