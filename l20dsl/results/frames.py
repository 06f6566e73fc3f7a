"""Tables of named columns, and the pandas frames that show them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, Any]


def joined(*tables: Columns) -> Columns:
    """Return tables of the same columns, one under another."""
    return {key: np.concatenate([table[key] for table in tables]) for key in tables[0]}


def printable(text: str) -> str:
    """Escape lone surrogates, which a name can hold but UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()


def as_frame(*tables: Columns) -> pd.DataFrame:
    """Return the `joined` tables as a pandas frame."""
    import pandas as pd

    columns = joined(*tables).items()
    return pd.DataFrame(
        {key: [*map(printable, v.tolist())] if v.dtype.kind == "U" else v for key, v in columns}
    )
