"""The disk cache of analyses and machine code.

Every entry is one file that starts with the SHA-256 of its name and contents, and appears by an
atomic rename. A damaged entry is a miss, and a cache that cannot be written is merely slow.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import pickle
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import llvmlite
import numba
import platformdirs

_Value = TypeVar("_Value")

_COMPILER = ("language", "compiler")
_VERSION_FOLDER = re.compile(r"kernels-[0-9a-f]{16}")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def directory() -> Path:
    """Return the cache's folder: $L20DSL_CACHE, or else the user's cache folder."""
    return Path(os.environ.get("L20DSL_CACHE") or platformdirs.user_cache_dir("l20dsl"))


def clear() -> None:
    """Delete what any version of l20dsl has cached, and nothing else in the folder."""
    for folder in directory().glob("kernels-*"):
        if _VERSION_FOLDER.fullmatch(folder.name):
            shutil.rmtree(folder, ignore_errors=True)


def digest(*parts: object) -> str:
    """Return a name for an entry that depends on these values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def source_digest(*stages: str) -> str:
    """Return a digest of all the source in these folders of l20dsl; by default, the compiler's."""
    package = Path(__file__).parents[1]
    paths = sorted(p for stage in stages or _COMPILER for p in (package / stage).rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def read(name: str) -> bytes | None:
    """Return an entry's contents, or None if it is absent, damaged or not ours alone."""
    folder = _folder()
    try:
        if not _is_private(folder):
            return None
        stored = (folder / name).read_bytes()
    except OSError:
        return None
    checksum, contents = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    return contents if checksum == _checksum(name, contents) else None


def write(name: str, contents: bytes) -> None:
    """Store an entry if the folder allows it."""
    folder = _folder()
    with contextlib.suppress(OSError):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if not _is_private(folder):
            return
        descriptor, draft = tempfile.mkstemp(dir=folder, suffix=".draft")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_checksum(name, contents) + contents)
            os.replace(draft, folder / name)
        finally:
            Path(draft).unlink(missing_ok=True)


def remembered(name: str, derive: Callable[[], _Value]) -> _Value:
    """Return the value stored under a name, after deriving and storing it if there is none."""
    name = f"{name}.{source_digest()[:16]}"
    if (stored := read(name)) is not None:
        return pickle.loads(stored)
    value = derive()
    write(name, pickle.dumps(value))
    return value


def _folder() -> Path:
    return directory() / f"kernels-{_version()}"


@functools.cache
def _version() -> str:
    """Return a digest of the tools that the compiler runs on."""
    return digest(sys.version, numba.__version__, llvmlite.__version__)[:16]


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()


def _is_private(folder: Path) -> bool:
    """Entries hold machine code, so a folder that another user can write to is not used."""
    if sys.platform == "win32":
        return True
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o022
