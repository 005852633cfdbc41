"""Reasons to withhold or to doubt what a report would say. `table.py` lists them all."""
