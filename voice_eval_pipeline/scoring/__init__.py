"""Scores of text: error rates, entities and scripts. Nothing here reads a file or sends a request."""
