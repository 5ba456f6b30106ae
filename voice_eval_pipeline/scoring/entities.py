"""Which of a case's entities a transcript holds."""

from collections.abc import Sequence

from voice_eval_pipeline.records.result import EntityCounts
from voice_eval_pipeline.scoring.indic import indic_normalize


def match_entities(entities: Sequence[Sequence[str]], transcript: str, language: str) -> EntityCounts:
    heard = indic_normalize(transcript, language).replace(" ", "")
    missed = [
        position
        for position, forms in enumerate(entities)
        if not any(indic_normalize(form, language).replace(" ", "") in heard for form in forms)
    ]
    return EntityCounts(len(entities), missed)
