"""Methods that are fitted without an optimiser of `uat.optim`."""
