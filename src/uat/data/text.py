"""The text of a user's file."""

from pathlib import Path


def decode(content: bytes) -> str:
    """By its byte-order mark, or else as UTF-8, or else as Windows-1252."""
    from bs4 import UnicodeDammit

    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_text(path: Path) -> str:
    return decode(path.read_bytes())
