"""Which soil properties drive the abundance of four microbes, in samples of unequal depth?

The survey is simulated, so the answer is known: pH, with an optimum, and land use. Read counts grow
with a sample's sequencing depth, which is an offset, and they vary far more than Poisson counts.
"""

import numpy as np
import pandas as pd

import l20dsl as l20
from l20dsl import families

rng, n = np.random.default_rng(0), 240
soil = pd.DataFrame(rng.normal(size=(n, 60))).add_prefix("mineral")
soil = soil.assign(
    ph=rng.uniform(4, 8, n),
    use=rng.choice(["arable", "forest", "pasture"], n),
    depth=rng.lognormal(10, 0.7, n).round(),
)
taxa = ["taxon_a", "taxon_b", "taxon_c", "taxon_d"]
depth = l20.offset("log(depth)")

curve = l20.dense("I((ph - 6)**2) + use") + depth
truth = l20.Model(families.negative_binomial.given(r=2)(curve).observe(taxa))
coef = {
    taxon: {"(intercept)": -6.5, "I((ph - 6)**2)": -0.3, "use[forest]": rng.choice([-0.7, 0.7])}
    for taxon in taxa
}
soil = soil.assign(**truth.simulate(soil, coef, seed=rng))
surveyed, held_out = soil[:180], soil[180:]

# The curve's shape is unknown to the analyst, so pH competes as a spline, whose columns count once.
predictor = l20.sparse("ns(ph, df=3)", l20.rest) + depth
fits = {
    family.name: l20.Model(family(predictor).observe(taxa)).fit(surveyed)
    for family in (families.poisson, families.negative_binomial)
}
print(fits["negative_binomial"].summary(), end="\n\n")

# A family that fits should reproduce the spread of the rates, and predict new samples better.
rate = surveyed["taxon_a"] / surveyed["depth"]
print(f"The rates of taxon_a have a coefficient of variation of {rate.std() / rate.mean():.2f}.")
for name, fit in fits.items():
    replicates = np.array([fit.sample(surveyed, seed=rng)["taxon_a"] for _ in range(50)])
    rates = replicates / surveyed["depth"].to_numpy()
    low, high = np.quantile(rates.std(axis=1, ddof=1) / rates.mean(axis=1), [0.05, 0.95])
    print(
        f"{name:18} replicates {low:.2f} to {high:.2f}; held-out log-likelihood "
        f"{fit.score(held_out):.1f} a sample; selects {', '.join(fit.selected)}"
    )
