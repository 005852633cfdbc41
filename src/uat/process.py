"""The environment and the working folder of this process, which its workers inherit."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

LAUNCH_FOLDER = "UAT_LAUNCH_FOLDER"
"""The variable that keeps the folder in which the command was typed, while `hydra.job.chdir` has left it."""


def launch_folder() -> Path:
    return Path(os.environ.get(LAUNCH_FOLDER) or Path.cwd())


def as_typed(path: str) -> Path:
    """The file that a path in the user's command stands for."""
    return Path(os.environ.get(LAUNCH_FOLDER, "")) / Path(path).expanduser()


@contextlib.contextmanager
def environment_variables(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
