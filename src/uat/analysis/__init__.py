"""Exact results about networks, and limits on what they can do."""

from typing import TYPE_CHECKING

from uat.lazy import lazy_names

if TYPE_CHECKING:
    from uat.analysis.limits import piecewise_linear_limits as piecewise_linear_limits

__getattr__, __dir__ = lazy_names(__name__, {"piecewise_linear_limits": "analysis.limits"})
