"""Edit counts between a reference and a hypothesis. Every error rate derives from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter
from typing import TYPE_CHECKING, Literal, cast

from rapidfuzz.distance import Levenshtein

from voice_eval_pipeline.records.result import EditCounts, Edits
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.memo import split_words
from voice_eval_pipeline.scoring.normalize import normalize_words
from voice_eval_pipeline.scoring.pair import align_pair

if TYPE_CHECKING:
    from jiwer import Compose, WordOutput

SpanKind = Literal["equal", "substitute", "delete", "insert"]
_RATE = attrgetter("rate")


@dataclass(frozen=True, slots=True)
class AlignedSpan:
    kind: SpanKind
    reference: tuple[str, ...]
    hypothesis: tuple[str, ...]


def count_edits(
    reference: str,
    hypothesis: str,
    language: str,
    alternatives: Sequence[str] = (),
    equivalents: Equivalents = DEFAULT_EQUIVALENTS,
) -> Edits:
    """Only the Indic counts use `alternatives`: each takes the reference that gives it the lowest rate."""
    said, heard = split_words(reference), split_words(hypothesis)
    raw_wer, raw_cer = _edits(said, heard), _edits(reference, hypothesis)
    # Normalising often changes nothing, and then the counts are the same.
    plain = normalize_words(said), normalize_words(heard)
    joined = " ".join(plain[0]), " ".join(plain[1])
    plain_wer, plain_cer = (
        (raw_wer, raw_cer) if joined == (reference, hypothesis) else (_edits(*plain), _edits(*joined))
    )
    aligned = align_pair(reference, hypothesis, language, equivalents)
    indic_wer, indic_cer = (plain_wer, plain_cer) if aligned == plain else _both_edits(*aligned)
    for alternative in alternatives:
        wer, cer = _both_edits(*align_pair(alternative, hypothesis, language, equivalents))
        indic_wer, indic_cer = min(indic_wer, wer, key=_RATE), min(indic_cer, cer, key=_RATE)
    return Edits(raw_wer, raw_cer, plain_wer, plain_cer, indic_wer, indic_cer)


def word_edits(reference: str, hypothesis: str) -> EditCounts:
    """Words are whatever whitespace separates."""
    return _edits(reference.split(), hypothesis.split())


def character_edits(reference: str, hypothesis: str) -> EditCounts:
    """Characters are code points, spaces included."""
    return _edits(reference, hypothesis)


def align_words(reference: str, hypothesis: str) -> list[AlignedSpan]:
    """The alignment that `word_edits` counts, as runs of one kind."""
    output = _word_aligner()(reference, hypothesis)
    return [
        AlignedSpan(
            cast(SpanKind, chunk.type),
            tuple(output.references[0][chunk.ref_start_idx : chunk.ref_end_idx]),
            tuple(output.hypotheses[0][chunk.hyp_start_idx : chunk.hyp_end_idx]),
        )
        for chunk in output.alignments[0]
    ]


def _both_edits(said: list[str], heard: list[str]) -> tuple[EditCounts, EditCounts]:
    return _edits(said, heard), _edits(" ".join(said), " ".join(heard))


def _edits(said: Sequence[str], heard: Sequence[str]) -> EditCounts:
    """Counts with the aligner that jiwer calls, which gives jiwer's counts in a fraction of its time."""
    edits = Levenshtein.editops(said, heard)
    length, other_length, errors = len(said), len(heard), len(edits)
    # Applying the edits to placeholders counts the unchanged tokens without making an object for each edit.
    hits = edits.apply("=" * length, "x" * other_length).count("=")
    return EditCounts(
        length + other_length - 2 * hits - errors,
        errors + hits - other_length,
        errors + hits - length,
        length,
    )


# Loaded on first use, since only pages and the judge need the words of an alignment.
@cache
def _word_aligner() -> Callable[[str, str], "WordOutput"]:
    import jiwer

    # Quicker than jiwer's default transform, which also takes a lone tab or newline for part of a word.
    split = cast("Compose", lambda texts: [text.split() for text in texts])
    return partial(jiwer.process_words, reference_transform=split, hypothesis_transform=split)
