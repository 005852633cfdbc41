"""Choosing the format, and writing the file."""

from os import PathLike
from pathlib import Path

from uat.errors import UatError, choose
from uat.exporting import program
from uat.exporting.code import C, NumPy
from uat.models.architecture import Architecture
from uat.models.classical.polynomial import Polynomial
from uat.models.design import Design
from uat.models.families import design_of
from uat.records.outputs import OutputFolder
from uat.records.store import read_model_record, read_weights, trial_folder

FILE_NAMES = {
    "torch": "model.pt2",
    "onnx": "model.onnx",
    "c": "model.c",
    "formula": "model.py",
    "numpy": "model_numpy.py",
}
_BY_ENDING = {".pt2": "torch", ".onnx": "onnx", ".c": "c", ".py": "formula"}


def has_formula(design: Design) -> bool:
    return isinstance(design, Polynomial) or bool(
        isinstance(design, Architecture) and design.plain and design.unit.python
    )


def format_for(trial: str | PathLike[str], format: str | None, out: str | PathLike[str] | None) -> str:
    if format:
        choose("format", format, FILE_NAMES)
        return format
    ending = Path(out).suffix if out and not Path(out).is_dir() else ".pt2"
    if ending not in _BY_ENDING:
        raise UatError(f"The ending of {out} names no format. Use one of {', '.join(_BY_ENDING)}, or give --format.")
    if ending == ".py" and not has_formula(design_of(read_model_record(trial_folder(trial)))):
        return "numpy"
    return _BY_ENDING[ending]


def _content(folder: Path, format: str, trust: bool) -> bytes:
    record = read_model_record(folder)
    if format in ("c", "numpy"):
        return program.source(C if format == "c" else NumPy, record, read_weights(folder, record)).encode()
    if format == "formula" and not has_formula(design := design_of(record)):
        raise UatError(f"{design.label} has no short formula. Export it in another --format, such as torch.")

    from uat.exporting import formula, graphs  # these load torch
    from uat.models.fitted import load

    model = load(folder, trust)
    if format == "formula":
        return f"# Written by uat export.\n{formula.formula(model)}".encode()
    return graphs.torch_program(model) if format == "torch" else graphs.onnx_model(model)


def export(
    trial: str | PathLike[str], format: str | None = None, out: str | PathLike[str] | None = None, trust: bool = False
) -> Path:
    """Write a trial's model as `torch`, `onnx`, `c`, `numpy` or `formula`, by default into its folder.

    Without a format, the ending of `out` chooses it, or else it is `torch`. Returns the path.
    """
    format = format_for(trial, format, out)
    path = Path(out or trial_folder(trial))
    path = path / FILE_NAMES[format] if path.is_dir() else path
    if format == "torch" and path.suffix != ".pt2":
        raise UatError(f"Torch loads such a model only from a file that ends in .pt2, not from {path.name}.")
    folder = OutputFolder(path.parent)
    folder.check([path.name])
    folder.write({path.name: _content(trial_folder(trial), format, trust)})
    return path
