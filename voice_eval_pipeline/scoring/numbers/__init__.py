"""Numbers in words, read as digits."""
