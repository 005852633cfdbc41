"""From jobs to trials: which keys apply, what is the same, and what cannot exist."""
