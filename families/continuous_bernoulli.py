"""Values in [0, 1] with density theta·exp(theta·y) / (exp(theta) - 1)."""

from l20dsl import Family, interval

continuous_bernoulli = Family(
    "continuous_bernoulli",
    support=interval(0, 1, closed=True),
    h="1",
    T="y",
    phi="log((exp(theta) - 1)/theta)",
)
