"""Finding a study, and the jobs of its grids."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from hydra.core.config_loader import ConfigLoader

from uat.config.overrides import expand, parse_override, protect
from uat.errors import UatError, choose
from uat.records.study import Study, read_study


def take_study(arguments: Sequence[str]) -> tuple[str | None, str | None, list[str]]:
    """The values of `study=` and `study.size=`, and the other arguments."""
    found: dict[str, list[str]] = {"study": [], "study.size": []}
    rest = []
    for argument in arguments:
        key, _, value = argument.partition("=")
        (found[key.lstrip("+")].append(value) if key.lstrip("+") in found else rest.append(argument))
    names, sizes = found.values()
    if len(names) > 1 or any("," in name or "(" in name for name in names if not Path(name).is_file()):
        raise UatError("One command runs one study. Run them one after another.")
    if names and any(each.startswith("hydra/sweeper=") and each != "hydra/sweeper=fused" for each in rest):
        raise UatError("A study lists its own grids, so it cannot run under another sweeper.")
    if sizes and not names:
        raise UatError("study.size needs study=NAME.")
    return next(iter(names), None), next(iter(sizes), None), rest


def find_study(name: str, loader: ConfigLoader) -> Study:
    """By its path, or by its name in a `study` folder here or on Hydra's search path."""
    if name.endswith((".yaml", ".yml")):
        if not Path(name).is_file():
            raise UatError(f"The study {name} is not there.")
        return read_study(Path(name))
    folders = [Path(source.path) for source in loader.get_sources() if source.scheme() == "file"]
    files = {path.stem: path for folder in (*folders, Path()) for path in sorted(folder.glob("study/*.yaml"))}
    return read_study(choose("study", name, files))


def _words(text: str) -> list[str]:
    try:
        return [protect(word) for word in shlex.split(text)]
    except ValueError as error:
        raise UatError(f"Cannot read the study's overrides {text!r}: {error}.") from None


def study_jobs(study: Study, size: str | None, overrides: Sequence[str], loader: ConfigLoader) -> list[list[str]]:
    """A grid's own overrides beat the shared ones, a size's beat those, and the user's beat all."""
    last = [*_words(choose("study.size", size, study.sizes) if size else ""), *overrides]
    jobs = []
    for grid in study.grids:
        by_key = {parse_override(word).key_or_group: word for word in (*_words(study.shared), *_words(grid), *last)}
        jobs += expand(list(by_key.values()), loader)
    return jobs
