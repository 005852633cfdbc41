"""Choosing the format, and writing the file."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from uat.errors import UatError, choose
from uat.exporting.formula import formula
from uat.exporting.graphs import onnx_model, torch_program
from uat.models.fitted import FittedModel, load
from uat.records.outputs import OutputFolder
from uat.records.store import trial_folder

_FORMATS: dict[str, tuple[str, Callable[[FittedModel], bytes]]] = {
    "torch": (".pt2", torch_program),
    "onnx": (".onnx", onnx_model),
    "formula": (".py", lambda model: f"# Written by uat export.\n{formula(model)}".encode()),
}


def export(
    trial: str | PathLike[str], format: str | None = None, out: str | PathLike[str] | None = None, trust: bool = False
) -> Path:
    """Write a trial's model as `torch`, `onnx` or `formula`, by default into its folder, and return the path.

    Without a format, the ending of `out` chooses it, or else it is `torch`.
    """
    by_ending = {ending: name for name, (ending, _) in _FORMATS.items()}
    ending, write = choose("format", format or by_ending.get(Path(out or "").suffix, "torch"), _FORMATS)
    path = Path(out or trial_folder(trial))
    path = path / f"model{ending}" if path.is_dir() else path
    if ending == ".pt2" and path.suffix != ending:
        raise UatError(f"Torch loads such a model only from a file that ends in .pt2, not from {path.name}.")
    folder = OutputFolder(path.parent)
    folder.check([path.name])
    folder.write({path.name: write(load(trial, trust))})
    return path
