"""Whether an English word and a word in an Indian script are one word, by their sound."""
