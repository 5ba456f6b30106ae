"""Test cases written as a table, with a line for each."""

from voice_eval_pipeline.languages import resolve_language


def rows(table):
    """Each line's language code and its two texts."""
    cells = (map(str.strip, line.split("|")) for line in table.strip().splitlines())
    return [(resolve_language(language), one, other) for language, one, other in cells]
