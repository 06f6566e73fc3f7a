"""Consul's counts, with mean mu and variance mu·(1 + dispersion)**2. At 0 they are Poisson."""

from l20dsl import Family, counts, inf, interval, positive

generalized_poisson = Family(
    "generalized_poisson",
    support=counts,
    logpdf="log(mu) + (y - 1)*log(mu + dispersion*y) - y*log(1 + dispersion)"
    " - (mu + dispersion*y)/(1 + dispersion) - log(factorial(y))",
    parameters={"mu": positive},
    constants={"dispersion": interval(0, inf, closed="left")},
    mean="mu",
)
