"""Absolute gates: a cohort's figure against its limit."""

from collections.abc import Iterator

from msgspec.structs import replace

from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.report import Aggregates, Gate, GateStatus
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS, stated, unpacked


def gate_status(value: float | None, limit: float | None, direction: str = "max") -> GateStatus:
    """A limit without a value fails, and a value exactly at its limit passes."""
    if limit is None:
        return "skipped"
    return (
        "passed"
        if value is not None and (value <= limit if direction == "max" else value >= limit)
        else "failed"
    )


def planned_gates(file: SuiteFile) -> list[Gate]:
    """The suite's gates before anything is measured."""
    gates, defaults = file.suite.gates, dict(DEFAULT_LIMITS)
    if not (file.pipeline.llm and file.pipeline.tts):
        defaults["max_eos_to_first_audio_p95_ms"] = None
    planned = list(_gates(defaults | stated(gates)))
    for language in file.languages:
        planned += _gates(
            stated(gates.each_language) | stated(gates.by_language.get(language)), language=language
        )
    for tag, limits in sorted(gates.by_tag.items()):
        planned += _gates(stated(limits), tag=tag)
    return planned


def apply_gates(file: SuiteFile, aggregates: Aggregates) -> list[Gate]:
    applied = []
    for gate in planned_gates(file):
        cohort = aggregates.by_language[gate.language] if gate.language else aggregates.suite
        actual = FIGURES[gate.figure or ""].of(aggregates.by_tag[gate.tag] if gate.tag else cohort)
        applied.append(
            replace(gate, actual=actual, status=gate_status(actual, gate.threshold, gate.direction))
        )
    return applied


def _gates(
    limits: dict[str, float | None], language: str | None = None, tag: str | None = None
) -> Iterator[Gate]:
    scope = f" [{language}]" if language else f" [tag {tag}]" if tag else ""
    for figure, direction, threshold in unpacked(limits):
        yield Gate(
            name=figure.label + scope,
            status="skipped",
            direction=direction,
            threshold=threshold,
            actual=None,
            figure=figure.name,
            language=language,
            tag=tag,
        )
