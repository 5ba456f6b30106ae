"""LLM-WER: the error rates that remain once a judge has forgiven other spellings of the same speech."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import msgspec
from msgspec import Struct

from voice_eval_pipeline.judge.client import Answers, Judge, JudgeUsage
from voice_eval_pipeline.judge.rubrics import LLM_WER, Question, SpanVerdict, pose
from voice_eval_pipeline.judge.tables import (
    UNJUDGED,
    Dataset,
    Results,
    Sample,
    joined,
    write_outputs,
    writing_results,
)
from voice_eval_pipeline.languages import language_name
from voice_eval_pipeline.records.result import EditCounts
from voice_eval_pipeline.reports.spreadsheets import Cell
from voice_eval_pipeline.scoring.error_rates import align_words, character_edits, word_edits
from voice_eval_pipeline.scoring.indic import indic_normalize

RESULTS_FILE = "llm_wer.csv"
ADDED_COLUMNS = (
    *("original_wer", "original_cer", "corrected_prediction", "corrected_reference"),
    *("corrected_wer", "corrected_cer"),
)


class WerCohort(Struct):
    """Means over the rows whose every span was judged, so that before and after describe the same rows."""

    total_samples: int
    valid_samples: int
    original_wer: float | None = None
    original_cer: float | None = None
    corrected_wer: float | None = None
    corrected_cer: float | None = None


class WerSummary(WerCohort, kw_only=True):
    by_language: dict[str, WerCohort]
    complete: bool
    judge: JudgeUsage
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _Span:
    reference: str
    hypothesis: str
    # Only where words stand in place of other words: insertions and deletions stay errors.
    question: Question | None


@dataclass(frozen=True, slots=True)
class _Rescored:
    reference: str
    corrected_hypothesis: str
    # WER and CER.
    original: tuple[float, float]
    corrected: tuple[float, float] | None

    @property
    def cells(self) -> list[Cell]:
        return [
            *self.original,
            self.corrected_hypothesis,
            self.reference,
            *(self.corrected or [UNJUDGED] * 2),
        ]


def judge_spelling(dataset: Dataset, judge: Judge, out: Path) -> tuple[Results, WerSummary]:
    """Score every row again, and write the results, the log, the failures and the summary into `out`."""
    aligned = [_spans(sample) for sample in dataset.samples]
    asked_on = [
        (sample.line, span.question)
        for sample, spans in zip(dataset.samples, aligned, strict=True)
        for span in spans
        if span.question
    ]
    with writing_results(out, RESULTS_FILE, dataset):
        answers = judge.ask(LLM_WER, (question for _, question in asked_on))
        rows = [_rescore(spans, answers) for spans in aligned]

        whole = _cohort(rows)
        summary = WerSummary(
            *msgspec.structs.astuple(whole),
            by_language={language: _cohort(cohort) for language, cohort in dataset.by_language(rows).items()},
            complete=whole.valid_samples == whole.total_samples,
            judge=answers.usage,
            warnings=dataset.warnings,
        )
        results = joined(dataset, ADDED_COLUMNS, (row.cells for row in rows))
        write_outputs(out, RESULTS_FILE, results, summary, answers, asked_on)
    return results, summary


def _spans(sample: Sample) -> list[_Span]:
    """Edits that touch form one span, so that "play list" is held against "playlist" as a whole."""
    texts = [indic_normalize(text, sample.known_language) for text in (sample.reference, sample.hypothesis)]
    spans = []
    for equal, run in groupby(align_words(texts[0], texts[1]), key=lambda edit: edit.kind == "equal"):
        edits = list(run)
        said = " ".join(word for edit in edits for word in edit.reference)
        heard = " ".join(word for edit in edits for word in edit.hypothesis)
        question = pose(language=language_name(sample.language), reference=said, prediction=heard)
        spans.append(_Span(said, heard, question if said and heard and not equal else None))
    return spans


def _rescore(spans: Sequence[_Span], answers: Answers[SpanVerdict]) -> _Rescored:
    reference = _sentence([span.reference for span in spans])
    original = _rates(reference, _sentence([span.hypothesis for span in spans]))
    words = []
    for span in spans:
        if span.question is None:
            words.append(span.hypothesis)
        elif verdict := answers.by_question[span.question].verdict:
            words.append(span.reference if verdict.equivalent else span.hypothesis)
        else:
            return _Rescored(reference, "", original, None)
    return _Rescored(reference, _sentence(words), original, _rates(reference, _sentence(words)))


def _sentence(parts: Sequence[str]) -> str:
    return " ".join(filter(None, parts))


def _rates(reference: str, hypothesis: str) -> tuple[float, float]:
    return _bounded(word_edits(reference, hypothesis)), _bounded(character_edits(reference, hypothesis))


def _bounded(edits: EditCounts) -> float:
    """Errors over the longer side's length, which never passes 1."""
    longer = edits.reference_length + max(0, edits.insertions - edits.deletions)
    return edits.errors / longer if longer else 0.0


def _cohort(rows: Sequence[_Rescored]) -> WerCohort:
    judged = [(*row.original, *row.corrected) for row in rows if row.corrected]
    return WerCohort(len(rows), len(judged), *map(statistics.fmean, zip(*judged, strict=True)))
