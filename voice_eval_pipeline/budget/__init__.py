"""Prices, the projection and the spend ledger. Internal."""
