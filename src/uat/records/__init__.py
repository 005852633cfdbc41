"""The files that a sweep leaves. `docs/results.md` defines them."""
