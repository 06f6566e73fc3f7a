"""Choose a few wavelengths that measure meat, with a catalogue family and then with a new one.

The spectra were recorded on a Tecator Infratec Food and Feed Analyzer; see data/SOURCES.md.
"""

from pathlib import Path

import pandas as pd

import l20dsl as l20
from l20dsl import families

meat = pd.read_csv(Path(__file__).parent / "data" / "tecator.csv")
spectra, contents = meat.filter(like="ch"), meat[["water", "fat", "protein"]]

fit = l20.fit(spectra, contents, families.gaussian, k=5)
print(fit.summary())

# Percentages lie between 0 and 100 and vary less near the ends, so try a normal law for the logit.
logit_normal = l20.Family(
    "logit-normal percentage",
    support=l20.interval(0, 100),
    h="100*exp(-log(y/(100 - y))**2/(2*v)) / (y*(100 - y)*sqrt(2*pi*v))",
    T="log(y/(100 - y))/v",
    phi="theta**2/(2*v)",
    constants={"v": l20.positive},
)
other = l20.fit(spectra, contents, logit_normal, k=5)

print("\nThe same data under both families:")
for result in (fit, other):
    print(f"  {result.family.name:24} loglik {result.loglik:8.1f}  {' '.join(result.selected)}")
