"""Intent and entity scores for each row of a table, and their summary."""

import re
import statistics
from collections.abc import Sequence

import msgspec
from msgspec import UNSET, Struct, UnsetType

from voice_eval_pipeline.judge.calibration import Calibration, Labelling, calibrate, read_labels
from voice_eval_pipeline.judge.client import Answer, Judge, JudgeUsage
from voice_eval_pipeline.judge.rubrics import INTENT_ENTITY, MeaningVerdict, Question, pose
from voice_eval_pipeline.judge.tables import (
    UNJUDGED,
    Dataset,
    Results,
    Sample,
    check_writable,
    joined,
    write_outputs,
)
from voice_eval_pipeline.languages import language_name
from voice_eval_pipeline.records.report import Gate, GateStatus
from voice_eval_pipeline.reports.spreadsheets import Cell
from voice_eval_pipeline.scoring.indic import indic_normalize
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.store.files import Location

RESULTS_FILE = "llm_intent_entity.csv"
VERDICT_COLUMNS = (
    *("intent_score", "intent_explanation", "entity_score"),
    *("ground_truth_entities", "preserved_entities", "missing_entities", "entity_explanation"),
)

# Normalisation keeps signs, decimal points and units but drops these, and 2-3 is neither 2:3 nor 2+3.
_DROPPED_MARKS = re.compile(r"(?<=\d)[-–−:](?=\d)|[+×÷=<>≤≥±@#&]")
_SAME = "Both texts say the same, so no judge was asked."
_SAME_VERDICT = MeaningVerdict(_SAME, 1, "", "", "", _SAME, 1.0)
_EMPTY_VERDICT = MeaningVerdict(
    "The ground truth is empty.", 0, "", "", "", "There are no entities to lose.", 1.0
)


class EntityMetrics(Struct):
    mean: float | None
    median: float | None
    # Of the population.
    std: float | None


class MeaningCohort(Struct):
    """An unjudged row counts in `total_samples` only. Without a judged row, every figure is null."""

    total_samples: int
    valid_samples: int
    intent_accuracy: float | None
    entity_metrics: EntityMetrics


class JudgeSummary(MeaningCohort, kw_only=True):
    """Holds no caller's words."""

    by_language: dict[str, MeaningCohort]
    # False when any row is unjudged.
    complete: bool
    gates: list[Gate]
    judge: JudgeUsage
    warnings: list[str]
    calibration: Calibration | UnsetType = UNSET


def judge_meaning(
    dataset: Dataset, judge: Judge, out: Location, labelling: Labelling | None = None
) -> tuple[Results, JudgeSummary]:
    """Judge every row, and write the results, the log, the failures and the summary into `out`."""
    labels = read_labels(dataset, labelling) if labelling else []
    check_writable(out, RESULTS_FILE, dataset)
    steps = [_verdict_or_question(sample) for sample in dataset.samples]
    asked_on = [
        (sample.line, step)
        for sample, step in zip(dataset.samples, steps, strict=True)
        if not isinstance(step, MeaningVerdict)
    ]
    answers = judge.ask(INTENT_ENTITY, (question for _, question in asked_on))
    per_row = [
        Answer(step) if isinstance(step, MeaningVerdict) else answers.by_question[step] for step in steps
    ]
    verdicts = [answer.verdict for answer in per_row]

    whole, settings = _cohort(verdicts), judge.settings
    summary = JudgeSummary(
        *msgspec.structs.astuple(whole),
        by_language={language: _cohort(cohort) for language, cohort in dataset.by_language(verdicts).items()},
        complete=whole.valid_samples == whole.total_samples,
        gates=[
            _gate("intent_accuracy", whole.intent_accuracy, settings.min_intent_accuracy, whole),
            _gate("entity_score", whole.entity_metrics.mean, settings.min_entity_score, whole),
        ],
        judge=answers.effort,
        warnings=dataset.warnings,
    )
    if labelling:
        intents = [None if verdict is None else verdict.intent_score == 1 for verdict in verdicts]
        summary.calibration = calibrate(dataset.samples, labels, intents, labelling.wer_threshold)
    added = ("norm_reference", "norm_prediction", *VERDICT_COLUMNS)
    results = joined(dataset, added, map(_cells, dataset.samples, per_row))
    write_outputs(out, RESULTS_FILE, results, summary, answers, asked_on)
    return results, summary


def _verdict_or_question(sample: Sample) -> MeaningVerdict | Question:
    if not normalize(sample.reference):
        return _EMPTY_VERDICT
    if say_the_same(sample.reference, sample.hypothesis, sample.known_language):
        return _SAME_VERDICT
    # The texts go as they were written: normalising would take away signs and decimal points.
    return pose(
        language=language_name(sample.language),
        context=sample.context,
        ground_truth=sample.reference,
        asr_output=sample.hypothesis,
    )


def say_the_same(reference: str, hypothesis: str, language: str) -> bool:
    """A wrong no costs one call and a wrong yes hides an error, so any doubt is a no."""
    same_words = _comparable(reference, language) == _comparable(hypothesis, language)
    return same_words and _DROPPED_MARKS.findall(reference) == _DROPPED_MARKS.findall(hypothesis)


def _comparable(text: str, language: str) -> str:
    return indic_normalize(text, language, keep_questions=True)


def _cells(sample: Sample, answer: Answer[MeaningVerdict]) -> list[Cell]:
    reason = f"Unjudged: {answer.problem}"
    verdict = answer.verdict or MeaningVerdict(reason, UNJUDGED, "", "", "", reason, UNJUDGED)
    texts = [_comparable(text, sample.known_language) for text in (sample.reference, sample.hypothesis)]
    return [*texts, *(getattr(verdict, column) for column in VERDICT_COLUMNS)]


def _cohort(verdicts: Sequence[MeaningVerdict | None]) -> MeaningCohort:
    judged = [verdict for verdict in verdicts if verdict is not None]
    if not judged:
        return MeaningCohort(len(verdicts), 0, None, EntityMetrics(None, None, None))
    entities = [verdict.entity_score for verdict in judged]
    return MeaningCohort(
        len(verdicts),
        len(judged),
        statistics.fmean(verdict.intent_score for verdict in judged),
        EntityMetrics(statistics.fmean(entities), statistics.median(entities), statistics.pstdev(entities)),
    )


def _gate(figure: str, mean: float | None, threshold: float | None, cohort: MeaningCohort) -> Gate:
    """Here alone an unjudged row counts, as 0, so a gate passes only if it would whatever that row held."""
    # Rounding lets a value that is exactly at its limit pass.
    actual = None if mean is None else round(mean * cohort.valid_samples / cohort.total_samples, 12)
    status: GateStatus = "skipped"
    if threshold is not None:
        status = "passed" if actual is not None and actual >= round(threshold, 12) else "failed"
    name = figure.replace("_", " ")
    return Gate(
        name=name,
        status=status,
        kind="judge",
        direction="min",
        threshold=threshold,
        actual=actual,
        figure=figure,
    )
