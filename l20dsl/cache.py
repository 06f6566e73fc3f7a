"""The disk cache of analyses and machine code.

Every entry is one file that starts with the SHA-256 of its name and contents, and appears by an
atomic rename. A damaged entry is a miss, and a cache that cannot be written is merely slow.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import hashlib
import os
import pickle
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import llvmlite
import numba
import platformdirs

_Value = TypeVar("_Value")

_PACKAGE = Path(__file__).parent
# What derives a family and checks it.
_STAGES = ("language", "compiler", "distribution")
_LIBRARIES = ("sympy", "mpmath", "scipy")
_IMPORT = re.compile(rb"^from l20dsl([\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_DAY = 86400
_LONGEST_UNUSED = 30 * _DAY
_VERSION_FOLDER = re.compile(r"kernels-[0-9a-f]{16}")
_CHECKSUM_BYTES = hashlib.sha256().digest_size

_elsewhere: dict[str, subprocess.Popen[bytes]] = {}  # by module, the process that is compiling it


def directory() -> Path:
    """Return the cache's folder: $L20DSL_CACHE, or else the user's cache folder."""
    return Path(os.environ.get("L20DSL_CACHE") or platformdirs.user_cache_dir("l20dsl"))


def clear() -> None:
    """Delete what any version of l20dsl has cached, and nothing else in the folder."""
    for folder in _version_folders(directory()):
        shutil.rmtree(folder, ignore_errors=True)


def digest(*parts: object) -> str:
    """Return a name for an entry that depends on these values."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def source_digest(module: str) -> str:
    """Return a digest of a module's source, and of all in l20dsl that loading it imports."""
    file = getattr(sys.modules.get(module), "__file__", None)
    pending, digests = [Path(file)] if file else [], {}
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported = _scanned(path)
            pending += imported
    return digest(sorted(digests.values()))


def read(name: str) -> bytes | None:
    """Return an entry's contents, or None if it is absent, damaged or not ours alone."""
    folder = _folder()
    try:
        if not _is_private(folder):
            return None
        stored = (folder / name).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        if _age(folder / name) > _DAY:
            os.utime(folder / name)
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
        _prune(folder.parent)
        descriptor, draft = tempfile.mkstemp(dir=folder, suffix=".draft")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_checksum(name, contents) + contents)
            os.replace(draft, folder / name)
        finally:
            Path(draft).unlink(missing_ok=True)


@functools.cache
def fill_elsewhere(rehearse: Callable[[], None], modules: tuple[str, ...]) -> None:
    """Let a second process fill the cache with these modules' code, by calling `rehearse`.

    It is tried once for each version of their source, and only if there is a second core.
    """
    module, name = rehearse.__module__, rehearse.__name__
    begun = digest(name, source_digest(module)) + ".begun"
    if numba.config.NUMBA_NUM_THREADS < 2 or read(begun):  # type: ignore[attr-defined]
        return
    write(begun, b"yes")
    # In a frozen or embedded program, the executable is that program.
    if read(begun) and Path(sys.executable or "").name.lower().startswith("python"):
        command = [sys.executable, "-P", "-c", f"import {module}; {module}.{name}()"]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with contextlib.suppress(OSError):
            process = subprocess.Popen(command, env=environment, **quiet)
            _elsewhere.update(dict.fromkeys(modules, process))
            atexit.register(process.wait)
            atexit.register(process.kill)


def awaited(name: str, module: str) -> bytes | None:
    """`read` an entry of this module's code, after any process that may yet write it has ended."""
    if (stored := read(name)) is None and module in _elsewhere:
        _elsewhere[module].wait()
        return read(name)
    return stored


def remembered(name: str, derive: Callable[[], _Value]) -> _Value:
    """Return the value stored under a name, after deriving and storing it if there is none."""
    name = f"{name}.{_analysis_digest()[:16]}"
    if (stored := read(name)) is not None:
        return pickle.loads(stored)
    value = derive()
    write(name, pickle.dumps(value))
    return value


@functools.cache
def _analysis_digest() -> str:
    paths = sorted(path for stage in _STAGES for path in (_PACKAGE / stage).rglob("*.py"))
    sources = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
    return digest(sources.hexdigest(), *map(metadata.version, _LIBRARIES))


@functools.cache
def _scanned(path: Path) -> tuple[str, list[Path]]:
    """Return a file's digest, and the files of l20dsl that it imports at its top level."""
    source, imported = path.read_bytes(), []
    for module, names in _IMPORT.findall(source):
        stem = _PACKAGE.joinpath(*module.decode().split("."))
        if stem.is_dir():
            imported += [stem / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
        if module:
            imported += [stem / "__init__.py", stem.with_suffix(".py")]
    return hashlib.sha256(source).hexdigest(), [path for path in imported if path.is_file()]


@functools.cache
def _prune(root: Path) -> None:
    """Delete the entries of any version that nothing has read for a month, once in a process."""
    for folder in _version_folders(root):
        with contextlib.suppress(OSError):
            abandoned = _age(folder) > _LONGEST_UNUSED and folder != _folder()
            for entry in folder.iterdir():
                if _age(entry) > _LONGEST_UNUSED:
                    entry.unlink()
            if abandoned:
                folder.rmdir()


def _age(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _version_folders(root: Path) -> list[Path]:
    named = (path for path in root.glob("kernels-*") if _VERSION_FOLDER.fullmatch(path.name))
    return [folder for folder in named if not folder.is_symlink()]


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
