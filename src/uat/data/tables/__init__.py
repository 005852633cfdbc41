"""The user's tables: from a file to cells, to numbers, to inputs and outputs, to splits."""
