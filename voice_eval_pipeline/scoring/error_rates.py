"""Edit counts between a reference and a hypothesis. Every error rate derives from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter, countOf, itemgetter
from typing import TYPE_CHECKING, Literal, cast

from rapidfuzz.distance import Levenshtein

from voice_eval_pipeline.records.result import EditCounts, Edits
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.scoring.pair import align_pair

if TYPE_CHECKING:
    from jiwer import Compose, WordOutput

SpanKind = Literal["equal", "substitute", "delete", "insert"]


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
    raw, plain = (reference, hypothesis), (normalize(reference), normalize(hypothesis))
    aligned = (align_pair(text, hypothesis, language, equivalents) for text in (reference, *alternatives))
    accepted = [(" ".join(said), " ".join(heard)) for said, heard in aligned]
    # Normalising often changes nothing, and then the counts are the same.
    words = {pair: word_edits(*pair) for pair in {raw, plain, *accepted}}
    characters = {pair: character_edits(*pair) for pair in words}
    return Edits(
        raw_wer=words[raw],
        raw_cer=characters[raw],
        normalized_wer=words[plain],
        normalized_cer=characters[plain],
        indic_wer=min(map(words.__getitem__, accepted), key=attrgetter("rate")),
        indic_cer=min(map(characters.__getitem__, accepted), key=attrgetter("rate")),
    )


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


def _edits(said: Sequence[str], heard: Sequence[str]) -> EditCounts:
    """Straight from the aligner that jiwer calls, which gives jiwer's counts in a fraction of its time."""
    edits = Levenshtein.editops(said, heard)
    substitutions = countOf(map(itemgetter(0), edits.as_list()), "replace")
    # The rest are deletions and insertions, which differ by as much as the lengths do.
    deletions = (len(edits) - substitutions + len(said) - len(heard)) // 2
    return EditCounts(substitutions, deletions, len(edits) - substitutions - deletions, len(said))


# Loaded on first use, since only pages and the judge need the words of an alignment.
@cache
def _word_aligner() -> Callable[[str, str], "WordOutput"]:
    import jiwer

    # Quicker than jiwer's default transform, which also takes a lone tab or newline for part of a word.
    split = cast("Compose", lambda texts: [text.split() for text in texts])
    return partial(jiwer.process_words, reference_transform=split, hypothesis_transform=split)
