"""Three vendors in a row: speech to text, an LLM, and text to speech."""
