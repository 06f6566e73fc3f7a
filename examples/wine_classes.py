"""Find the few measurements that tell three wine cultivars apart, and ask how sure that is."""

import warnings
from pathlib import Path

import pandas as pd

import l20dsl as l20
from l20dsl import families

wine = pd.read_csv(Path(__file__).parent / "data" / "wine.csv")
X, cultivar = wine.drop(columns="class"), wine["class"]

# Three or four measurements separate these wines, and then no finite maximum likelihood exists.
# That is expected here, and held-out wines show what such fits are worth.
warnings.simplefilter("ignore", l20.SeparationWarning)
validation = l20.cross_validate(X, cultivar, families.multinomial, k_max=5)
print(validation, end="\n\n")

fit = validation.best("1se")
print(fit.summary(), end="\n\n")
predicted = fit.classes[fit.predict(X).argmax(axis=1)]
print(f"{(predicted == cultivar).mean():.0%} of these wines are assigned to their own cultivar.\n")

for other in fit.runners_up[:3]:
    print(f"{other.behind:5.1f} behind in log-likelihood: {', '.join(other.selected)}")
print("\nOn random halves of the wines:")
print(l20.stability(X, cultivar, families.multinomial, k=fit.k, subsamples=50))
