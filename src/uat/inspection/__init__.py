"""`uat inspect`: a page about one fitted model."""
