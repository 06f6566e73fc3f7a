"""From a formula to a fit and a simulation study, for a family that is not in the catalogue.

A shop knows 60 things about each of 400 buyers, and how often each bought in three departments;
the records here are simulated. Such counts are at least 1 and have a long tail, which Fisher's
logarithmic distribution describes: p(y) = qʸ / (y·(−log(1 − q))). Which of the 60 matter, and how
many buyers would a repeat of the analysis need?

`--full FOLDER` runs a larger study and draws it there.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

import l20dsl as l20
from l20dsl import families, theory

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--full", type=Path, metavar="FOLDER")
folder = parser.parse_args().full

# With θ = log q the density is h(y)·exp(θ·y − φ(θ)). The predictors act on the log odds of q.
formulas = {"support": l20.integers(1, l20.inf), "h": "1/y", "T": "y", "domain": "theta < 0"}
logarithmic = l20.Family(
    "logarithmic", **formulas, phi="log(-log(1 - exp(theta)))", theta="-log(1 + exp(-eta))"
)
logarithmic.check()
print("E[y] =", logarithmic.symbolic.grad)

# The check sums the density, so it catches a slip in the algebra: here, a missing logarithm.
try:
    l20.Family("mistaken", **formulas, phi="-log(1 - exp(theta))").check()
except l20.DeclarationError as error:
    print(f"\nA wrong normaliser is refused:\n{error}\n")

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.standard_normal((600, 60))).add_prefix("trait")
effects = pd.DataFrame(
    {"trait7": [0.6, 0.5, 0.0], "trait21": [-0.5, 0.0, 0.6], "trait40": [0.4, -0.5, 0.4]},
    index=["food", "garden", "books"],
).T
Y = pd.DataFrame(rng.logseries(expit(1 + X[effects.index] @ effects)), columns=effects.columns)
known, new = slice(400), slice(400, None)

fit = l20.fit(X[known], Y[known], logarithmic)
print(fit.summary())

# A Poisson count has the wrong tail, which shows on buyers that neither fit has seen.
rival = l20.fit(X[known], Y[known], families.zero_truncated_poisson, k=fit.k)
print("\nMean log-likelihood of 200 new buyers:")
for candidate in fit, rival:
    print(f"  {candidate.family.name:24}{candidate.score(X[new], Y[new]):7.2f}")

# Taking the fit as the truth: how far is it from the nearest model with other rows?
print(f"\n{theory.degree_of_separation(X[known], fit.coef, logarithmic, intercept=fit.intercept)}")

study = theory.study(
    logarithmic,
    n=[50, 100, 200, 400] if folder else [50, 400],
    p=X.shape[1],
    k=fit.k,
    correlation=0,
    signal=np.linalg.norm(fit.rows, axis=1).min(),
    intercept=fit.intercept,
    reps=100 if folder else 4,
    methods={"size chosen from the data": "default", "size known": "swap"},
)
print("\nShare of repeats that find exactly the true rows, if all are as weak as the weakest here:")
print(study.pivot_table("exact_recovery", "n", "method").to_string())

if folder:
    from l20dsl import plot

    folder.mkdir(parents=True, exist_ok=True)
    plot.study(study).figure.savefig(folder / "new_family.png", dpi=70)
