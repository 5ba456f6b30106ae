"""What carries a call: a carrier's WebSocket, or a fixture."""
