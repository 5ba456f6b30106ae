"""The vendors' wire protocols, served on loopback from a fixture. Internal."""
