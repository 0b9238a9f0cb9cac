"""The merge queue, stacking on unlanded work, commits, landing and ticks."""
