"""Recovery of the true rows, and Hellinger risk, as the sample grows.

With no arguments this is a small trial. `--full FOLDER` runs the whole study and draws it there.
"""

import argparse
from pathlib import Path

import pandas as pd

import l20dsl as l20
from l20dsl import families, theory

# Fisher's logarithmic distribution, p(y) ∝ qʸ/y, where η is the log odds of q = exp(θ).
logarithmic = l20.Family(
    "logarithmic",
    support=l20.integers(1, l20.inf),
    h="1/y",
    T="y",
    phi="log(-log(1 - exp(theta)))",
    domain="theta < 0",
    theta="-log(1 + exp(-eta))",
)

# Each family with the norm of a true row. One class label says less than three numbers do.
SIGNALS = {families.gaussian: 0.6, families.multinomial: 1.5, logarithmic: 1.0}
METHODS = ["pg", "iiht", "swap", "l21", "l21-refit", "oracle"]
TRIAL = {"n": [30, 60], "p": 60, "k": 2, "reps": 1}
FULL = {"n": [50, 100, 200, 400, 800], "p": 200, "k": 5, "reps": 25}


def draw(tables: dict[str, pd.DataFrame], file: Path) -> None:
    """Save a column of two panels for each family."""
    from matplotlib import pyplot

    from l20dsl import plot

    figure, axes = pyplot.subplots(2, 3, figsize=(11, 6), sharey="row", layout="constrained")
    for (top, bottom), (name, table) in zip(axes.T, tables.items(), strict=True):
        plot.study(table, "exact_recovery", top).set_title(name)
        plot.study(table, "hellinger_risk", bottom)
    for ax in axes.flat:
        ax.label_outer()
        ax.get_legend().set_visible(ax is axes[1, 0])
    figure.savefig(file, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", type=Path, metavar="FOLDER")
    parser.add_argument("--jobs", type=int, help="how many processes to use")
    arguments = parser.parse_args()
    design = FULL if arguments.full else TRIAL

    tables = {}
    for family, signal in SIGNALS.items():
        table = theory.study(
            family, **design, signal=signal, methods=METHODS, n_jobs=arguments.jobs
        )
        tables[family.name] = table
        for measure in "exact_recovery", "hellinger_risk":
            print(f"\n{family.name}: {measure}")
            print(table.pivot_table(measure, "n", "method")[METHODS].round(4).to_string())
    if arguments.full:
        arguments.full.mkdir(parents=True, exist_ok=True)
        draw(tables, arguments.full / "synthetic.png")


if __name__ == "__main__":
    main()
