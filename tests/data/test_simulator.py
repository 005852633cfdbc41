"""A simulator's cached values are used only while it still gives them."""

import re
import sys
from pathlib import Path

import pytest
from helpers import SMALL

import uat

SWEEP = f"{SMALL} target=python target.fn=sim.f target.domain=[0,1] model=linear"


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def slope(table):
    return pytest.approx(uat.load(table.folder[0]).coefficients[1])


def test_a_changed_parameter_file_is_a_new_trial(run, tmp_path, capsys):
    Path("sim.py").write_text("K = float(open('k.txt').read())\ndef f(x):\n    return K * x\n")
    names = []
    for k, account in ((1, "140 values computed; 0 reused"), (1000, "0 reused.*changed"), (1, None)):
        Path("k.txt").write_text(str(k))
        table = run(f"{SWEEP} report=true", out=tmp_path / "out")
        names.append(table.trial[0])
        assert slope(table) == k and (not account or re.search(account, capsys.readouterr().err))
    assert names[0] == names[2] != names[1]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "sim.f, latest values" in page and "sim.f, earlier values 1" in page
    run(SWEEP)
    assert "0 values computed; 140 reused from .uat-cache, 9 of them checked again" in capsys.readouterr().err
    Path(".uat-cache").rename("elsewhere")
    assert run(SWEEP).trial[0] == names[0]


@pytest.mark.parametrize("seed", ["", "0"])
def test_a_random_simulator_resumes_until_its_mean_moves(run, seed):
    noise = f"np.random.default_rng({seed}).normal(0, 0.01, x.shape)"
    Path("sim.py").write_text(f"import numpy as np\ndef f(x):\n    return float(open('k.txt').read()) * x + {noise}\n")
    Path("k.txt").write_text("1")
    first = run(SWEEP).trial[0]
    assert run(SWEEP).trial[0] == first
    Path("k.txt").write_text("1.001" if seed else "2")
    assert run(SWEEP).trial[0] != first


@pytest.mark.parametrize("failing", ["x >= 0", "x > 0.99"])
def test_a_failure_is_never_cached(run, failing):
    fails = f"({failing}) & (not os.path.exists('licence'))"
    Path("sim.py").write_text(f"import os, numpy as np\ndef f(x):\n    return np.where({fails}, np.nan, 3 * x)\n")
    with pytest.raises(uat.UatError, match="not finite"):
        run(f"{SWEEP} data.n_train=999")
    Path("licence").touch()
    assert slope(run(f"{SWEEP} data.n_train=999")) == 3
