"""Whatever answers a caller. Internal."""
