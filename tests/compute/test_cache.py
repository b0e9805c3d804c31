"""The cache of machine code never fails a fit, and never serves code that doesn't suit."""

import errno
import importlib
import os
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numba
import numpy as np
import pytest

from separatrix.compute.jit import cache, digests, folders, levels, notice

x86 = pytest.mark.skipif("x86-64-v3" not in levels._ALLOWED, reason="needs AVX2")

CALLEE = """
from separatrix.compute.jit import inlined
OFFSET = 1
@inlined
def scaled(x):
    return 2 * x
"""
CALLER = """
from separatrix.compute.jit import compiled
from callee import OFFSET, scaled
@compiled
def loop(x):
    return scaled(x) + OFFSET
@compiled
def first_of(pair):
    return pair.first
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_READ", [tmp_path / "cache"])
    monkeypatch.setattr(cache, "_WRITTEN", [tmp_path / "cache"])
    return tmp_path / "cache"


@pytest.fixture
def afresh(folder, tmp_path, monkeypatch):
    """Imports the two modules as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(callee=CALLEE, caller=CALLER):
        for name, source in ("callee", callee), ("caller", caller):
            (tmp_path / f"{name}.py").write_text(source)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        digests._lines.cache_clear()
        return importlib.import_module("caller")

    yield load
    del sys.modules["callee"], sys.modules["caller"]


def was_loaded(loop):
    return not loop.stats.cache_misses


def test_code_is_kept_until_something_that_it_uses_changes(afresh):
    assert afresh().loop(10) == 21
    loop = afresh(caller="# moved down\n" + CALLER + "def unrelated():\n    pass\n").loop
    assert loop(10) == 21 and was_loaded(loop)
    assert afresh(CALLEE.replace("2 * x", "3 * x")).loop(10) == 31
    assert afresh(CALLEE.replace("OFFSET = 1", "OFFSET = 5")).loop(10) == 25


def test_an_edit_after_the_import_does_not_label_old_code_as_new(afresh, tmp_path):
    loop, edited = afresh().loop, CALLEE.replace("2 * x", "3 * x")
    (tmp_path / "callee.py").write_text(edited)
    assert loop(10) == 21 and afresh(edited).loop(10) == 31


def test_the_order_of_a_tuples_fields_counts(afresh):
    assert afresh().first_of(namedtuple("Pair", "first second")(1, 2)) == 1
    assert afresh().first_of(namedtuple("Pair", "second first")(1, 2)) == 2


def test_two_processes_may_compile_one_loop_for_different_types(afresh):
    one, other = afresh().loop, afresh().loop
    assert (one(10), other(0.25)) == (21, 1.5)
    loop = afresh().loop
    assert (loop(0.25), loop(10)) == (1.5, 21) and was_loaded(loop)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: content[:-999] + bytes([content[-999] ^ 1]) + content[-998:],
    ],
    ids=["empty", "cut short", "one bit"],
)
def test_a_damaged_file_is_replaced(afresh, folder, damage):
    afresh().loop(10)
    for path in folder.iterdir():
        path.write_bytes(damage(path.read_bytes()))
    assert (loop := afresh().loop)(10) == 21 and not was_loaded(loop)
    assert (loop := afresh().loop)(10) == 21 and was_loaded(loop)


def test_a_file_from_another_level_is_not_run(afresh, folder, monkeypatch):
    afresh().loop(10)
    monkeypatch.setattr(cache, "_READ", [folder.rename(folder.with_name("another"))])
    assert (loop := afresh().loop)(10) == 21 and not was_loaded(loop)


def test_a_full_disk_costs_only_the_cache(afresh, folder, monkeypatch):
    def fill_up(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_up)
    assert afresh().loop(10) == 21
    assert not list(folder.iterdir())


