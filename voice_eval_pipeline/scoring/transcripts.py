"""Many transcripts scored in order, on spare cores when there are enough to repay starting them."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from typing import NamedTuple

import msgspec

from voice_eval_pipeline.records.result import Edits, EntityCounts, Record
from voice_eval_pipeline.scoring.entities import match_entities
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.error_rates import count_edits

MIN_FOR_WORKERS = 1000
MAX_WORKERS = 3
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
        match_entities(entities, transcript, language, equivalents),
    )


def score_transcripts(texts: Sequence[TranscriptPair], in_all: int = 0) -> Iterator[TranscriptScores]:
    """Workers start on them at once. `in_all` counts them together with those that are handed over apart."""
    spare_cores = min(MAX_WORKERS, (os.cpu_count() or 1) - 1)
    few = max(len(texts), in_all) < MIN_FOR_WORKERS
    # A daemonic process, such as a Celery worker's, may have no children.
    if few or not spare_cores or multiprocessing.current_process().daemon:
        return map(score_transcript, texts)
    # Pickled, so that a chunk carries its glossary once.
    chunks = (texts[start : start + CHUNK] for start in range(0, len(texts), CHUNK))
    scored = _workers(spare_cores).map(_score_chunk, chunks)
    return (each for chunk in scored for each in msgspec.msgpack.decode(chunk, type=list[TranscriptScores]))


@cache
def _workers(count: int) -> ProcessPoolExecutor:
    """Kept until the process ends, since they remember the words that they have normalised."""
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _follow_parent)


def _score_chunk(texts: Sequence[TranscriptPair]) -> bytes:
    return msgspec.msgpack.encode(list(map(score_transcript, texts)))


def _follow_parent() -> None:
    """The parent answers Ctrl-C, and a worker ends with it however it dies."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # As in the command itself: scoring makes many small objects, and hardly a cycle.
    gc.set_threshold(50_000, 50, 100)

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
