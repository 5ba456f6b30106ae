"""Everything that knows Dagster. Internal."""
