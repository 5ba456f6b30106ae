"""Pure scores of text and of timelines. Internal."""
