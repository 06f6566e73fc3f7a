"""Whole files of text: read within a limit, and written all at once or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from pathlib import Path

Location = str | os.PathLike[str]


def read_text(path: Location, limit: int) -> str:
    """Return a UTF-8 file's text, or raise a `ValueError` if it is over `limit` bytes."""
    content = bytearray()
    with open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size  # 0 for a pipe, which is measured as it is read
        while max(size, len(content)) <= limit:
            if not (chunk := file.read(1 << 20)):
                return content.decode("utf-8-sig")
            content += chunk
    raise ValueError(f"it is over the limit of {limit >> 20} MB")


def write_text(path: Location, text: str) -> None:
    """Write beside the target and then rename, so that a crash leaves any earlier file whole."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device must be written to, not replaced.
        Path(path).write_text(text, encoding="utf-8")
        return
    target = Path(path).resolve()
    draft = target.with_name(f".l20dsl-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "x", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    except OSError as error:
        error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)
