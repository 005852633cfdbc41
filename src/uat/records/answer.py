"""The answer to one problem. The terminal, the page and the board all show this, and `uat find` stores its own."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from uat.errors import UatError
from uat.records.outputs import OutputFolder

SEARCH_ANSWER = "answer.json"


class Statement(NamedTuple):
    text: str
    command: str = ""
    """One that would settle what the text leaves open."""

    @property
    def words(self) -> str:
        return f"{self.text} To settle it:" if self.command else self.text


class Answer(msgspec.Struct, frozen=True):
    problem: str
    measure: str
    """As in `uat report --metric`."""
    statements: list[Statement]
    """The first two say what won, and how sure that is."""
    architecture: str = ""
    trial: str = ""
    """The one to use. Both are empty if none can be named."""
    doubts: list[str] = []
    tolerance: float | None = None


def search_answer_in(folder: Path) -> Answer | None:
    """What `uat find` answered, if this is its folder."""
    if not ((folder / SEARCH_ANSWER).is_file() and SEARCH_ANSWER in OutputFolder(folder).names()):
        return None
    try:
        return msgspec.json.decode((folder / SEARCH_ANSWER).read_bytes(), type=Answer)
    except msgspec.DecodeError as error:
        raise UatError(f"{folder / SEARCH_ANSWER} is damaged: {error}. Delete it, or run the search again.") from None
