"""Pure aggregates, gates, statistics and comparisons. Internal."""
