"""A deployed agent, called over a carrier's WebSocket protocol."""
