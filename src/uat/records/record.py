"""What is known about one finished trial."""

from typing import Any, Literal

import msgspec

FORMAT = 1

Status = Literal["ok", "diverged", "skipped", "failed"]


class Curve(msgspec.Struct, frozen=True):
    """The loss on standardised outputs during training. A loss that is missing or not finite is None."""

    step: list[int] = []
    train: list[float | None] = []
    val: list[float | None] = []


class Record(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    trial: str
    """The name of its folder."""
    status: Status
    reason: str = ""
    """Why the status is not `ok`."""
    settings: dict[str, Any]
    """The settings that apply to it, by dotted key."""
    swept: list[str] = []
    input_names: list[str] = []
    output_names: list[str] = []
    design: dict[str, Any] = {}
    """All that is needed to build the model, apart from its weights."""
    results: dict[str, float | int | str | None] = {}
    """Sizes, scores and costs, by column name."""
    curve: Curve = Curve()
    weights_crc32c: int | None = None
    environment: dict[str, str] = {}
