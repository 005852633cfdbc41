"""`uat lab`: the interactive page."""
