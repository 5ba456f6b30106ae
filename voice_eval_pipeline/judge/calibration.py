"""How far a judge agrees with people, beside two rivals that cost nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.judge.tables import Dataset, Sample
from voice_eval_pipeline.scoring.error_rates import word_edits
from voice_eval_pipeline.scoring.normalize import normalize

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
    """All three raters are scored on the same rows: those with both a label and a verdict."""

    labelled_samples: int
    compared_samples: int
    judge: Agreement
    majority_baseline: Agreement
    wer_baseline: Agreement
    # The baseline calls a row preserved when its normalised WER is at most this.
    wer_threshold: float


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
