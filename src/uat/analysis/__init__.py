"""Exact results about networks, and limits on what they can do."""

from uat.analysis.limits import piecewise_linear_limits

__all__ = ["piecewise_linear_limits"]
