"""A lab for function approximation: which architecture reaches an error with the fewest parameters?"""

from typing import TYPE_CHECKING

from uat.lazy import lazy_names

if TYPE_CHECKING:
    from uat.api import find, run
    from uat.errors import UatError
    from uat.exporting.write import export
    from uat.in_place.calls import fit, minimize
    from uat.inspection.write import inspect
    from uat.models.fitted import load
    from uat.models.mlp import MLP
    from uat.report.plot import plot

__all__ = ["MLP", "UatError", "export", "find", "fit", "inspect", "load", "minimize", "plot", "run"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "MLP": "models.mlp",
        "UatError": "errors",
        "load": "models.fitted",
        "run": "api",
        "plot": "report.plot",
        "find": "api",
        "fit": "in_place.calls",
        "minimize": "in_place.calls",
        "export": "exporting.write",
        "inspect": "inspection.write",
    },
)
