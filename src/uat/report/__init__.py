"""Summaries, figures and pages, made from records and nothing else."""
