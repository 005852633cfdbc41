"""The shape of a Kolmogorov-Arnold network."""

import itertools
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from uat.models.network import Network, Shapes

INTERVALS = "intervals"
"""The buffer that says how many intervals the grids have now. Coefficients beyond theirs are zero."""


@dataclass(frozen=True)
class Kan(Network):
    """Each node is the sum of its incoming edges, and each edge is w silu(x) + the sum of c_i B_i(x).

    A layer is thus a linear map of its inputs' features: for each input its SiLU, and then its B-splines. The
    paper's further factor on each spline is left out, since the coefficients absorb it.
    """

    kind: ClassVar[str] = "kan"

    grid: int
    """The intervals of each spline, once it is fully refined."""
    degree: int

    @property
    def name(self) -> str:
        return "kan"

    @property
    def code(self) -> None:
        return None

    @property
    def changes_buffers(self) -> bool:
        return True

    @property
    def sizes(self) -> tuple[int, ...]:
        """The nodes of each layer, as the paper lists them."""
        return self.inputs, *self.widths, self.outputs

    @property
    def features(self) -> int:
        """The parameters of one edge."""
        return 1 + self.grid + self.degree

    @property
    def values_per_row(self) -> int:
        return sum(self.sizes) * (self.features + self.degree + 4)

    @cached_property
    def shapes(self) -> Shapes:
        layers = enumerate(itertools.pairwise(self.sizes))
        return {f"layers.{index}.weight": (nodes, fan_in * self.features) for index, (fan_in, nodes) in layers}

    @property
    def boxes(self) -> list[str]:
        """For each layer, the buffer of shape (2, fan-in) with the lower and upper ends of its inputs' grids."""
        return [f"layers.{index}.box" for index in range(len(self.shapes))]

    @property
    def label(self) -> str:
        return f"kan-{'_'.join(map(str, self.sizes))}-g{self.grid}"

    @property
    def columns(self) -> dict[str, int | str]:
        return {**super().columns, "grid": self.grid}
