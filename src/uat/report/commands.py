"""Writing settings as a `uat train` command."""

import itertools
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from uat.records.record import Record
from uat.report.groups import natural
from uat.settings import DEFAULTS, as_configured

OWN_DEFAULTS = {"model.width": ["kan"], "optim.momentum": ["muon"], "optim.cls": ["torch"], "optim.beta2": ["rmsprop"]}
"""The keys for which a file in `conf/` has a default of its own, and those choices."""
_NEEDS_NO_QUOTES = re.compile(r"(?!null$)[\w./*^+()-]+")


def _quoted(text: str) -> str:
    """In Hydra's grammar, a backslash is doubled only where a quote or an interpolation follows."""
    escaped = re.sub(r"(\\*)('|\$\{|$)", lambda found: found[1] * 2 + ("\\" if found[2] else "") + found[2], text)
    return f"'{escaped}'"


def _parentheses_match(text: str) -> bool:
    depths = list(itertools.accumulate((each == "(") - (each == ")") for each in text))
    return min(depths) >= 0 and depths[-1] == 0


def _typed(value: Any, always_quote: bool = False) -> str:
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{_typed(item, always_quote=True)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(_typed(item, always_quote) for item in value) + "]"
    if isinstance(value, str):
        is_plain = _NEEDS_NO_QUOTES.fullmatch(value) and _parentheses_match(value)
        return value if is_plain and not always_quote else _quoted(value)
    return "null" if value is None else str(value).lower()


def train_command(sweep: Mapping[str, Sequence[Any]]) -> str:
    """From each dotted key's values. If any has several, it is a multirun."""
    words = ["uat", "train", "-m"] if any(len(values) > 1 for values in sweep.values()) else ["uat", "train"]
    for key, values in sweep.items():
        is_a_range = len(values) > 2 and list(values) == list(range(len(values)))
        text = f"range({len(values)})" if is_a_range else ",".join(map(_typed, values))
        words.append(f"{key.removesuffix('.name')}={text}")
    return shlex.join(words)


def as_asked(records: Sequence[Record]) -> Iterator[dict[str, Any]]:
    """The settings that ask for each record's trial, with the defaults of those that follow from the others."""
    data_follow_the_seed = all(each.settings["data.seed"] == each.settings["seed"] for each in records)
    for record in records:
        asked = as_configured(record.settings)
        asked |= {key: DEFAULTS[key] for key in record.automatic if key in asked}
        if "optim.name" not in asked:  # `auto` went by an optimiser that it does not record
            asked |= {key: record.settings[key] for key in asked if key in ("data.n_train", "data.sampling")}
        yield asked | ({"data.seed": None} if data_follow_the_seed else {})


def sweep_of(all_settings: Iterable[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """Each key's values."""
    sweep: dict[str, list[Any]] = {}
    for settings in all_settings:
        for key, value in settings.items():
            if value not in sweep.setdefault(key, []):
                sweep[key].append(value)
    return {key: sorted(values, key=lambda value: natural(str(value))) for key, values in sweep.items()}


def without_defaults(sweep: Mapping[str, list[Any]]) -> dict[str, list[Any]]:
    def is_default(key: str) -> bool:
        has_its_own = any(name in sweep.get(f"{key.partition('.')[0]}.name", ()) for name in OWN_DEFAULTS.get(key, ()))
        return sweep[key] == [DEFAULTS[key]] and not has_its_own

    return {key: values for key, values in sweep.items() if key == "target.name" or not is_default(key)}
