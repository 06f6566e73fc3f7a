"""Breathlessness and wheeze in 18,282 coal miners, as one bivariate response.

The table (Ashford and Sowden, 1970) counts the miners of each age group with each pair of
symptoms. It is not shipped with the project: pass the path of a CSV file with the columns
age, breathless, wheeze and count.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

import l20dsl as l20

beside_checkout = Path(__file__).resolve().parents[2] / "shared" / "data" / "coalminers.csv"
path = Path(sys.argv[1]) if len(sys.argv) > 1 else beside_checkout
if not path.is_file():
    print(f"The coal miners' table is not at {path}; pass its path as the argument.")
    sys.exit(0)
table = pd.read_csv(path)

# θ₃ is the log odds ratio between the symptoms. φ is left out, so it is a sum of four terms.
symptoms = l20.Family(
    "bivariate Bernoulli", support=(l20.binary, l20.binary), h="1", T=("y1", "y2", "y1*y2")
)


def powers(age):
    decades = (np.asarray(age) - 42) / 10
    return pd.DataFrame({f"age^{k}": decades**k for k in range(1, 5)})


fit = l20.fit(
    powers(table["age"]), table[["breathless", "wheeze"]], symptoms, repeats=table["count"]
)
print(fit.summary())

ages = [22, 42, 62]
chances = np.asarray(fit.predict(powers(ages)))
odds_ratios = np.exp(np.asarray(fit.predict(powers(ages), kind="eta"))[:, 2])
print("\nage  breathless  wheeze  odds ratio")
for age, (breathless, wheeze), ratio in zip(ages, chances, odds_ratios, strict=True):
    print(f"{age:3}  {breathless:10.3f}  {wheeze:6.3f}  {ratio:10.1f}")
