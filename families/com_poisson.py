"""Conway–Maxwell–Poisson counts: p(y) ∝ exp(theta1·y) / y!**theta2.

They are overdispersed for theta2 < 1 and underdispersed above. The normaliser is a series.
"""

from l20dsl import Family, counts

com_poisson = Family(
    "com_poisson",
    support=counts,
    h="1",
    T=("y", "-loggamma(y + 1)"),
    domain="theta2 > 0",
)
