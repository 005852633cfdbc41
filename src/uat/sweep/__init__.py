"""From settings to records: freezing trials, planning packs and running them."""
