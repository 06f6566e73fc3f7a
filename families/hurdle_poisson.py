"""Counts that pass zero with log odds eta1, and are then truncated Poisson of rate exp(eta2)."""

from l20dsl import Family, counts

hurdle_poisson = Family(
    "hurdle_poisson",
    support=counts,
    h="1/factorial(y)",
    T=("(y > 0)", "y"),
    phi="log(1 + exp(theta1)*(exp(exp(theta2)) - 1))",
    theta=("eta1 - log(exp(exp(eta2)) - 1)", "eta2"),
)
