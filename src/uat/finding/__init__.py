"""`uat find`: from a target and a tolerance to the smallest model that meets it."""
