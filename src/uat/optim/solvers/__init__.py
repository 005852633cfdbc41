"""Optimisers that use curvature. Each works on one network, and its whole state is a struct of arrays."""
