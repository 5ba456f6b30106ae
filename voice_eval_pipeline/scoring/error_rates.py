"""Edit counts between a reference and a hypothesis. Every error rate derives from them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import count
from typing import TYPE_CHECKING, Literal, cast

from voice_eval_pipeline.records.result import EditCounts, Edits
from voice_eval_pipeline.scoring.indic import indic_normalize
from voice_eval_pipeline.scoring.normalize import normalize

if TYPE_CHECKING:
    from jiwer import Compose, WordOutput
    from rapidfuzz.distance import Editops

SpanKind = Literal["equal", "substitute", "delete", "insert"]
_Pair = tuple[str, str]


@dataclass(frozen=True, slots=True)
class AlignedSpan:
    kind: SpanKind
    reference: tuple[str, ...]
    hypothesis: tuple[str, ...]


def count_edits(reference: str, hypothesis: str, language: str, alternatives: Sequence[str] = ()) -> Edits:
    """Only the Indic counts use `alternatives`: each takes the reference that gives it the lowest rate."""
    raw = reference, hypothesis
    plain = normalize(reference), normalize(hypothesis)
    heard = indic_normalize(hypothesis, language)
    accepted = [(indic_normalize(text, language), heard) for text in (reference, *alternatives)]
    words = _word_edits_by_pair({raw, plain, *accepted})
    characters = {pair: character_edits(*pair) for pair in words}
    return Edits(
        raw_wer=words[raw],
        raw_cer=characters[raw],
        normalized_wer=words[plain],
        normalized_cer=characters[plain],
        indic_wer=min(map(words.__getitem__, accepted), key=_rate),
        indic_cer=min(map(characters.__getitem__, accepted), key=_rate),
    )


def word_edits(reference: str, hypothesis: str) -> EditCounts:
    """Words are whatever whitespace separates."""
    if reference == hypothesis:
        return EditCounts(0, 0, 0, len(reference.split()))
    output = _word_aligner()(reference, hypothesis)
    return EditCounts(output.substitutions, output.deletions, output.insertions, len(output.references[0]))


def character_edits(reference: str, hypothesis: str) -> EditCounts:
    """Characters are code points, spaces included."""
    kinds = [edit[0] for edit in _character_aligner()(reference, hypothesis).as_list()]
    return EditCounts(kinds.count("replace"), kinds.count("delete"), kinds.count("insert"), len(reference))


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


def _word_edits_by_pair(pairs: Iterable[_Pair]) -> dict[_Pair, EditCounts]:
    """Counts depend only on which words match, and normalising often leaves that as it was."""
    by_pair: dict[_Pair, EditCounts] = {}
    by_matches: dict[tuple[int, ...], EditCounts] = {}
    for reference, hypothesis in pairs:
        said = reference.split()
        first_places: dict[str, int] = {}
        matches = (len(said), *map(first_places.setdefault, said + hypothesis.split(), count()))
        if matches not in by_matches:
            by_matches[matches] = word_edits(reference, hypothesis)
        by_pair[reference, hypothesis] = by_matches[matches]
    return by_pair


def _rate(counts: EditCounts) -> float:
    return counts.rate


# The two libraries load on first use, so that commands which score nothing start sooner.
@cache
def _word_aligner() -> Callable[[str, str], "WordOutput"]:
    import jiwer

    # Quicker than jiwer's default transform, which also takes a lone tab or newline for part of a word.
    split = cast("Compose", lambda texts: [text.split() for text in texts])
    return partial(jiwer.process_words, reference_transform=split, hypothesis_transform=split)


@cache
def _character_aligner() -> Callable[[str, str], "Editops"]:
    from rapidfuzz.distance import Levenshtein

    return Levenshtein.editops
