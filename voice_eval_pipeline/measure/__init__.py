"""Holding a run's conversations with any agent: workers, retries and processes. Internal."""
