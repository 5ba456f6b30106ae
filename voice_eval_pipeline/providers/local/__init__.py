"""Open models, served on loopback from a process of their own (extra `local`)."""
