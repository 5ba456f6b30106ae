"""Measurements of the tool itself. `make bench` runs them; docs/performance.md has the figures."""
