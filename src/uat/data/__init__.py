"""Targets, their samples and the scaling of both."""
