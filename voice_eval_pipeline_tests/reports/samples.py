"""Small records with known values, and ways to read a page back."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from html import unescape
from typing import Any

import numpy as np

from voice_eval_pipeline.metrics.figures import LATENCY_TITLES, QUALITY_TITLES
from voice_eval_pipeline.records.comparison import Comparison, Evidence, Side
from voice_eval_pipeline.records.outcome import HistoryRow
from voice_eval_pipeline.records.report import (
    REPORT_SCHEMA,
    Aggregates,
    Cohort,
    Difference,
    Gate,
    Report,
    Summary,
)
from voice_eval_pipeline.records.result import Breakdown, Cost, Result, Text, TurnError
from voice_eval_pipeline.scoring.error_rates import count_edits

HOSTILE = "<script>alert(1)</script>\"'&\x00\ud800\u202e]]>"


def turn(
    case_id: str = "bill",
    said: str = "send my bill today",
    heard: str = "send my bell",
    *,
    language: str = "en-IN",
    wait: float = 1200,
    with_text: bool = False,
    alternatives: Sequence[str] = (),
    **fields: Any,
) -> Result:
    edits = count_edits(said, heard, language, alternatives)
    rates = {name: getattr(edits, name).rate for name in edits.__struct_fields__}
    cost = dict.fromkeys(Cost.__struct_fields__, 0) | {"total_inr": 0.25, "currency": "INR"}
    cost |= {"estimated": False, "llm_usage_exact": True}
    defaults = {
        "repetition": 1,
        "tags": [],
        "status": "passed",
        "attempts": 1,
        "transcript": Text("0" * 64, len(heard), False, heard) if with_text else Text.digest(heard),
        "quality": {"configured_entity_recall": 1, **rates},
        "edits": edits,
        "latency_ms": {"speech_end_to_audible": wait, "eos_to_first_audio": wait - 500, "endpointing": 450},
        "cost": Cost(**cost),
    }
    return Result(case_id=case_id, language=language, **defaults | fields)


def failed_turn(case_id: str, error: TurnError, **fields: Any) -> Result:
    defaults = {"repetition": 1, "language": "ta-IN", "tags": [], "attempts": 1}
    return Result(case_id=case_id, status="failed", error=error, **defaults | fields)


def cohort(results: Sequence[Result], **fields: Any) -> Cohort:
    passed = [result for result in results if result.status == "passed"]

    def summaries(group: str, metrics: Sequence[str]) -> dict[str, Summary]:
        found = {}
        for metric in metrics:
            values = [v for result in passed if (v := getattr(result, group).get(metric)) is not None]
            figures = (np.mean(values), *np.percentile(values, (50, 95))) if values else ()
            mean, p50, p95 = map(float, figures) if figures else (None, None, None)
            found[metric] = Summary(len(values), mean, p50, p95, 0 < len(values) < 20)
        return found

    defaults = {
        "sample_count": len(results),
        "success_count": len(passed),
        "failure_count": len(results) - len(passed),
        "success_rate": len(passed) / len(results),
        "estimated_cost_inr": 0.25 * len(passed),
        "all_llm_usage_exact": True,
        "quality": summaries("quality", list(QUALITY_TITLES)),
        "latency_ms": summaries("latency_ms", list(LATENCY_TITLES)),
        "breakdown_ms": Breakdown(450, 100, 400, 240, 10) if passed else None,
    }
    return Cohort(**defaults | fields)


def gate(actual: float | None = 0.5, threshold: float | None = 0.25, **fields: Any) -> Gate:
    status = (
        "skipped" if threshold is None else "failed" if actual is None or actual > threshold else "passed"
    )
    defaults = {
        "name": "normalized WER mean",
        "figure": "normalized_wer",
        "direction": "max",
        "status": status,
    }
    return Gate(actual=actual, threshold=threshold, **defaults | fields)


def report(results: Sequence[Result] = (), cases: Sequence[dict[str, Any]] = (), **fields: Any) -> Report:
    results = list(results) or [turn()]
    languages = sorted({result.language for result in results})
    tags = sorted({tag for result in results for tag in result.tags})
    gates = fields.pop("gates", [gate(0.5, 0.6)])
    defaults = {
        "suite": "helpline",
        "mode": "live",
        "created_at": "2026-03-01T20:30:05Z",
        "gate_status": "failed" if any(each.status == "failed" for each in gates) else "passed",
        "aggregates": Aggregates(
            cohort(results),
            {code: cohort([result for result in results if result.language == code]) for code in languages},
            {tag: cohort([result for result in results if tag in result.tags]) for tag in tags},
        ),
        "pricing": {},
        "under_test": {"default": {"STT": "sarvam saaras:v3"}},
        "config": {"cases": list(cases)},
    }
    return Report(schema_version=REPORT_SCHEMA, gates=gates, results=results, **defaults | fields)


def comparison(**fields: Any) -> Comparison:
    worse = {"normalized_wer": Difference(0.25, (0.125, 0.375), 60, "worse")}
    defaults = {
        "created_at": "2026-03-02T20:30:05Z",
        "mode": "live",
        "gate_status": "failed",
        "warnings": [],
        "gates": [
            Gate(name="normalized WER increase", status="failed", delta=0.25, limit=0.02, unit="ratio")
        ],
        "baseline": Side("helpline", "2026-03-01T20:30:05Z", cohort([turn(heard="send my bill")])),
        "candidate": Side("helpline", "2026-03-02T20:30:05Z", cohort([turn()])),
        "evidence": Evidence(worse, {"ta-IN": worse}, {}),
        "config_diff": [],
        "cases": [],
    }
    return Comparison(**defaults | fields)


def history_row(night: int, value: float = 0.1, **fields: Any) -> HistoryRow:
    defaults = {
        "suite": "helpline",
        "run": f"night-{night}",
        "measured_at": datetime(2026, 3, 1, 20, 30, tzinfo=UTC) + timedelta(days=night),
        "mode": "live",
        "variant": "default",
        "condition": "clean",
        "cohort_kind": "language",
        "cohort": "hi-IN",
        "metric": "normalized_wer",
        "interval_low": value * 0.8,
        "interval_high": value * 1.2,
        "sample_count": 60,
        "configuration": "first",
        "carried_over": False,
    }
    return HistoryRow(value=value, **defaults | fields)


def section(page: str, name: str) -> str:
    return page.split(f'<section id="{name}">')[1].split("</section>")[0]


def words(markup: str) -> str:
    """What a reader sees, on one line."""
    visible = re.sub(r"<(style|title)>.*?</\1>|</?(b|bdi|a)\b[^>]*>", "", markup, flags=re.DOTALL)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", visible)).split())
