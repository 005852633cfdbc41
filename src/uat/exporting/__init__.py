"""`uat export`: models that run without uat. Each takes and returns values in the data's own units."""
