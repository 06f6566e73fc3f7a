"""Counts that are a sure zero with log odds eta1, and otherwise Poisson with mean exp(eta2).

This is the hurdle's exponential family under another link.
"""

from l20dsl import Family, counts

zero_inflated_poisson = Family(
    "zero_inflated_poisson",
    support=counts,
    h="1/factorial(y)",
    T=("(y > 0)", "y"),
    phi="log(1 + exp(theta1)*(exp(exp(theta2)) - 1))",
    theta=("-log(1 + exp(eta1 + exp(eta2)))", "eta2"),
)
