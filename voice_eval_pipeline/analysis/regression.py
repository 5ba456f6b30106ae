"""Regression gates: candidate minus baseline against a limit."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from voice_eval_pipeline.analysis.evidence import PRIMARY
from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.comparison import Evidence, RegressionGate
from voice_eval_pipeline.records.report import Cohort, Difference, Report
from voice_eval_pipeline.suite.limits import Regression


class Rule(NamedTuple):
    name: str
    figure: str
    limit_key: str
    unit: Literal["ratio", "ms", "%"]


VERSION_1_RULES = (
    Rule("normalized WER increase", "normalized_wer", PRIMARY["normalized_wer"], "ratio"),
    Rule(
        "EOS to first audio p95 increase",
        "eos_to_first_audio_p95_ms",
        PRIMARY["eos_to_first_audio_p95_ms"],
        "ms",
    ),
    Rule("estimated cost increase", "estimated_cost_inr", "max_cost_increase_percent", "%"),
    Rule("success-rate drop", "success_rate", PRIMARY["success_rate"], "ratio"),
)
HEARD_SILENCE_RULE = Rule(
    "speech end to audible p95 increase",
    "speech_end_to_audible_p95_ms",
    "max_speech_end_to_audible_p95_increase_ms",
    "ms",
)


def regression_gates(
    baseline: Report, candidate: Report, limits: Regression, evidence: Evidence
) -> Iterator[RegressionGate]:
    speaks = candidate.config.get("pipeline", {}).get("tts", {}) is not None
    asked = (HEARD_SILENCE_RULE,) if getattr(limits, HEARD_SILENCE_RULE.limit_key) is not None else ()
    for rule in (*VERSION_1_RULES, *asked):
        limit = getattr(limits, rule.limit_key) if speaks or rule.unit != "ms" else None
        delta = _harm(rule, baseline.aggregates.suite, candidate.aggregates.suite)
        gate = RegressionGate(
            name=rule.name, status=gate_status(delta, limit), delta=delta, limit=limit, unit=rule.unit
        )
        if limits.gate_on == "delta" or rule.figure not in PRIMARY or limit is None:
            yield gate
            continue
        # With too few cases there is no evidence either way, so the plain delta stands.
        found = evidence.suite[rule.figure]
        yield _on_evidence(rule, limit, found, None) if found.interval else gate
        for language, differences in evidence.by_language.items():
            if differences[rule.figure].interval:
                yield _on_evidence(rule, limit, differences[rule.figure], language)


def _on_evidence(rule: Rule, limit: float, found: Difference, language: str | None) -> RegressionGate:
    delta = found.delta or 0.0
    return RegressionGate(
        name=f"{rule.name} [{language}]" if language else rule.name,
        status="failed" if found.verdict == "worse" else "passed",
        delta=0.0 - delta if FIGURES[rule.figure].higher_is_better else delta,
        limit=limit,
        unit=rule.unit,
        language=language,
    )


def _harm(rule: Rule, baseline: Cohort, candidate: Cohort) -> float | None:
    figure = FIGURES[rule.figure]
    before, after = figure.of(baseline), figure.of(candidate)
    if before is None or after is None:
        return None
    harm = before - after if figure.higher_is_better else after - before
    if rule.unit == "%" and harm:
        # A rise from nothing has no percentage, and fails as a gate without a value does.
        return round(harm / before * 100, 6) if before else None
    return round(harm, 6)
