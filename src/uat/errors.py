"""Errors that are the user's to fix. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Mapping


class UatError(Exception):
    """Bad input. The message names the cause."""


class InfeasibleError(UatError):
    """A combination of settings that cannot exist. A sweep skips the trial and goes on."""


def nearest(name: str, options: Iterable[str]) -> str:
    """A sentence that suggests the option closest to a mistyped name, and lists the rest if they are few."""
    names = list(options)
    by_lower = {option.lower(): option for option in names}
    close = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5)
    hint = f"Did you mean {by_lower[close[0]]!r}? " if close else ""
    return (hint + (f"Choose from: {', '.join(names)}." if len(names) <= 40 else "")).strip()


def choose[T](key: str, name: str, options: Mapping[str, T]) -> T:
    """Look up the value of the setting `key`."""
    if name not in options:
        raise UatError(f"Unknown {key} {name!r}. {nearest(name, options)}")
    return options[name]


def root_cause(error: BaseException) -> str:
    """One line on what a library's error began with. Torch's CUDA errors go on with advice that fits them all."""
    while error.__cause__:
        error = error.__cause__
    message = getattr(error, "error_message", None) or str(error)  # Triton's own text starts with a listing
    first_line = message.strip().partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {first_line}"
