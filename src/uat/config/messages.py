"""Hydra's errors, reworded as ours."""

import contextlib
import re
from collections.abc import Iterator

import yaml
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import OmegaConfBaseException

from uat.errors import UatError, nearest
from uat.settings import unknown_key


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        raise _reword(error) from None


def _reword(error: Exception) -> UatError:
    text = str(error)
    if isinstance(error, MissingConfigException) and error.options and error.missing_cfg_file:
        group, _, name = error.missing_cfg_file.rpartition("/")
        return UatError(f"Unknown {group} {name!r}. {nearest(name, error.options)}")
    if isinstance(error, OverrideParseException):
        return UatError(f"Cannot read {error.override!r}. Write key=value. Hydra says: {text.splitlines()[0]}")
    if match := re.match(r"Could not override '([^']*)'\.\s+To append", text):
        return unknown_key(match[1])
    if match := re.match(r"Ambiguous value for argument '(.*)'", text):
        return UatError(f"{match[1]} has several values. To sweep over them, add -m: uat train -m ...")
    if match := re.match(r"Sweep parameters '(.*)' requires --multirun", text):
        return UatError(f"{match[1]} is a sweep. Add -m: uat train -m ...")
    cause = f": {str(error.__cause__).splitlines()[0]}" if error.__cause__ else ""
    return UatError(text.strip() + cause)
