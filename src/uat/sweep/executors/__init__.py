"""Where packs run. Planning, resuming, progress and failures are the same for all of these."""
