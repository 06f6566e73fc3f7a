"""A progress line for slow work, on terminals and in notebooks only."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE = 2.0  # seconds before anything is shown


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


@contextmanager
def progress(label: str) -> Iterator[Callable[[str], None]]:
    """Show `label` once the work has taken a while. Yields a function that reports its state."""
    if not _watched():
        yield lambda state: None
        return
    from tqdm import tqdm

    line = "{desc} [{elapsed}]{postfix}"
    with tqdm(desc=label, delay=_PATIENCE, leave=False, bar_format=line, miniters=0) as bar:

        def report(state: str) -> None:
            bar.set_postfix_str(state, refresh=False)
            bar.update(0)

        yield report
