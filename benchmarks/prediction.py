"""Held-out error on real tables, beside scikit-learn's multi-task lasso, PLS and ridge.

    python benchmarks/prediction.py [TABLE ...] [--splits 10] [--first-seed 0] [--cache FOLDER]

Each split holds out a random quarter, and every method is tuned on the other rows alone. The error
is the root mean square, in the training rows' standard deviations; for classes it is the log loss,
beside the empty model's and a cross-validated ℓ2,1 fit's. Tables that are absent are left out.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Iterator

import joblib
import numpy as np
import pandas as pd
import real_tables
from sklearn import datasets
from sklearn.cross_decomposition import PLSRegression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import MultiTaskLassoCV, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import l20dsl as l20
from l20dsl import families

Split = list[np.ndarray]  # X and Y, each for training and then held out

REGRESSIONS = ("ldpe", "tecator", "cookie", "yeast")
CLASSIFICATIONS = ("srbct", "wine", "emotions")
# scikit-learn's own tables, with the columns that are to be predicted from the others.
BUNDLED = {
    "diabetes": [10],
    "linnerud": [3, 4, 5],
    "breast_cancer": [21, 24, 28],
    "digits": [27, 36],
}
PEERS = ("lasso", "PLS", "ridge")


def load(name: str) -> tuple[np.ndarray, np.ndarray, l20.Family]:
    """Return X, Y and the family, without repeated rows, which a split could put on both sides."""
    if name in BUNDLED:
        table = np.column_stack(getattr(datasets, f"load_{name}")(return_X_y=True))[:300]
        return np.delete(table, BUNDLED[name], axis=1), table[:, BUNDLED[name]], families.gaussian
    X, Y, family = real_tables.regression(name)
    first = ~X.duplicated().to_numpy()
    return X.to_numpy()[first, :: 3 if name == "cookie" else 1], Y[first], family


def split(X: np.ndarray, Y: np.ndarray, family: l20.Family, seed: int) -> Split:
    """Hold out a quarter, and standardise Gaussian responses on the rest."""
    strata = Y if family is families.multinomial else None
    X, new_X, Y, new_Y = train_test_split(X, Y, random_state=seed, stratify=strata)
    if family is families.gaussian:
        Y, new_Y = ((part - Y.mean(axis=0)) / Y.std(axis=0) for part in (Y, new_Y))
    return [X, new_X, Y, new_Y]


def rmse(predicted: np.ndarray, Y: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted.reshape(Y.shape) - Y) ** 2)))


def peers(X: np.ndarray, new_X: np.ndarray, Y: np.ndarray, new_Y: np.ndarray) -> list[tuple]:
    """Return each peer's name, error and number of predictors."""
    folds, p = KFold(5, shuffle=True, random_state=0), X.shape[1]
    components = {"n_components": range(1, min(20, p, len(X) // 2) + 1)}
    models = [
        MultiTaskLassoCV(alphas=30, cv=folds),
        GridSearchCV(PLSRegression(), components, scoring="neg_mean_squared_error", cv=folds),
        RidgeCV(np.logspace(-6, 4, 41)),
    ]
    errors = [
        rmse(make_pipeline(StandardScaler(), m).fit(X, Y).predict(new_X), new_Y) for m in models
    ]
    return list(zip(PEERS, errors, (models[0].coef_.any(axis=0).sum(), p, p), strict=True))


def ours(parts: Split, family: l20.Family) -> Iterator[tuple]:
    """Yield the same for each of l20dsl's ways to predict."""
    X, new_X, Y, new_Y = parts
    tuned = l20.cross_validate(X, Y, family, ridge="auto")
    fits = {
        "default": l20.fit(X, Y, family),
        "auto": tuned.best(),
        "average": tuned.average(),
    }
    if family.name == "gaussian":
        fits["cv"] = l20.cross_validate(X, Y, family).best()
    else:
        fits["empty"] = l20.fit(X, Y, family, k=0)
        fits["l21"] = l20.cross_validate(X, Y, family, solver="l21").best()
    for method, fit in fits.items():
        if family.name == "gaussian":
            yield method, rmse(fit.predict(new_X), new_Y), fit.k
        else:
            yield method, -fit.score(new_X, new_Y) / len(fit.responses), fit.k


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="*", default=[*REGRESSIONS, *BUNDLED, *CLASSIFICATIONS])
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--cache", metavar="FOLDER", help="keep the peers' errors here")
    parser.add_argument("--least-squares", action="store_true", help="fix the variances at 1")
    arguments = parser.parse_args()
    for category in ConvergenceWarning, l20.SeparationWarning:
        warnings.simplefilter("ignore", category)
    remembered, records = joblib.Memory(arguments.cache, verbose=0).cache(peers), []
    for name in arguments.tables:
        if name in BUNDLED or (real_tables.DATA / f"{name}.csv").exists():
            X, Y, family = load(name)
            for seed in range(arguments.first_seed, arguments.first_seed + arguments.splits):
                parts, gaussian = split(X, Y, family, seed), family is families.gaussian
                fitted = (
                    family.given(variance=1) if gaussian and arguments.least_squares else family
                )
                found = [*ours(parts, fitted), *(remembered(*parts) if gaussian else ())]
                records += [(name, *record) for record in found]
    table = pd.DataFrame(records, columns=["table", "method", "error", "predictors"])
    errors, sizes = (table.pivot_table(v, "table", "method", sort=False) for v in table.columns[2:])
    print(f"mean error\n{errors.round(3).to_string(na_rep='–')}")
    print(f"\nmean predictors\n{sizes.round().to_string(na_rep='–')}")
    if PEERS[0] in errors:
        ratios = (
            errors.div(errors[list(PEERS)].min(axis=1), axis=0).dropna(how="all").dropna(axis=1)
        )
        logs = np.log(ratios)
        ratios.loc["geometric mean"] = np.exp(logs.mean())
        ratios.loc["without scikit-learn's"] = np.exp(logs[~logs.index.isin(BUNDLED)].mean())
        print(f"\nratio to the table's best peer\n{ratios.round(3).to_string()}")


if __name__ == "__main__":
    main()
