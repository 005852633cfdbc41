"""uat as a user has it: built into a wheel, and installed away from the checkout."""

import os
import site
import subprocess
import sys

import filelock
from helpers import ROOT


def install(tmp_path_factory):
    """An environment in which `uat` is the wheel's. Site hooks are off there, so the checkout is out of reach."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "installed"
    launcher = folder / "bin" / "uat"
    with filelock.FileLock(f"{folder}.lock"):
        if not launcher.exists():
            pip = [sys.executable, "-m", "pip", "--quiet"]
            subprocess.run(
                [*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, ROOT], check=True
            )
            subprocess.run(
                [*pip, "install", "--no-deps", "--target", folder / "site", *folder.glob("*.whl")], check=True
            )
            launcher.parent.mkdir()
            launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -S "{folder}/site/bin/uat" "$@"\n')
            launcher.chmod(0o755)
    path = os.pathsep.join([str(folder / "site"), *site.getsitepackages()])
    return os.environ | {"PYTHONPATH": path, "PATH": f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"}
