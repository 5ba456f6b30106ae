"""The team's own text backend, which is posted each turn over HTTP."""
