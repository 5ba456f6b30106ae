"""The turns that a suite asks for, in the order in which they are measured."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import product, zip_longest

from voice_eval_pipeline.records.turn import Measured, TurnKey
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.pipeline import Pipeline


@dataclass(frozen=True, slots=True)
class Job:
    key: TurnKey
    case: Case
    pipeline: Pipeline
    seconds: float
    # None when the clip holds no speech.
    speech_end_ms: float | None


# Puts a turn and its reply audio on disk. It blocks, so it is called in a thread.
Keep = Callable[[Job, Measured, bytes], None]


def turn_order(file: SuiteFile, languages: Iterable[str]) -> Iterator[tuple[TurnKey, Case]]:
    """Languages and variants take turns, and each variant leads in turn, so the time of day favours none."""
    rows = list(zip_longest(*(file.cases_by_language[language] for language in languages)))
    variants = list(file.variants)
    for repetition, (place, row) in product(range(1, file.suite.execution.repetitions + 1), enumerate(rows)):
        leader = (repetition - 1 + place) % len(variants)
        order = variants[leader:] + variants[:leader]
        for case, condition, variant in product(filter(None, row), file.conditions, order):
            yield TurnKey(case.id, repetition, variant, condition), case
