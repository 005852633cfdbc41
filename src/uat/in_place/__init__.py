"""`uat.fit` and `uat.minimize`: a sweep's training loop on the caller's own module."""
