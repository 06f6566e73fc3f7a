"""Which measurements predict survival, the stage of disease and albumin together, in the pbc trial?

A quarter of the patients lack most laboratory values, and six lack a stage. None is left out.
"""

from pathlib import Path

import pandas as pd

import l20dsl as l20
from l20dsl import families

pbc = pd.read_csv(Path(__file__).parent / "data" / "pbc.csv")
measurements = l20.sparse(
    "age + sex + ascites + hepato + spiders + edema + log(bili) + log(chol) + log(copper)"
    " + log(`alk.phos`) + log(ast) + log(trig) + platelet + log(protime)"
)
model = l20.Model(
    families.cox(measurements).observe("time", event="dead"),
    families.ordinal(measurements).observe("stage"),
    families.gaussian(measurements).observe("albumin"),
)

fit = model.fit(pbc, missing="fill")
print(fit.summary())

patients, years = pbc.head(3), [1, 5, 10]
curves = fit["time"].survival(patients, [365.25 * year for year in years])
print("\nChance of being alive after so many years")
print(pd.DataFrame(curves, columns=years).round(2))
