"""A lab for function approximation: which architecture reaches an error with the fewest parameters?"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from uat.api import run
    from uat.errors import UatError
    from uat.models.fitted import load
    from uat.models.mlp import MLP

__all__ = ["MLP", "UatError", "load", "run"]

# Imported on first use: torch and pandas take seconds to load, and most commands need neither.
_HOMES = {"MLP": "uat.models.mlp", "UatError": "uat.errors", "load": "uat.models.fitted", "run": "uat.api"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'uat' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
