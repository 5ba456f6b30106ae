"""What carries a call: a carrier's WebSocket, SIP, or a fixture."""
