"""Sarvam's two STT sockets, its chat endpoint and its speech endpoint."""
