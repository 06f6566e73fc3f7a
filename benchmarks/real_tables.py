"""Real tables and the records of their answers, for benchmarks and tests.

Tecator, wine and pbc ship with the project. Where `../shared/data` lies beside the checkout, it
supplies those and more.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from l20dsl import Family, families

ROOT = Path(__file__).resolve().parent.parent
_FULL = ROOT.parent / "shared" / "data"
DATA = _FULL if _FULL.is_dir() else ROOT / "examples" / "data"


def records(name: str) -> dict[str, Any]:
    """Return "manifest", "reference", "reference_more" or "best_subsets"."""
    return json.loads((DATA / f"{name}.json").read_text())


def regression(name: str, least_squares: bool = False) -> tuple[pd.DataFrame, np.ndarray, Family]:
    """Return X as numbers, with factors in treatment coding, Y, and the manifest's family.

    With `least_squares`, Gaussian responses are standardised and their variances fixed at 1.
    """
    entry, table = records("manifest")[name], pd.read_csv(DATA / f"{name}.csv")
    X = pd.get_dummies(table.drop(columns=entry["responses"]), drop_first=True).astype(float)
    Y, family = table[entry["responses"]].to_numpy(), getattr(families, entry["family"])
    if family is families.von_mises:
        Y = np.radians(Y)
    if family is families.gaussian and least_squares:
        Y, family = (Y - Y.mean(axis=0)) / Y.std(axis=0, ddof=1), family.given(variance=1)
    return X, Y[:, 0] if Y.shape[1] == 1 else Y, family
