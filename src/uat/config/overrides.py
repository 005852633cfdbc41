"""Overrides as users type them, and the jobs that a sweep's overrides stand for."""

import functools
import itertools
import math
import os
import re
from collections.abc import Sequence
from pathlib import Path

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString, RangeSweep

from uat.errors import UatError
from uat.settings import ARGUMENT_KEYS
from uat.sweep.trials.build import MAX_TRIALS

_GROUPS = ("target", "model", "optim")
_is_no_text = re.compile(r"[-+.\d].*|\[(?![a-z]).*|null|true|false|inf|nan", re.IGNORECASE).fullmatch
_FORMULAS = ("target.expr", "model.weights")
_PATHS = ("target.path", "target.test_path", "model.start")
_NAMES = (
    "target.x",
    "target.y",
    "target.text",
    "target.drop",
    "target.sheet",
    "data.group",
    "data.log",
    "slurm.partition",
    "slurm.account",
    "slurm.arguments",
    "ray.address",
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_FOLDERS = ("hydra.run.dir", "hydra.sweep.dir")
_IN_QUOTES = r"""(?<![^\[,])(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")(?![^\],])"""
"""A whole item of a list or a sweep. An apostrophe within a name opens nothing."""


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _split_at_commas(text: str, in_prose: bool = True) -> list[str]:
    """Split at commas outside all brackets and quotes. One before a space, as in "Length, mm", may be spared."""
    parts, closers = [""], list[str]()
    for token in re.finditer(f"{_IN_QUOTES}|.", text, re.DOTALL):
        if token[0] in _CLOSERS:
            closers.append(_CLOSERS[token[0]])
        elif closers and token[0] == closers[-1]:  # any other, as in "a) rate", is text
            closers.pop()
        if token[0] == "," and not closers and (in_prose or not text.startswith(" ", token.end())):
            parts.append("")
        else:
            parts[-1] += token[0]
    return [part.strip() for part in parts]


def _names(text: str) -> str:
    """One column's name, or a list of them."""
    bare = re.sub(_IN_QUOTES, "", text)
    if re.fullmatch(r"\[.*\]", text) and not re.match(r"\[[^\[]*\].", bare):
        return f"[{','.join(map(_names, _split_at_commas(text[1:-1])))}]"
    return text if re.fullmatch(r"""null|(['"]).*\1""", text) else quoted(text)


def protect(argument: str) -> str:
    """Quote a value that is text, which Hydra's grammar would reject (`x^2`) or convert (`1.10`)."""
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    if key.startswith(tuple(f"{each}." for each in ARGUMENT_KEYS)):
        return f"++{argument}"
    if equals and name in _GROUPS:  # Hydra ends in a traceback on a choice that is no text
        choices = _split_at_commas(value)
        return f"{key}={','.join(quoted(choice) if _is_no_text(choice) else choice for choice in choices)}"
    if not equals or value == "null" or re.fullmatch(r"""(['"]).*\1|choice\(.*\)""", value, re.DOTALL):
        return argument
    if name in _FOLDERS:
        return f"{key}={quoted(os.path.expanduser(value))}"  # noqa: PTH111 (keeps the text as typed)
    if name in _FORMULAS:
        return f"{key}={','.join(map(quoted, _split_at_commas(value)))}"
    if name in _PATHS:
        paths = [value] if Path(value).expanduser().exists() else _split_at_commas(value)
        return f"{key}={','.join(map(quoted, paths))}"
    if name in _NAMES:
        return f"{key}={','.join(map(_names, _split_at_commas(value, in_prose=False)))}"
    if name == "target.domain":
        return f"{key}=" + re.sub(r"[^\[\],'\"]*\^[^\[\],'\"]*", lambda bound: quoted(bound[0]), value)
    return argument


@functools.lru_cache(maxsize=65536)
def parse_override(text: str) -> Override:
    return _parser().parse_override(text)


@functools.cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def _count(override: Override) -> int:
    if not override.is_discrete_sweep():
        return 1
    if isinstance(span := override.value(), RangeSweep):
        assert span.start is not None and span.stop is not None
        if not span.step:
            raise UatError(f"{override.input_line} has a step of 0.")
        return max(0, math.ceil((float(span.stop) - float(span.start)) / float(span.step)))
    return sum(1 for _ in override.sweep_iterator())


def is_dictionary(override: Override) -> bool:
    values = override.sweep_iterator() if override.is_choice_sweep() else [override.value()]
    return any(isinstance(value, dict) for value in values)


def identity(override: Override) -> str:
    """An override replaces an earlier one with the same identity. A dictionary replaces nothing: it is merged in."""
    return str(override.input_line) if is_dictionary(override) else override.get_key_element()


def expand(overrides: Sequence[str], loader: ConfigLoader) -> list[list[str]]:
    """Each job's own overrides, in the order of Hydra's basic sweeper."""
    parsed = OverridesParser.create(config_loader=loader).parse_overrides(list(overrides))
    kept = {identity(override): override for override in parsed}.values()
    count = math.prod(map(_count, kept))
    if count > MAX_TRIALS:
        raise UatError(f"The sweep has {count:,} combinations; the limit is {MAX_TRIALS:,}. Split it up.")
    if not count:
        return []
    values = ([job[0] for job in BasicSweeper.split_arguments([each], max_batch_size=None)[0]] for each in kept)
    return list(map(list, itertools.product(*values)))


def first_value(text: str) -> str:
    """An override that may be a sweep, as it is in the first job."""
    override = parse_override(text)
    if not (override.is_choice_sweep() or override.is_range_sweep()):
        return text
    return f"{override.get_key_element()}={next(override.sweep_string_iterator(), '')}"
