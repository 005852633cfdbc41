"""The CPU back end for the built-in MLPs, compiled by Numba."""
