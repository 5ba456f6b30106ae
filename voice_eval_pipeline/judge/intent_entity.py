"""Intent and entity scores for each row of a table, their summary, and how far they agree with people."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType

from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.judge.client import Answer, Answers, Judge, JudgeUsage
from voice_eval_pipeline.judge.rubrics import INTENT_ENTITY, MeaningVerdict, Question, pose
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
from voice_eval_pipeline.records.report import Gate
from voice_eval_pipeline.reports.spreadsheets import Cell
from voice_eval_pipeline.scoring.error_rates import word_edits
from voice_eval_pipeline.scoring.indic import indic_normalize
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.suite.judge import JudgeSettings

RESULTS_FILE = "llm_intent_entity.csv"
VERDICT_COLUMNS = (
    *("intent_score", "intent_explanation", "entity_score"),
    *("ground_truth_entities", "preserved_entities", "missing_entities", "entity_explanation"),
)

# Normalisation may drop these, and they can change the meaning: 2-3 is not 2:3.
_DROPPED_MARKS = re.compile(r"(?<=\d)[-–−:](?=\d)|[+×÷=<>≤≥±@#&]")
_SAME = "Both texts say the same, so no judge was asked."
_SAME_VERDICT = MeaningVerdict(_SAME, 1, "", "", "", _SAME, 1.0)
_EMPTY_VERDICT = MeaningVerdict(
    "The ground truth is empty.", 0, "", "", "", "There are no entities to lose.", 1.0
)


# The default of a suite's `max_normalized_wer` gate. One tuned on the labels would flatter the rival.
DEFAULT_WER_THRESHOLD = 0.25
_YES, _NO = ("1", "true", "yes"), ("0", "false", "no")


@dataclass(frozen=True, slots=True)
class Labelling:
    # The labels that mean "the meaning survived". Without any, labels must be 1 or 0, or the like.
    preserved: Sequence[str] = ()
    wer_threshold: float = DEFAULT_WER_THRESHOLD


class Confusion(Struct):
    both_preserved: int
    both_broken: int
    # Labelled broken but rated preserved: the error that lets a fault through.
    missed_breaks: int
    false_alarms: int


class Agreement(Struct):
    agreement: float | None
    # Null where chance alone would agree on every row.
    kappa: float | None
    confusion: Confusion


class Calibration(Struct, kw_only=True):
    """All three raters are scored on the same rows: those with both a label and a judgment."""

    labelled_samples: int
    compared_samples: int
    judge: Agreement
    majority_baseline: Agreement
    wer_baseline: Agreement
    # The baseline calls a row preserved when its normalised WER is at most this.
    wer_threshold: float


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
    dataset: Dataset, judge: Judge, out: Path, labelling: Labelling | None = None
) -> tuple[Results, JudgeSummary]:
    """Judge every row, and write the results, the log, the failures and the summary into `out`."""
    labels = read_labels(dataset, labelling) if labelling else []
    with writing_results(out, RESULTS_FILE, dataset):
        answers = judge.ask(INTENT_ENTITY, (question for _, question in questions_of(dataset)))
        return write_meanings(dataset, answers, judge.settings, out, labels, labelling)


def questions_of(dataset: Dataset) -> list[tuple[int, Question]]:
    """The question of each row that needs the judge, with the row's line."""
    asked = ((sample.line, verdict_or_question(sample)) for sample in dataset.samples)
    return [(line, each) for line, each in asked if not isinstance(each, MeaningVerdict)]


