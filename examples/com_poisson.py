"""Select the predictors that move the level or the spread of counts, with no normaliser in sight.

The Conway–Maxwell–Poisson distribution has p(y) ∝ λʸ / y!^ν. Its normaliser has no closed form,
so the declaration leaves φ out, and the series is summed in compiled code.
"""

import numpy as np

import l20dsl as l20
from l20dsl import families

com_poisson = l20.Family(
    "COM-Poisson",
    support=l20.counts,
    h="1",
    T=("y", "-log(factorial(y))"),
    domain="theta2 > 0",
    theta=("eta1", "exp(eta2)"),  # log λ and log ν are linear in the predictors
)

rng = np.random.default_rng(0)
X = rng.uniform(-1, 1, (1000, 200))
coef = np.zeros((200, 2))
coef[10] = 0.5, 0.0  # raises the rate
coef[20] = 0.0, 0.4  # narrows the spread
coef[30] = -0.4, 0.2
y = com_poisson.sample(np.array([1.5, 0.2]) + X @ coef, seed=rng)

fit = l20.fit(X, y, com_poisson)
print(fit.summary())
print("true rows:", np.flatnonzero(coef.any(axis=1)), "selected:", fit.support)

poisson = l20.fit(X, y, families.poisson, k=len(fit.support))
print(f"log-likelihood {fit.loglik:.1f}, against {poisson.loglik:.1f} for a Poisson of that size")
