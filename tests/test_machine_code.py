"""Numba's machine code is kept where that is possible, and never trusted unchecked."""

import os
import subprocess
import sys

import pytest
from helpers import command
from numba.core import caching

from uat import machine_code

MODULE = "from uat.engines.numba.compiling import entry\n@entry\ndef halve(x):\n    return x / 2\n"
CALL = """
import sys, numpy as np
from cached import halve
assert halve(getattr(np, sys.argv[1])(5)) == 2.5
print("loaded" if halve.stats.cache_hits else "compiled")
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "cached.py").write_text(MODULE)
    options = {"cwd": tmp_path, "env": os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}, "text": True}
    return lambda dtype: subprocess.Popen([sys.executable, "-c", CALL, dtype], stdout=subprocess.PIPE, **options)


def outcome(process):
    return process.communicate()[0].strip()


def one_bit_flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


def test_a_damaged_cache_heals(start, tmp_path):
    assert outcome(start("float64")) == "compiled"
    (file,) = (tmp_path / "cache").rglob("*.nbc")
    for damage in (lambda content: b"", lambda content: content[:-100], one_bit_flipped):
        file.write_bytes(damage(file.read_bytes()))
        assert outcome(start("float64")) == "compiled"
    assert outcome(start("float64")) == "loaded"


def test_processes_that_save_at_once_keep_their_code_apart(start):
    dtypes = ["float32", "float64", "int32"]
    for expected in ("compiled", "loaded"):
        processes = [start(dtype) for dtype in dtypes]
        assert [outcome(process) for process in processes] == [expected] * len(dtypes)


def test_an_edit_is_not_served_from_the_cache(start, tmp_path):
    assert outcome(start("float64")) == "compiled"
    (tmp_path / "cached.py").write_text(MODULE.replace("/ 2", "* 0.5"))
    assert outcome(start("float64")) == "compiled"


def test_it_knows_whether_code_is_kept(monkeypatch):
    assert machine_code.is_kept()
    monkeypatch.setattr(caching.CacheImpl, "_locator_classes", [])
    assert not machine_code.is_kept()


@pytest.mark.slow
def test_it_trains_and_reports_where_no_folder_can_keep_the_code(tmp_path):
    """Root can write anywhere, so Numba is left with the one place that is set, and that lies under a file."""
    nowhere = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": f"{os.devnull}/cache"}
    environment = os.environ | nowhere | {"HOME": f"{os.devnull}/home"}
    result = command("train", "target=runge", "model.width=4", "train.steps=20", cwd=tmp_path, env=environment)
    assert result.returncode == 0, result.stderr
    assert "To keep it, set NUMBA_CACHE_DIR" in result.stderr