def write_meanings(
    dataset: Dataset,
    answers: Answers[MeaningVerdict],
    settings: JudgeSettings,
    out: Location,
    labels: Sequence[bool | None] = (),
    labelling: Labelling | None = None,
) -> tuple[Results, JudgeSummary]:
    """Write the files of a table whose questions have been asked."""
    steps = map(verdict_or_question, dataset.samples)
    per_row = [
        Answer(step) if isinstance(step, MeaningVerdict) else answers.by_question[step] for step in steps
    ]
    verdicts = [answer.verdict for answer in per_row]

    whole = _cohort(verdicts)
    summary = JudgeSummary(
        *msgspec.structs.astuple(whole),
        by_language={language: _cohort(cohort) for language, cohort in dataset.by_language(verdicts).items()},
        complete=whole.valid_samples == whole.total_samples,
        gates=[
            _gate("intent_accuracy", whole.intent_accuracy, settings.min_intent_accuracy, whole),
            _gate("entity_score", whole.entity_metrics.mean, settings.min_entity_score, whole),
        ],
        judge=answers.usage,
        warnings=dataset.warnings,
    )
    if labelling:
        intents = [None if verdict is None else verdict.intent_score == 1 for verdict in verdicts]
        summary.calibration = calibrate(dataset.samples, labels, intents, labelling.wer_threshold)
    added = ("norm_reference", "norm_prediction", *VERDICT_COLUMNS)
    results = joined(dataset, added, map(_cells, dataset.samples, per_row))
    write_outputs(out, RESULTS_FILE, results, summary, answers, questions_of(dataset))
    return results, summary


def verdict_or_question(sample: Sample) -> MeaningVerdict | Question:
    """The judgment of a row that needs no judge, or else the question to ask."""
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
    """Whether the texts surely say the same. Doubt costs only a request, and a wrong yes hides an error."""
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
    """Gates a figure with each unjudged row counted as 0, so that such a row can never make it pass."""
    # Rounding lets a value that is exactly at its limit pass.
    actual = None if mean is None else round(mean * cohort.valid_samples / cohort.total_samples, 12)
    status = gate_status(actual, threshold and round(threshold, 12), "min")
    name = figure.replace("_", " ")
    return Gate(name=name, status=status, direction="min", threshold=threshold, actual=actual, figure=figure)


def read_labels(dataset: Dataset, labelling: Labelling) -> list[bool | None]:
    """Per sample, whether its label says that the meaning survived. A blank cell is no label."""
    labels = [_label_key(sample.label) for sample in dataset.samples]
    preserved = {_label_key(label) for label in labelling.preserved}
    if not any(labels):
        raise InvalidInput(dataset.path, "the label column is empty")
    if preserved and preserved.isdisjoint(labels):
        raise InvalidInput(dataset.path, "no row has any of the labels given with --preserved-label")
    for sample, label in zip(dataset.samples, labels, strict=True):
        if not preserved and label not in ("", *_YES, *_NO):
            fix = "name each label that means the meaning survived with --preserved-label"
            raise InvalidInput(dataset.path, f"line {sample.line}: the label is neither 1 nor 0; {fix}")
    return [label in (preserved or _YES) if label else None for label in labels]


def calibrate(
    samples: Sequence[Sample],
    labels: Sequence[bool | None],
    verdicts: Sequence[bool | None],
    wer_threshold: float,
) -> Calibration:
    compared = [
        (sample, label, verdict)
        for sample, label, verdict in zip(samples, labels, verdicts, strict=True)
        if label is not None and verdict is not None
    ]
    truth = [label for _, label, _ in compared]
    rates = [
        word_edits(normalize(sample.reference), normalize(sample.hypothesis)).rate
        for sample, _, _ in compared
    ]
    return Calibration(
        labelled_samples=sum(label is not None for label in labels),
        compared_samples=len(compared),
        judge=agreement(truth, [verdict for _, _, verdict in compared]),
        majority_baseline=agreement(truth, [2 * sum(truth) >= len(truth)] * len(truth)),
        wer_baseline=agreement(truth, [rate <= wer_threshold for rate in rates]),
        wer_threshold=wer_threshold,
    )


def agreement(labels: Sequence[bool], ratings: Sequence[bool]) -> Agreement:
    """Cohen's kappa is (observed - chance) / (1 - chance); whole counts keep it exact."""
    pairs = Counter(zip(labels, ratings, strict=True))
    confusion = Confusion(pairs[True, True], pairs[False, False], pairs[False, True], pairs[True, False])
    total, agreed = len(labels), confusion.both_preserved + confusion.both_broken
    by_chance = sum(labels) * sum(ratings) + (total - sum(labels)) * (total - sum(ratings))
    kappa = (agreed * total - by_chance) / (total**2 - by_chance) if by_chance < total**2 else None
    return Agreement(agreed / total if total else None, kappa, confusion)


def _label_key(label: str) -> str:
    # A column of whole numbers with a gap in it comes out of pandas as 1.0 and 0.0.
    return label.strip().casefold().removesuffix(".0")
