"""Turning a user's elementwise activation into a formula, which the kernels compile."""
