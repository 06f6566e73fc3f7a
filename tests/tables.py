"""Real tables and their reference answers.

Tecator and wine ship with the project. The others are read from `../shared/data` beside the
checkout, and a test that needs one of them skips where it is absent.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
FULL = ROOT.parent / "shared" / "data"
DATA = FULL if FULL.is_dir() else ROOT / "examples" / "data"

MANIFEST = json.loads((DATA / "manifest.json").read_text())
REFERENCE = json.loads((DATA / "reference.json").read_text())
BEST_SUBSETS = json.loads((DATA / "best_subsets.json").read_text())


def location(name):
    file = DATA / f"{name.removesuffix('.csv')}.csv"
    if not file.exists():
        pytest.skip(f"{file.name} is not shipped with the project")
    return file


def frame(name):
    return pd.read_csv(location(name))


def arrays(name):
    """Return X as a frame of numbers, factors in treatment coding, and Y as an array."""
    table, responses = frame(name), MANIFEST[name]["responses"]
    X = pd.get_dummies(table.drop(columns=responses), drop_first=True).astype(float)
    Y = table[responses].to_numpy()
    if MANIFEST[name]["family"] == "von_mises":
        Y = np.radians(Y)
    return X, Y[:, 0] if len(responses) == 1 else Y
