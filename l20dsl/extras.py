"""Optional dependencies, and what to install when one is missing."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, package: str) -> Iterator[None]:
    """Turn a failed import in the block into advice."""
    try:
        yield
    except ModuleNotFoundError as error:
        advice = f'pip install {package}, or in a checkout of l20dsl pip install ".[{extra}]"'
        raise ModuleNotFoundError(f"l20dsl.{extra} needs {package}: {advice}") from error
