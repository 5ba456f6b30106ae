"""Many transcripts scored in order, on spare cores when there are enough to repay starting them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from voice_eval_pipeline.records.result import Edits, EntityCounts, Record
from voice_eval_pipeline.scoring.entities import match_entities
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.workers import spare_workers

MIN_FOR_WORKERS = 1000
CHUNK = 200


class TranscriptPair(NamedTuple):
    reference: str
    transcript: str
    language: str
    alternative_references: Sequence[str]
    # Each entity's spellings.
    entities: Sequence[Sequence[str]]
    equivalents: Equivalents = DEFAULT_EQUIVALENTS


class TranscriptScores(Record, array_like=True):
    edits: Edits
    entities: EntityCounts


def score_transcript(heard: TranscriptPair) -> TranscriptScores:
    reference, transcript, language, alternatives, entities, equivalents = heard
    return TranscriptScores(
        count_edits(reference, transcript, language, alternatives, equivalents),
        match_entities(entities, transcript, language, equivalents, reference),
    )


def score_transcripts(texts: Sequence[TranscriptPair], in_all: int = 0) -> Iterator[TranscriptScores]:
    """Workers start on them at once. `in_all` counts them together with those that are handed over apart."""
    if max(len(texts), in_all) < MIN_FOR_WORKERS or not (workers := spare_workers()):
        return map(score_transcript, texts)
    # Pickled, so that a chunk carries its glossary once. Plain tuples are the quickest to pickle.
    chunks = (list(map(tuple, texts[start : start + CHUNK])) for start in range(0, len(texts), CHUNK))
    scored = workers.map(_score_chunk, chunks)
    return (each for chunk in scored for each in msgspec.msgpack.decode(chunk, type=list[TranscriptScores]))


def _score_chunk(texts: Sequence[tuple[Any, ...]]) -> bytes:
    return msgspec.msgpack.encode([score_transcript(TranscriptPair(*each)) for each in texts])
