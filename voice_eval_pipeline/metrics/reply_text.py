"""Faults that show in a reply's text: a repeat, what no voice can read aloud, or too little audio."""

import re

from voice_eval_pipeline.scoring.normalize import normalize

_SENTENCE_END = re.compile(r"[.!?](?!\d)|[।॥۔؟。\n]")
# "Hello? Hello?" is how people talk.
MIN_REPEATED_WORDS = 2
# A model that is stuck repeats a few sentences, not a page.
MAX_REPEATED_SENTENCES = 12
# Without punctuation, a repeated phrase must be this long, and the two copies this share of the reply.
MIN_PHRASE_WORDS, MAX_PHRASE_WORDS, MIN_PHRASE_SHARE = 3, 100, 0.7

# About three times as fast as people speak English, which spends the most letters on a sound.
MAX_LETTERS_PER_SECOND = 50
# Allowed besides, since a word or two can be clipped very short.
SPARE_LETTERS = 5

_SSML = "speak|break|emphasis|prosody|say-as|sub|phoneme|lang|voice|audio|mark|spell|emotion|speed|volume|p|s"
_SLOT = "name|date|time|amount|number|address|company|insert|नाम|राशि|तारीख|பெயர்|పేరు|নাম"
_UNSPEAKABLE = re.compile(
    rf"""
    # Markdown. Stars also mask a card's digits, multiply and dial, so emphasis must stand free of those.
      (?<![\w*])(\*{{1,3}}|__)[^\s*_\#](?:[^*\n]{{0,200}}[^\s*_])?\1(?![*\d\#])
    | ^[ \t]*(?:\#{{1,6}}|[-*+•])[ \t]+\S
    | ^[ \t]*1[.)][ \t].*\n\s*2[.)][ \t]
    | \[[^\[\]\n]{{1,200}}\]\([^()\s]+\)
    | `[^`\n]+` | ```
    | ^[ \t]*\|.*\|[ \t]*$
    # JSON, and a model's own markup for tools and thoughts. Tags that direct a voice are meant for it.
    | \{{\s*["'][^"'\n]{{1,100}}["']\s*:
    | <\|\w+\|> | </?(?!(?:{_SSML})\b)[^\W\d][^<>@\n]{{0,60}}>
    # A template's slot. Brackets also hold directions such as [laughs].
    | \{{[ ]*[^\W\d][^{{}}\n]{{0,60}}\}} | %\(\w+\)s
    | \[[^\[\]\n]{{0,30}}(?:(?i:(?<![a-z])(?:{_SLOT})(?![a-z]))|\w_\w)[^\[\]\n]{{0,30}}\]
    """,
    re.VERBOSE | re.MULTILINE,
)


def is_unspeakable(reply: str) -> bool:
    """Whether it holds Markdown, JSON or an unfilled placeholder."""
    return bool(_UNSPEAKABLE.search(reply))


def is_too_short_for(text: str, audio_ms: float, pace: float) -> bool:
    """Whether no voice could have said the text in that time. Tags and bracketed directions are not said."""
    letters = sum(map(str.isalnum, re.sub(r"<[^<>]*>|\[[^\[\]]*\]", "", text)))
    return letters > SPARE_LETTERS + MAX_LETTERS_PER_SECOND * max(1, pace) * audio_ms / 1000


def repeats_itself(reply: str) -> bool:
    """Whether a sentence, or a run of them, comes twice running. A number may be read out twice."""
    sentences = [words for part in _SENTENCE_END.split(reply) if (words := normalize(part).split())]
    if len(sentences) == 1:
        # Some recognisers write no punctuation.
        shortest = max(MIN_PHRASE_WORDS, round(len(sentences[0]) * MIN_PHRASE_SHARE / 2))
        return _has_twin([[word] for word in sentences[0]], range(shortest, MAX_PHRASE_WORDS + 1))
    return _has_twin(sentences, range(1, MAX_REPEATED_SENTENCES + 1))


def _has_twin(parts: list[list[str]], sizes: range) -> bool:
    """Whether some run of parts, of one of these sizes, is followed at once by its copy."""
    return any(
        parts[at : at + size] == parts[at + size : at + 2 * size]
        and sum(not word.isdigit() for part in parts[at : at + size] for word in part) >= MIN_REPEATED_WORDS
        for size in sizes[: len(parts) // 2]
        for at in range(len(parts) - 2 * size + 1)
    )
