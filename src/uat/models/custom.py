"""`model=custom`: any torch module, from the user's own function."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import msgspec

from uat import usercode
from uat.errors import UatError
from uat.models.network import Network

if TYPE_CHECKING:
    from torch import nn


@dataclass(frozen=True)
class Custom(Network):
    kind: ClassVar[str] = "custom"

    factory: str
    factory_args: str = "{}"
    """As JSON."""

    @property
    def name(self) -> str:
        return self.factory.rpartition(".")[2]

    @property
    def code(self) -> str:
        return self.factory

    def build(self, init: str = "auto", seed: int = 0) -> "nn.Module":
        from torch import nn

        from uat.models.survey import seeded

        factory = usercode.load(self.factory)
        with usercode.blamed_on_user(f"{self.factory}(inputs, outputs, width, depth)"), seeded(seed, 1):
            module = factory(
                self.inputs, self.outputs, self.widths[0], len(self.widths), **msgspec.json.decode(self.factory_args)
            )
        if not isinstance(module, nn.Module):
            raise UatError(f"{self.factory} must return a torch.nn.Module, not {type(module).__name__}.")
        return module
