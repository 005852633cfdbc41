import os
import site
import subprocess
import sys

import pandas as pd
from helpers import ROOT, SMALL


def test_a_built_wheel_sweeps_in_an_empty_folder(tmp_path):
    """The wheel's own files come first on the path, and site hooks are off, so the checkout is out of reach."""
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("uat_lab-*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", tmp_path / "site", wheel], check=True)
    (empty := tmp_path / "empty").mkdir()
    path = os.pathsep.join([str(tmp_path / "site"), *site.getsitepackages()])
    sweep = ["train", "-m", "model.depth=1,2", *SMALL.split(), "train.steps=10", "hydra.sweep.dir=out"]
    subprocess.run(
        [sys.executable, "-S", tmp_path / "site/bin/uat", *sweep],
        cwd=empty,
        env=os.environ | {"PYTHONPATH": path},
        check=True,
    )
    assert pd.read_csv(empty / "out" / "results.csv").status.tolist() == ["ok", "ok"]
    assert list((tmp_path / "site").rglob("*.nbi")), "the kernel is cached beside the installed package"
