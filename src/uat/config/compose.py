"""Composing thousands of jobs in the time that Hydra takes for a few."""

import copy
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf

from uat.config.jobs import as_current
from uat.config.overrides import is_dictionary, parse_override
from uat.settings import KEY_TYPES
from uat.trial import Job


def plain(config: DictConfig, resolve: bool) -> dict[str, Any]:
    """The task's part of a configuration."""
    keys = [str(key) for key in config if key != "hydra"]
    if not resolve:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.masked_copy(config, keys)))
    values = {key: config[key] for key in keys}
    return {
        key: OmegaConf.to_container(value, resolve=True, throw_on_missing=True) if OmegaConf.is_config(value) else value
        for key, value in values.items()
    }


@functools.lru_cache(maxsize=65536)
def _keys_set_by(text: str) -> tuple[str, ...]:
    """`target={path:a.csv}` sets `target.path`."""
    override = parse_override(text)
    key, value = override.key_or_group, override.value()
    return tuple(f"{key}.{name}" for name in value) if isinstance(value, dict) and key not in KEY_TYPES else (key,)


def make_job(config: dict[str, Any], overrides: Sequence[str]) -> Job:
    typed = frozenset(key for text in overrides for key in _keys_set_by(text))
    return Job(config, tuple(overrides), _TYPED.setdefault(typed, typed))


_TYPED: dict[frozenset[str], frozenset[str]] = {}


@functools.lru_cache(maxsize=1)
def _composed_from(files: frozenset[tuple[Path, bytes]]) -> dict[tuple[str, ...], dict[str, Any]]:
    """By the choices. It is empty again once any file has changed."""
    return {}


class Composer:
    """Has Hydra compose once for each choice of config groups, and sets each job's plain values on a copy.

    A job with anything else (additions, deletions, dictionaries, interpolations) is left to Hydra whole.
    """

    def __init__(
        self, loader: ConfigLoader, compose: Callable[[list[str]], DictConfig], folder: Path | None = None
    ) -> None:
        """If `folder` comes first on the search path, choices among its files are remembered for later calls too."""
        self._compose = compose
        self._files = {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.yaml")} if folder else {}
        self._groups = set(loader.list_groups(""))
        self._bases: dict[tuple[str, ...], dict[str, Any] | None] = {}

    def job(self, overrides: Sequence[str]) -> Job:
        choices = tuple(text for text in overrides if self._is_choice(text))
        values = [text for text in overrides if text not in choices]
        base = self._base(choices) if all(map(_sets_a_plain_value, values)) else None
        if base is None:
            return make_job(self._whole(overrides), overrides)
        config = dict(base)
        for override in map(parse_override, values):
            section, _, name = override.key_or_group.rpartition(".")
            if section:
                config[section] = config[section] | {name: override.value()}
            else:
                config[name] = override.value()
        return make_job(config, overrides)

    def _is_choice(self, text: str) -> bool:
        override = parse_override(text)
        return override.key_or_group in self._groups and not is_dictionary(override)

    def _base(self, choices: tuple[str, ...]) -> dict[str, Any] | None:
        if choices not in self._bases:
            base = self._composed(choices)
            self._bases[choices] = base if _is_plain(base) else None
        return self._bases[choices]

    def _composed(self, choices: tuple[str, ...]) -> dict[str, Any]:
        """Hydra takes a tenth of a second, which is longer than many a trial."""
        is_from_the_files = all(Path(f"{choice.replace('=', '/')}.yaml") in self._files for choice in choices)
        if not (self._files and is_from_the_files):
            return plain(self._compose(list(choices)), resolve=False)
        remembered = _composed_from(frozenset(self._files.items()))
        if choices not in remembered:
            remembered[choices] = plain(self._compose(list(choices)), resolve=False)
        return copy.deepcopy(remembered[choices])

    def _whole(self, overrides: Sequence[str]) -> dict[str, Any]:
        config = self._compose(list(overrides))
        with as_current(config):
            return plain(config, resolve=True)


def _is_plain(value: Any) -> bool:
    text = repr(value)
    return "${" not in text and "???" not in text


def _sets_a_plain_value(text: str) -> bool:
    override = parse_override(text)
    simple = text[0] not in "+~" and override.package is None and "{" not in text
    return simple and override.key_or_group in KEY_TYPES and _is_plain(text)
