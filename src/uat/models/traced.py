"""What tracing has found out about a user's activation. With it, training needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class FormulaSource(NamedTuple):
    """Python for (z, *trained, *fixed) -> (value, slope, *derivatives by the trained), all elementwise."""

    text: str
    constants: tuple[float, ...]
    """The values of c0, c1, ... in the text."""


class Argument(NamedTuple):
    """Each unit's value of one of a formula's arguments is an element of one of the module's tensors."""

    tensor: str
    places: np.ndarray
    """(width,), in the flattened tensor."""


@dataclass(frozen=True, eq=False)
class TracedActivation:
    """That of one layer."""

    source: FormulaSource
    trained: list[Argument]
    fixed: list[Argument]
    unregistered: Mapping[str, np.ndarray]
    """The tensors of fixed arguments that are neither parameters nor buffers."""


@dataclass(frozen=True, eq=False)
class Traced:
    """A network's activations."""

    layers: list[TracedActivation]
    initial: Mapping[str, np.ndarray] | None
    """Their parameters and buffers, named as in the network. None if they, and so the gain, depend on the seed."""
    gain: float
