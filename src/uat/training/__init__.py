"""The training loop, its optimisers and its back ends."""
