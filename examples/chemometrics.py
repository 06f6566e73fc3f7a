"""Held-out error against the number of predictors, beside the ℓ2,1 fit and partial least squares.

Tecator ships with the project; its spectra were recorded on a Tecator Infratec Food and Feed
Analyzer (see data/SOURCES.md). DATA is a folder that may hold ldpe.csv and cookie.csv too, with
the responses last. With no arguments this is a small trial; `--full FOLDER` runs the whole
comparison and draws it there. It needs scikit-learn.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cross_decomposition import PLSRegression
from sklearn.model_selection import ShuffleSplit

import l20dsl as l20
from l20dsl import families

RESPONSES = {"tecator": 3, "ldpe": 6, "cookie": 4}
# The methods all minimise one loss: least squares on standardised responses.
LEAST_SQUARES = families.gaussian.given(variance=1)
SOLVERS = {
    "swap": {"solver": "swap"},
    "iiht": {"solver": "iiht"},
    "l21": {"solver": "l21"},
    "l21-refit": {"solver": "l21", "refit": True},
}


def predictions(
    X: np.ndarray, Y: np.ndarray, new: np.ndarray, k_max: int
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Yield each method's predictions for `new` with at most k predictors, or k PLS components."""
    sizes = range(1, k_max + 1)
    for method, options in SOLVERS.items():
        path = l20.path(X, Y, LEAST_SQUARES, k_max=k_max, **options)
        for k in sizes:
            fit = max((fit for fit in path if fit.k <= k), key=lambda fit: fit.loglik)
            yield method, k, fit.predict(new)
    for k in sizes:
        yield "PLS", k, PLSRegression(k).fit(X, Y).predict(new)


def held_out_errors(file: Path, splits: int, k_max: int) -> pd.DataFrame:
    """Return the root mean squared error on random held-out quarters, in standard deviations."""
    # A repeated sample could otherwise be on both sides of a split.
    table = pd.read_csv(file).drop_duplicates().to_numpy()
    X, Y = np.hsplit(table, [-RESPONSES[file.stem]])
    records = []
    for train, test in ShuffleSplit(splits, test_size=0.25, random_state=0).split(X):
        Z = (Y - Y[train].mean(axis=0)) / Y[train].std(axis=0)
        for method, k, predicted in predictions(X[train], Z[train], X[test], k_max):
            records.append((method, k, np.sqrt(np.mean((predicted - Z[test]) ** 2))))
    return pd.DataFrame(records, columns=["method", "k", "error"])


def draw(tables: dict[str, pd.DataFrame], file: Path) -> None:
    """Save a panel for each table: the median over the splits, within a band of the quartiles."""
    from matplotlib import pyplot

    size = 3.8 * len(tables), 3.6
    figure, _ = pyplot.subplots(1, len(tables), figsize=size, layout="constrained", sharey=True)
    for ax, (name, errors) in zip(figure.axes, tables.items(), strict=True):
        for method, rows in errors.groupby("method", sort=False):
            quartiles = rows.groupby("k").error.quantile([0.25, 0.5, 0.75]).unstack()
            ax.plot(quartiles[0.5], marker=".", label=method)
            ax.fill_between(quartiles.index, quartiles[0.25], quartiles[0.75], alpha=0.15)
        ax.set(title=name, xlabel="predictors, or PLS components", xticks=quartiles.index[1::2])
    figure.axes[0].set(ylabel="held-out error, in standard deviations", ylim=(0, 1.1))
    figure.axes[0].legend()
    figure.savefig(file, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", metavar="DATA")
    parser.add_argument("--full", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    files = [Path(__file__).parent / "data" / "tecator.csv"]
    if arguments.data:
        files += [f for name in ("ldpe", "cookie") for f in arguments.data.glob(f"{name}.csv")]
        if len(files) == 1:
            parser.error(f"{arguments.data} holds neither ldpe.csv nor cookie.csv")
    splits, k_max = (20, 16) if arguments.full else (2, 5)

    tables = {}
    for file in files:
        errors = tables[file.stem] = held_out_errors(file, splits, k_max)
        print(f"\n{file.stem}: median held-out error over {splits} splits")
        print(errors.pivot_table("error", "k", "method", "median", sort=False).round(3).to_string())
    if arguments.full:
        arguments.full.mkdir(parents=True, exist_ok=True)
        draw(tables, arguments.full / "chemometrics.png")


if __name__ == "__main__":
    main()
