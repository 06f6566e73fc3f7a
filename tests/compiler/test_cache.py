"""The disk cache, as separate processes meet it."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import l20dsl as l20
from l20dsl import cache
from l20dsl.compiler.kernel import kernel_for
from l20dsl.distribution import checked_kernel
from l20dsl.engine import linear
from l20dsl.language.declaring import declare

SCRIPT = """
import sys
import numpy as np
from l20dsl import reals
from l20dsl.distribution import checked_kernel
from l20dsl.engine import linear
from l20dsl.language.declaring import declare

declaration = declare("square", support=reals, T="y", phi="theta**2")
kernel = checked_kernel(declaration)
if "l20dsl.distribution.checking.declared" in sys.modules:
    print("checked")
terms, base = kernel.prepare(np.ones((1, 1, 1)), np.empty((1, 0, 1)))
print((kernel.evaluate([[3.0]], terms[0])[0] + base).item())
print(*sorted({"sympy", "mpmath", "scipy.special"} & set(sys.modules)))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("L20DSL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def run_script(_=None):
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout.split()


def entries(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())


def test_cold_then_warm_then_damaged(folder):
    cold = run_script()
    assert cold[:2] == ["checked", "6.0"]
    written = {path: path.stat().st_mtime_ns for path in entries(folder)}
    assert run_script() == ["6.0"]
    assert {path: path.stat().st_mtime_ns for path in entries(folder)} == written

    for number, path in enumerate(written):
        contents = path.read_bytes()
        middle = len(contents) // 2
        flipped = contents[:middle] + bytes([contents[middle] ^ 1]) + contents[middle + 1 :]
        path.write_bytes(contents[:middle] if number % 2 else flipped)
    assert run_script() == cold


def test_eight_processes_compile_one_family(folder):
    with ThreadPoolExecutor(8) as pool:
        assert all("6.0" in output for output in pool.map(run_script, range(8)))
    assert run_script() == ["6.0"]
    assert not list(folder.rglob("*.draft"))


def test_a_folder_that_cannot_be_written(folder):
    # A file in the way stops even the superuser, whom permissions do not.
    folder.write_text("")
    assert cache.remembered("entry", lambda: 1) == 1
    assert cache.remembered("entry", lambda: 2) == 2


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_is_private_and_distrusts_a_folder_that_is_not(folder):
    cache.write("entry", b"ours")
    (entry,) = entries(folder)
    assert not any(path.stat().st_mode & 0o077 for path in (folder, entry.parent, entry))
    entry.parent.chmod(0o777)
    assert cache.read("entry") is None


def test_an_entry_is_not_served_under_another_name_or_version(folder, monkeypatch):
    cache.write("entry", b"ours")
    (entry,) = entries(folder)
    entry.with_name("other").write_bytes(entry.read_bytes())
    assert (cache.read("entry"), cache.read("other")) == (b"ours", None)
    monkeypatch.setattr(cache, "_version", lambda: "0" * 16)
    assert cache.read("entry") is None


def test_clear_leaves_other_files(folder):
    cache.write("entry", b"ours")
    (folder / "notes.txt").write_text("theirs")
    cache.clear()
    assert cache.directory() == folder
    assert entries(folder) == [folder / "notes.txt"]


def test_entries_that_nothing_reads_expire(folder):
    for name in "read", "unread":
        cache.write(name, b"ours")
    abandoned = folder / f"kernels-{'0' * 16}"
    abandoned.mkdir()
    for path in abandoned / "entry", folder / "notes.txt":
        path.write_text("old")
    for path in *entries(folder), abandoned:
        os.utime(path, (0, 0))
    assert cache.read("read") == b"ours"
    cache._prune.cache_clear()
    cache.write("new", b"ours")
    assert [path.name for path in entries(folder)] == ["new", "read", "notes.txt"]
    assert not abandoned.exists()


@pytest.fixture
def edit(tmp_path, monkeypatch):
    """Point the cache at a copy of the source, and return a function that changes one file."""
    memoised = cache._analysis_digest, cache._scanned, cache.source_digest

    def change(name=None):
        if name:
            (copy / name).write_bytes((copy / name).read_bytes() + b"# changed\n")
        for function in memoised:
            function.cache_clear()

    copy = shutil.copytree(cache._PACKAGE, tmp_path / "l20dsl")
    monkeypatch.setattr(cache, "_PACKAGE", copy)
    change()
    yield change
    change()


@pytest.mark.parametrize("cause", ["sympy", "mpmath", "distribution/checking/declared.py"])
def test_an_analysis_is_redone_when_what_made_it_changes(folder, edit, monkeypatch, cause):
    assert cache.remembered("entry", lambda: 1) == 1
    edit("plot.py")
    assert cache.remembered("entry", lambda: 2) == 1
    version = cache.metadata.version
    monkeypatch.setattr(cache.metadata, "version", lambda n: "99" if n == cause else version(n))
    edit(cause if cause.endswith(".py") else None)
    assert cache.remembered("entry", lambda: 3) == 3


def test_machine_code_depends_on_what_its_module_imports(edit):
    before = cache.source_digest(linear.__name__)
    edit("language/parser.py")
    assert cache.source_digest(linear.__name__) == before
    edit("jit.py")
    assert cache.source_digest(linear.__name__) != before


def test_the_first_use_of_the_catalogue_derives_only_the_plan(folder):
    script = "from l20dsl import families; families.poisson.kernel"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert sorted(path.name.split(".")[1] for path in folder.glob("*/*")) == ["accepted", "plan"]


def test_a_failed_check_is_not_recorded(folder):
    wrong = declare("wrong", support=l20.binary, h="1", T="y", phi="17*theta**2")
    for _ in range(2):
        with pytest.raises(l20.DeclarationError, match="log-normaliser"):
            checked_kernel(wrong)


def test_threads_share_one_kernel_and_a_name_is_not_a_key():
    def kernel(phi):
        return kernel_for(declare("same name", support=l20.reals, T="y", phi=phi))

    with ThreadPoolExecutor(4) as pool:
        kernels = list(pool.map(kernel, ["5*theta**2", "7*theta**2"] * 4))
    assert len(set(map(id, kernels))) == len({kernel.source for kernel in kernels}) == 2