def test_a_folder_that_cannot_be_written_is_still_read(afresh, folder, tmp_path, monkeypatch):
    afresh().loop(10)
    nowhere = tmp_path / "callee.py" / "cache"  # below a file, so not even root can make it
    monkeypatch.setattr(cache, "_WRITTEN", [nowhere])
    monkeypatch.setattr(cache, "_READ", [nowhere, folder])
    assert (loop := afresh().loop)(10) == 21 and was_loaded(loop)
    assert loop(0.25) == 1.5


def test_unsuitable_shipped_code_is_mentioned_once(afresh, tmp_path, monkeypatch, capsys):
    (tmp_path / "shipped" / "numba-0.1-other").mkdir(parents=True)
    monkeypatch.setattr(folders, "SHIPPED", tmp_path / "shipped")
    monkeypatch.setattr(folders, "is_compiled", lambda level: False)
    monkeypatch.setattr(notice, "_is_due", True)
    loop = afresh().loop
    loop(10), loop(0.5)
    (line,) = capsys.readouterr().err.splitlines()
    assert "numba-0.1-other" in line and numba.__version__ in line and "separatrix compile" in line


def test_other_numba_code_keeps_the_hosts_processor(afresh):
    loop, theirs = afresh().loop, numba.njit(lambda values: values[0])
    assert loop(10) == 21 and theirs(np.ones(1)) == 1
    assert loop.targetctx.codegen().magic_tuple()[1:] == (levels.LEVEL, "")
    assert theirs.targetctx.codegen() is not loop.targetctx.codegen()


def python(script, **variables):
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


@x86
def test_the_vector_width_follows_the_target_and_not_the_host(tmp_path):
    script = """
from numba.core import codegen
real = codegen.get_host_cpu_features()
codegen.get_host_cpu_features = lambda: real.replace("-avx512", "+avx512")
import separatrix
separatrix.__version__ = "new"  # so that `separatrix compile` has marked no folder
from separatrix.compute import lanes
print(lanes._BITS, lanes.HAS_PAIR_PRODUCTS)
"""
    assert python(script, NUMBA_CPU_NAME="generic").stdout == "512 False\n"
    complete = tmp_path / "separatrix" / folders.name_for("x86-64-v3")
    complete.mkdir(parents=True)
    (complete / "complete-new").touch()
    assert python(script, NUMBA_CACHE_DIR=str(tmp_path)).stdout == "512 True\n"


@x86
def test_only_loops_with_explicit_lanes_have_other_code_for_avx512():
    script = """
from numba.core import codegen
real = codegen.get_host_cpu_features()
codegen.get_host_cpu_features = lambda: real.replace("-avx512", "+avx512")
from separatrix.compute.jit.digests import digest_of
from separatrix.data.passes import float32, gradient, gram
from separatrix.kernel.matrix import dense
from separatrix.kernel.solver import smo
loops = gradient._evaluate_tiles, float32._fill_tiles, gram._fill_grams, dense.sweep_dense, smo.smo
print(*(digest_of(loop, ()) for loop in loops))
"""
    narrow, wide = (python(script, NUMBA_CPU_NAME=f"x86-64-v{n}").stdout.split() for n in (3, 4))
    assert [a == b for a, b in zip(narrow, wide, strict=True)] == [True] + 4 * [False]


@x86
def test_a_level_needs_every_one_of_its_features():
    features = levels.get_host_cpu_features()
    assert levels._levels_with(features.replace("+fma,", "-fma,")) == ["x86-64"]
    assert levels._levels_with(features.replace("-avx512", "+avx512"))[-1] == "x86-64-v4"


def test_without_a_home_nothing_is_kept_in_the_working_folder():
    script = """
import os
os.path.expanduser = lambda path: path
from separatrix.compute.jit import folders
print(all(folder.is_absolute() for folder in folders.for_reading("generic")))
"""
    environment = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": "~/.cache"}
    assert python(script, **environment).stdout == "True\n"


def test_disabling_the_compiler_gets_a_clear_error():
    done = python("import separatrix.compute.jit", NUMBA_DISABLE_JIT="1")
    assert "ImportError: NUMBA_DISABLE_JIT is set" in done.stderr
