"""Everything under the data folder. Internal."""
