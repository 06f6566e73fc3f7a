"""Real tables and their reference answers. A test that needs an absent table skips."""

import pandas as pd
import pytest
import real_tables
from real_tables import DATA, ROOT, records

__all__ = ["DATA", "ROOT"]

MANIFEST, REFERENCE, BEST_SUBSETS = map(records, ("manifest", "reference", "best_subsets"))
MORE = records("reference_more")


def location(name):
    file = DATA / f"{name.removesuffix('.csv')}.csv"
    if not file.exists():
        pytest.skip(f"{file.name} is not shipped with the project")
    return file


def frame(name):
    return pd.read_csv(location(name))


def frame_of(record):
    if record not in MORE:
        pytest.skip(f"the table of {record} is not shipped with the project")
    return frame(MORE[record]["file"])


def regression(name, least_squares=False):
    location(name)
    return real_tables.regression(name, least_squares)


def arrays(name):
    return regression(name)[:2]
