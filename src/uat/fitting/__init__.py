"""Fitting trials: `fit` is the one way in, for a sweep and for the lab. Nothing here reads or writes a file."""
