"""The entry layer: everything that knows Hydra."""
