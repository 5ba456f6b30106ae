"""Decoding, end of speech, line conditions and reply audio. Internal."""
