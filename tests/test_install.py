import subprocess
import sys

import pandas as pd
import pytest
from helpers import ROOT, SMALL
from installed import install


def test_a_built_wheel_sweeps_in_an_empty_folder(tmp_path, tmp_path_factory):
    sweep = f"uat train -m model.depth=1,2 {SMALL} train.steps=10 hydra.sweep.dir=out"
    subprocess.run(sweep.split(), cwd=tmp_path, env=install(tmp_path_factory), check=True)
    assert pd.read_csv(tmp_path / "out" / "results.csv").status.tolist() == ["ok", "ok"]


@pytest.mark.parametrize("script", ["benchmark.py", "kill_test.py"])
def test_the_scripts_still_import(script):
    result = subprocess.run([sys.executable, ROOT / "scripts" / script, "--help"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
