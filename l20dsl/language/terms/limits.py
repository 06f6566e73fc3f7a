"""Limits on a model's size, far above real use, so that a mistake is refused and never run."""

MAX_TERMS = 20_000
"""The most products that expanding one formula may form, counting repeats."""
MAX_INTERACTION = 10
"""The most factors in one term, and the highest power of a sum of terms."""
MAX_DF = 200
"""The most degrees of freedom, or knots, of a spline."""
MAX_DEGREE = 20
"""The highest degree of a spline or a polynomial."""
MAX_TERM_WIDTH = 5_000
"""The most columns that one term may expand to, and so the most levels of a factor."""
MAX_DERIVED = 200_000
"""The most columns that factors, splines and interactions may expand to in all."""
