"""The Triton engine: whole steps of many small MLPs in one launch on a GPU, with a program for each network."""
