"""A Poisson count of rate exp(theta), seen only when it is not zero."""

from l20dsl import Family, inf, integers

zero_truncated_poisson = Family(
    "zero_truncated_poisson",
    support=integers(1, inf),
    h="1/factorial(y)",
    T="y",
    phi="log(exp(exp(theta)) - 1)",
)
