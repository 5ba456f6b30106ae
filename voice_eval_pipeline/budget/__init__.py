"""The spend ledger, and reservations in it. Internal."""
