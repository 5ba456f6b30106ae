"""Typed records that pass between packages and into files. Internal."""
