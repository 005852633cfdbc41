"""Finding a study, and the jobs of its grids."""

import contextlib
import importlib
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import yaml
from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from uat.config.overrides import expand, identity, parse_override, protect
from uat.data.text import read_text
from uat.errors import UatError, choose
from uat.records.study import Study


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


def find_study(name: str, config: DictConfig) -> Study:
    """By its path, or by its name in a `study` folder here or on Hydra's search path."""
    if name.endswith((".yaml", ".yml")):
        if not Path(name).is_file():
            raise UatError(f"The study {name} is not there.")
        return _read_study(Path(name))
    folders = [*_search_path(config), Path()]
    files = {path.stem: path for folder in folders for path in sorted(folder.glob("study/*.yaml"))}
    return _read_study(choose("study", name, files))


def _search_path(config: DictConfig) -> Iterator[Path]:
    for source in config.hydra.runtime.config_sources:
        if source.schema == "file":
            yield Path(source.path)
        elif source.schema == "pkg":
            with contextlib.suppress(ImportError, TypeError):  # Hydra warns of a package that is not there
                yield from map(Path, getattr(importlib.import_module(source.path.replace("/", ".")), "__path__", ()))


def _read_study(path: Path) -> Study:
    """OmegaConf's YAML refuses a repeated key, and reads 1e-6 as a number."""
    try:
        study = msgspec.convert(OmegaConf.to_container(OmegaConf.create(read_text(path))), Study)
    except (msgspec.ValidationError, yaml.YAMLError, OmegaConfBaseException, AssertionError) as error:
        raise UatError(f"{path} is not a valid study: {' '.join(str(error).split())}") from None
    return msgspec.structs.replace(study, name=study.name or path.stem)


def _words(text: str) -> list[str]:
    try:
        words = [protect(word) for word in shlex.split(text)]
    except ValueError as error:
        raise UatError(f"Cannot read the study's overrides {text!r}: {error}.") from None
    keys = [identity(parse_override(word)) for word in words]
    for key in keys:
        if keys.count(key) > 1:
            raise UatError(f"The study's overrides {text!r} set {key} twice.")
        if key.lstrip("+~").startswith(("hydra.", "hydra/")):
            raise UatError(f"A study cannot set {key}, which holds for a whole command. Give it on the command line.")
    return words


def study_jobs(study: Study, size: str | None, overrides: Sequence[str], loader: ConfigLoader) -> list[list[str]]:
    """A grid's own overrides beat the shared ones, a size's beat those, and the user's beat all."""
    sizes = {name: _words(text) for name, text in study.sizes.items()}
    last = [*(choose("study.size", size, sizes) if size else ()), *overrides]
    jobs = []
    for grid in study.grids:
        words = *_words(study.shared), *_words(grid), *last
        by_key = {identity(parse_override(word)).lstrip("+~"): word for word in words}
        jobs += expand(list(by_key.values()), loader)
    return jobs
