"""A phone call: two tapes on one clock, and the lines that carry it. Internal."""
