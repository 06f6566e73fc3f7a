"""Which few of a library's spectra make up a set of mixtures, and in what amounts?

A wavelength is an observation, a library spectrum is a predictor, and a mixture is a response. The
mixtures share their ingredients, so B has few rows, and an amount cannot be negative. The spectra
are simulated: each has three broad bands, so that many resemble one another.
"""

import numpy as np

import l20dsl as l20
from l20dsl import families

rng = np.random.default_rng(0)
wavelengths = np.linspace(0, 1, 150)[:, None, None]
centres, widths = rng.uniform(0, 1, (200, 3)), rng.uniform(0.05, 0.25, (200, 3))
library = np.exp(-(((wavelengths - centres) / widths) ** 2)).sum(axis=2)

present = np.sort(rng.choice(200, 5, replace=False))
amounts = np.zeros((200, 8))
amounts[present] = rng.dirichlet(np.full(5, 0.5), 8).T
mixtures = library @ amounts + rng.normal(0, 0.03, (150, 8))

print("present:", present)
for label, bounds in ("free", None), ("non-negative", (0, None)):
    fit = l20.fit(library, mixtures, families.gaussian, k=5, intercept=False, bounds=bounds)
    error = np.abs(fit.coef - amounts).sum(axis=0).mean()
    print(f"{label}: {fit.support}, least amount {fit.coef.min():.3f}, total error {error:.3f}")
