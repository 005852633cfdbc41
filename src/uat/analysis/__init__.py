"""Exact results about networks, networks built by hand, and limits on what any can do."""

from uat.analysis.bounds import architecture_limit, max_pieces, piecewise_linear_limits
from uat.analysis.lines import segments
from uat.analysis.networks import collapse, unit_contributions
from uat.analysis.polygons import partition
from uat.models.constructions import interpolant, product, sawtooth, square

__all__ = [
    "architecture_limit",
    "collapse",
    "interpolant",
    "max_pieces",
    "partition",
    "piecewise_linear_limits",
    "product",
    "sawtooth",
    "segments",
    "square",
    "unit_contributions",
]
