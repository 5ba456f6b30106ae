"""Edit counts between a reference and a hypothesis. Every error rate derives from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from voice_eval_pipeline.records.result import EditCounts, Edits
from voice_eval_pipeline.scoring.indic import indic_normalize
from voice_eval_pipeline.scoring.normalize import normalize

if TYPE_CHECKING:
    from jiwer import WordOutput

SpanKind = Literal["equal", "substitute", "delete", "insert"]


@dataclass(frozen=True, slots=True)
class AlignedSpan:
    kind: SpanKind
    reference: tuple[str, ...]
    hypothesis: tuple[str, ...]


def count_edits(reference: str, hypothesis: str, language: str, alternatives: Sequence[str] = ()) -> Edits:
    plain = normalize(reference), normalize(hypothesis)
    indic = indic_normalize(reference, language), indic_normalize(hypothesis, language)
    return Edits(
        word_edits(reference, hypothesis),
        character_edits(reference, hypothesis),
        word_edits(*plain),
        character_edits(*plain),
        word_edits(*indic),
        character_edits(*indic),
    )


def word_edits(reference: str, hypothesis: str) -> EditCounts:
    output = _align(reference, hypothesis)
    return EditCounts(output.substitutions, output.deletions, output.insertions, len(output.references[0]))


def character_edits(reference: str, hypothesis: str) -> EditCounts:
    from rapidfuzz.distance import Levenshtein

    kinds = [edit[0] for edit in Levenshtein.editops(reference, hypothesis).as_list()]
    return EditCounts(kinds.count("replace"), kinds.count("delete"), kinds.count("insert"), len(reference))


def align_words(reference: str, hypothesis: str) -> list[AlignedSpan]:
    output = _align(reference, hypothesis)
    return [
        AlignedSpan(
            chunk.type,  # type: ignore[arg-type]
            tuple(output.references[0][chunk.ref_start_idx : chunk.ref_end_idx]),
            tuple(output.hypotheses[0][chunk.hyp_start_idx : chunk.hyp_end_idx]),
        )
        for chunk in output.alignments[0]
    ]


def _align(reference: str, hypothesis: str) -> "WordOutput":
    import jiwer

    return jiwer.process_words(" ".join(reference.split()), " ".join(hypothesis.split()))
