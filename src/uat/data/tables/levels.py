"""Which spellings in a written column of text are one level. `Red` and `RED` are, but `AABB` and `aabb` are two."""

import collections
import re
import unicodedata
from collections.abc import Sequence

_SHORT_WORDS = ("no", "of", "on")
"""Any other two letters may be a symbol, such as Co, CO, mW or MW."""
_only_doubled_letters = re.compile(r"(?:(.)\1+)+").fullmatch
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0$")
_has_a_vowel = re.compile(r"[aeiouy]|[^\x00-\x7f]").search
_LETTERS = re.compile(r"[^\W\d_]+")
_LETTERS_AND_DIGITS = re.compile(r"[^\W_]+")


def is_not_applicable(spelling: str) -> bool:
    """Missing among classes and groups, but a level of an input: no porch, or North America. Na is sodium."""
    return spelling in ("NA", "na") or spelling.lower().rstrip(".") in ("n/a", "n.a")


def _tidied(spelling: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", spelling).split()).rstrip(".") or spelling


def _is_cased_plainly(letters: str) -> bool:
    return letters in (letters.lower(), letters.capitalize(), letters.upper())


def _lowered_if_a_word(token: re.Match[str]) -> str:
    """A code has a digit, a capital inside, no vowel, or only doubled letters."""
    text, lower = token[0], token[0].lower()
    is_cased_plainly = text.isalpha() and _is_cased_plainly(text)
    reads_as_a_word = len(text) > 2 and _has_a_vowel(lower) and not _only_doubled_letters(lower)
    return lower if is_cased_plainly and (reads_as_a_word or lower in _SHORT_WORDS) else text


def level_keys(spellings: Sequence[str]) -> list[str]:
    """A key for each. Those with equal keys are one level.

    Spacing, a final full stop and the case of a word do not count. But case counts throughout a column in which a
    spelling such as AaBb has a twin, or in which it is all that differs.
    """
    tidied = list(map(_tidied, spellings))
    twins = collections.Counter(text.lower() for text in set(tidied))
    tokens = (token for text in tidied if twins[text.lower()] > 1 for token in _LETTERS.findall(text))
    if len(twins) == 1 or not all(map(_is_cased_plainly, tokens)):
        return tidied
    return [_LETTERS_AND_DIGITS.sub(_lowered_if_a_word, text) for text in tidied]


def merged(spellings: Sequence[str], counts: Sequence[int]) -> dict[str, str]:
    """For each spelling, the commonest one of its level."""
    keys = level_keys(spellings)
    rarest_first = sorted(range(len(keys)), key=lambda place: (counts[place], spellings[place]))
    commonest = {keys[place]: spellings[place] for place in rarest_first}
    return {spelling: commonest[key] for spelling, key in zip(spellings, keys, strict=True)}


def matched(spellings: Sequence[str], known: Sequence[str], ignores_case: bool) -> dict[str, str]:
    """The level of a fitted model that each spelling stands for, where there is just one."""
    everything = [*known, *spellings]
    texts = [_WHOLE_NUMBER.sub(r"\1", text) for text in everything]
    keys = [_tidied(text).lower() for text in texts] if ignores_case else level_keys(texts)
    known_by_key = collections.defaultdict(list)
    for level, key in zip(known, keys, strict=False):
        known_by_key[key].append(level)
    candidates = {spelling: known_by_key[key] for spelling, key in zip(everything, keys, strict=True)}
    return {
        spelling: spelling if spelling in known else candidates[spelling][0]
        for spelling in spellings
        if spelling in known or len(candidates[spelling]) == 1
    }


def merges(name: str, level_of: dict[str, str]) -> list[str]:
    pairs = [f"{spelling!r} as {level!r}" for spelling, level in level_of.items() if spelling != level]
    return [f"In {name!r}, uat reads {', '.join(pairs)}."] if pairs else []


def account(name: str, level_of: dict[str, str]) -> list[str]:
    """Each merge, and the levels that differ only in case."""
    notes = [f"{note} target.text keeps spellings apart." for note in merges(name, level_of)]
    levels = sorted(set(level_of.values()))
    counts = collections.Counter(map(str.lower, levels))
    if alike := [level for level in levels if counts[level.lower()] > 1]:
        notes.append(f"In {name!r}, case may carry meaning, so these stay apart: {', '.join(map(repr, alike))}.")
    return notes
