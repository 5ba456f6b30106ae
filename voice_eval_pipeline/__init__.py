"""Nightly benchmarks for voice agents in Indian languages."""
