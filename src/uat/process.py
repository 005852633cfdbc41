"""This process's command, and the environment and working folder that its workers inherit."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO

MULTIRUN_FLAGS = ("-m", "--multirun")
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


def is_multirun(arguments: Iterable[str]) -> bool:
    """Whether the words of a command ask for a sweep."""
    return any(word in MULTIRUN_FLAGS or word.startswith("study=") for word in arguments)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file to write in its place. Readers see the old one or the new one, never a part."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)
