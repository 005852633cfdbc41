"""The README's commands, as they stand there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from installed import install

FIRST_TWO, *LATER_BLOCKS = re.findall(r"```bash\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
DEMO, TESTS = (line.partition("#")[0].strip() for line in FIRST_TWO.splitlines())
in_the_checkouts_venv = pytest.mark.skipif(Path(sys.prefix) != ROOT / ".venv", reason="it would install another torch")


def shell(commands, **options):
    result = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", commands], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Warning" not in result.stderr
    return result.stdout


@pytest.mark.slow
@in_the_checkouts_venv
def test_the_demo_names_its_plot(tmp_path):
    output = shell(f"{DEMO} hydra.sweep.dir={tmp_path}", cwd=ROOT)
    assert Path(re.search(r"Plot: +(.*)", output)[1]).stat().st_size > 10_000


@in_the_checkouts_venv
def test_the_test_command_leaves_the_slow_tests_to_all():
    outside_this_run = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    options = {"cwd": ROOT, "env": outside_this_run}
    listing = "--collect-only --quiet tests/test_readme.py"
    assert "test_the_demo_names_its_plot" not in shell(f"{TESTS} {listing}", **options)
    assert "test_the_demo_names_its_plot" in shell(f"{TESTS} --all {listing}", **options)


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_the_other_commands_run_from_an_installed_wheel(tmp_path, tmp_path_factory):
    x = np.random.default_rng(0).random((200, 2))
    pd.DataFrame({"cement": x[:, 0], "age": x[:, 1], "strength": x[:, 0] * np.sqrt(x[:, 1])}).to_csv(
        tmp_path / "data.csv", index=False
    )
    commands = "".join(LATER_BLOCKS).replace("study=depth_vs_width", "study=depth_vs_width seed=0")  # of its five
    output = shell(commands, cwd=tmp_path, env=install(tmp_path_factory))
    assert (tmp_path / "model.o").exists()
    assert output.count("Report:") == commands.count("uat train")
