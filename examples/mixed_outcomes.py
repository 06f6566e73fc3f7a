"""Which of 500 proteins go with a patient's course, when that is measured in three ways?

The cohort is simulated, so the answer is known: four proteins each have a modest effect on the
inflammation markers, the days in hospital and the odds of complications.
"""

import numpy as np
import pandas as pd

import l20dsl as l20
from l20dsl import families

rng, n = np.random.default_rng(0), 400
proteins = [f"protein{j}" for j in range(500)]
patients = pd.DataFrame(rng.normal(size=(n, len(proteins))), columns=proteins)
patients = patients.assign(age=rng.uniform(40, 85, n), sex=rng.choice(["female", "male"], n))
markers, complications = ["crp", "il6", "tnf"], ["sepsis", "readmitted"]

# Age and sex are adjusted for. The proteins compete, and one that is chosen serves every outcome.
predictor = l20.sparse(proteins) + l20.dense("age + sex")


def course(gaussian):
    return l20.Model(
        gaussian(predictor).observe(markers),
        families.poisson(predictor).observe("days"),
        families.bernoulli(predictor).observe(complications),
    )


true = ["protein7", "protein42", "protein311", "protein480"]
effects = dict.fromkeys(markers, 0.15) | {"days": 0.08} | dict.fromkeys(complications, 0.3)
coef = {
    outcome: {"(intercept)": -0.6, "age": 0.02} | {p: size * rng.choice([-1, 1]) for p in true}
    for outcome, size in effects.items()
}
truth = course(families.gaussian.given(variance=1))
patients = patients.assign(**truth.simulate(patients, coef, seed=rng))

model = course(families.gaussian)
fit = model.fit(patients)
print(model, fit.summary(), sep="\n\n", end="\n\n")

print(f"{'truth':12}{', '.join(true)}")
print(f"{'together':12}{', '.join(fit.selected)}")
for observation in model.observations:
    for outcome in observation.columns:
        alone = l20.Model(observation.family(predictor).observe(outcome)).fit(patients)
        print(f"{outcome:12}{', '.join(alone.selected) or '(none)'}")
