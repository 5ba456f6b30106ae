"""The run page: the verdict, the figures of each cohort, where the time went, and what failed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from markupsafe import Markup
from msgspec.structs import astuple

from voice_eval_pipeline.analysis.config_changes import leaves
from voice_eval_pipeline.analysis.frame import is_spoilt
from voice_eval_pipeline.metrics.figures import (
    FIGURES,
    FLAGS,
    LATENCIES,
    LATENCY_TITLES,
    QUALITY_TITLES,
    WAITS,
    headline_figures,
)
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import Changes, Comparison, Evidence
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import (
    Aggregates,
    Cohort,
    Gate,
    LeaderboardRow,
    Report,
    Scope,
    Summary,
)
from voice_eval_pipeline.records.result import CLEAN, Breakdown, Result
from voice_eval_pipeline.reports.display import Alarm, FigureReading, leaderboards, read, show_setting
from voice_eval_pipeline.reports.gate_lines import all_gates, figure_of, gate_lines, is_past
from voice_eval_pipeline.reports.groups import cases_by_weight, group_failures
from voice_eval_pipeline.reports.pages import MAX_ROWS, render
from voice_eval_pipeline.reports.pages.calls import draw_call
from voice_eval_pipeline.reports.pages.charts import histogram
from voice_eval_pipeline.reports.pages.outcomes import conversations_of, synthetic_turns
from voice_eval_pipeline.reports.pages.replies import replies_of
from voice_eval_pipeline.reports.pages.worst import (
    MAX_GATES,
    FailedGate,
    blamed_turns,
    failed_gates,
    ranked_calls,
)
from voice_eval_pipeline.reports.pages.worst_cases import find_worst
from voice_eval_pipeline.reports.reasons import failed_turns
from voice_eval_pipeline.reports.verdict import decide
from voice_eval_pipeline.reports.warnings import was_retried
from voice_eval_pipeline.suite.config import JUDGE_MODEL

MAX_LEADERBOARD_ROWS = 300
MAX_SETTINGS = 12
_SPAN_TITLES = {"llm": "LLM", "tts": "TTS"}
SPANS = [_SPAN_TITLES.get(name, name.capitalize()) for name in Breakdown.__struct_fields__]

# A chart for each line, of the first metric that was measured.
_CHARTED = (
    *((metric.name,) for metric in LATENCIES if metric.headline),
    ("endpointing",),
    ("stt_finalization_after_speech_end",),
    ("llm_time_to_first_token",),
    ("tts_time_to_first_audible", "tts_time_to_first_byte"),
)


def render_report(
    report: Report,
    outcome: Outcome | None = None,
    comparison: Comparison | None = None,
    regressed: Sequence[FailedGate] = (),
) -> str:
    """The run's page. `regressed` are the comparison's failed gates. `outcome` is decided if not given."""
    aggregates, suite = report.aggregates, report.aggregates.suite
    first = Scope(aggregates.combinations[0].variant, aggregates.combinations[0].condition)
    results = list(filter(first.covers, report.results)) if aggregates.by_combination else report.results
    gates = [gate for gate in report.gates if gate.scope.combination == first]
    wait = _first_measured(suite, [figure.metric.name for figure in WAITS])
    failed = [*failed_gates(report), *regressed][:MAX_GATES]
    evidence = comparison.evidence if comparison else Evidence({}, {}, {})
    outcome = outcome or decide(report, comparison)
    on_turns = set(failed_turns(report))
    captures = report.provenance.captures if report.provenance else {}
    return render(
        "run.html",
        mode=report.mode,
        report=report,
        suite=suite,
        outcome=outcome,
        reasons=[each for each in outcome.reasons if each not in on_turns],
        comparison=comparison,
        under_test=next(iter(report.under_test.values()), {}),
        gates=gate_lines(report.gates),
        statuses=Counter(gate.status for gate in all_gates(report, comparison)),
        failed_gates=failed,
        conversations=conversations_of(report.results),
        synthetic=synthetic_turns(results),
        carried={code: capture for code, capture in captures.items() if capture.carried_over},
        headlines=headline_readings(suite, gates, evidence.suite),
        languages=cohort_table("language", aggregates.by_language, suite, gates, evidence.by_language),
        tags=cohort_table("tag", aggregates.by_tag, suite, gates, evidence.by_tag),
        spans=SPANS,
        astuple=astuple,
        time_spent=time_spent(aggregates),
        distributions=distributions(suite, results),
        # A failed turn of any variant makes the run incomplete, so all of them are explained.
        failures=group_failures(report.results),
        retried=sum(map(was_retried, report.results)),
        flags=_flagged(report.results),
        leaderboards=_leaderboards(report),
        ranked_figures=_ranked_figures(report),
        variant_settings=_variant_settings(report),
        lines=_lines(report),
        thin_standings=_thin_standings(report),
        wait=wait,
        calls=[draw_call(turns, blamed_turns(failed)) for turns in ranked_calls(report.results, failed)],
        worst=find_worst(results, report.config, wait),
        replies=replies_of(report),
        has_text=report.includes_text,
        has_judge=JUDGE_MODEL in report.config,
        completed_cost=sum(result.cost.total_inr for result in report.results if result.cost),
        QUALITY_TITLES=QUALITY_TITLES,
        LATENCY_TITLES=LATENCY_TITLES,
    )


def _flagged(results: Sequence[Result]) -> list[tuple[str, int, list[str]]]:
    """Each raised flag's title, number of turns and cases. The commonest comes first."""
    flagged = [row for row in results if row.flags]
    turns = ((flag.title, [row for row in flagged if flag.name in row.flags]) for flag in FLAGS)
    return sorted(
        ((title, len(rows), cases_by_weight(rows)) for title, rows in turns if rows), key=lambda f: -f[1]
    )


def _leaderboards(report: Report) -> dict[tuple[str, str], tuple[list[LeaderboardRow], int]]:
    """By language and line: its share of the rows, and how many it has in all."""
    boards = [
        ((name, line), rows) for name, lines in leaderboards(report).items() for line, rows in lines.items()
    ]
    boards = boards[:MAX_LEADERBOARD_ROWS]
    return {key: (rows[: MAX_LEADERBOARD_ROWS // len(boards)], len(rows)) for key, rows in boards}


def _ranked_figures(report: Report) -> set[str]:
    """Those that some variant has a value of. A call, for one, has no error rate."""
    boards = (rows for lines in leaderboards(report).values() for rows in lines.values())
    standings = (each for rows in boards for row in rows for each in row.figures.items())
    return {name for name, standing in standings if name in FIGURES and standing.value is not None}


def _variant_settings(report: Report) -> dict[str, dict[str, str]]:
    """By variant, its value of each setting on which the variants do not all agree."""
    listed = (each for each in report.config.get("variants") or () if isinstance(each, dict))
    settings = {
        str(each.get("name")): dict(leaves(each | dict.fromkeys(("name", "gates")))) for each in listed
    }
    paths = dict.fromkeys(path for each in settings.values() for path in each)
    values = {path: [show_setting(each.get(path)) for each in settings.values()] for path in paths}
    differing = [path for path in paths if len(set(values[path])) > 1][:MAX_SETTINGS]
    return {name: {path: values[path][n] for path in differing} for n, name in enumerate(settings)}


def _lines(report: Report) -> dict[str, str]:
    """By name, what each line does to the caller's audio. Empty for a suite that has only the clean one."""
    listed = [each for each in report.config.get("conditions") or () if isinstance(each, dict)][:MAX_ROWS]
    lines = {str(each.get("name")): _describe_line(each) for each in listed}
    return {CLEAN: _describe_line({})} | lines if lines else {}


def _describe_line(condition: Mapping[str, Any]) -> str:
    parts = []
    if isinstance(ratio := condition.get("noise_snr_db"), int | float):
        noise = "recorded noise" if condition.get("noise_file") else "noise"
        parts.append(f"{noise} {abs(ratio):g} dB {'below' if ratio >= 0 else 'above'} the speech")
    if isinstance(gain := condition.get("gain_db"), int | float) and gain:
        parts.append(f"{-gain:g} dB quieter")
    if condition.get("telephone"):
        parts.append("a telephone's band (300 to 3,400 Hz, 8 kHz mu-law)")
    if isinstance(loss := condition.get("packet_loss"), int | float) and loss:
        parts.append(f"{loss * 100:g}% of packets lost")
    return ", ".join(parts) or "the caller's audio as it was recorded"


def _thin_standings(report: Report) -> set[tuple[str, str, str, str]]:
    """The cohort, line, variant and figure of each P95 on a leaderboard that rests on too few samples."""
    return {
        (name, each.condition, each.variant, figure.name)
        for each in report.aggregates.by_combination or ()
        for name, cohort in {"suite": each.suite, **each.by_language}.items()
        for figure in WAITS
        if read(figure, cohort).few_samples
    }


@dataclass(frozen=True, slots=True)
class Distribution:
    title: str
    summary: Summary
    longest: float
    svg: Markup


def time_spent(aggregates: Aggregates) -> dict[str | None, Breakdown]:
    """By language, after the whole suite's under None."""
    languages = list(aggregates.by_language.items())[:MAX_ROWS] if len(aggregates.by_language) > 1 else []
    cohorts: list[tuple[str | None, Cohort]] = [(None, aggregates.suite), *languages]
    return {name: cohort.breakdown_ms for name, cohort in cohorts if cohort.breakdown_ms}


def distributions(suite: Cohort, results: Sequence[Result]) -> list[Distribution]:
    timed = [
        row.latency_ms for row in results if row.latency_ms and not is_spoilt(row.lateness_ms, row.latency_ms)
    ]
    found = []
    for metric in filter(None, (_first_measured(suite, choices) for choices in _CHARTED)):
        summary, title = suite.latency_ms[metric], LATENCY_TITLES[metric]
        values = [value for turn in timed if (value := turn.get(metric)) is not None]
        if values and summary.p50 is not None and summary.p95 is not None:
            svg = histogram(values, summary.p50, summary.p95, f"Histogram of {title}")
            found.append(Distribution(title, summary, max(values), svg))
    return found


def _first_measured(suite: Cohort, metrics: Sequence[str]) -> str | None:
    return next(
        (name for name in metrics if name in suite.latency_ms and suite.latency_ms[name].sample_count), None
    )


@dataclass(frozen=True, slots=True)
class CohortRow:
    name: str
    cohort: Cohort
    readings: list[FigureReading]


@dataclass(frozen=True, slots=True)
class CohortTable:
    figures: list[Figure]
    rows: list[CohortRow]
    row_count: int
    # Each column's largest value, for its bars.
    largest: list[float]


def headline_readings(suite: Cohort, gates: Sequence[Gate], changes: Changes) -> list[FigureReading]:
    failed = {
        figure_of(gate) for gate in gates if gate.status == "failed" and not (gate.language or gate.tag)
    }
    return [
        read(figure, suite, "failed" if figure in failed else "", changes.get(figure.name))
        for figure in headline_figures(suite)
    ]


def cohort_table(
    kind: Literal["language", "tag"],
    cohorts: Mapping[str, Cohort],
    suite: Cohort,
    gates: Sequence[Gate],
    changes: Mapping[str, Changes],
) -> CohortTable:
    """In the report's order while all fit; otherwise those with alarms, then those with the most errors."""
    figures = headline_figures(suite)
    gates = [gate for gate in gates if gate.status != "skipped"]
    limits = {figure_of(gate): gate for gate in gates if not (gate.language or gate.tag)}
    own = {(getattr(gate, kind), figure_of(gate)): gate for gate in gates if getattr(gate, kind)}
    names = list(cohorts)
    if len(names) > MAX_ROWS:
        failing = {name for (name, _), gate in own.items() if gate.status == "failed"}
        failing |= {name for name in changes if any(c.verdict == "worse" for c in changes[name].values())}
        wer = FIGURES["normalized_wer"]
        names.sort(key=lambda n: (n not in failing, cohorts[n].success_rate, -(wer.of(cohorts[n]) or 0)))

    def reading(name: str, figure: Figure) -> FigureReading:
        alarm: Alarm
        if gate := own.get((name, figure)):
            alarm = "failed" if gate.status == "failed" else ""
        else:
            alarm = "past" if is_past(limits.get(figure), figure.of(cohorts[name])) else ""
        return read(figure, cohorts[name], alarm, changes.get(name, {}).get(figure.name))

    rows = [CohortRow(name, cohorts[name], [reading(name, f) for f in figures]) for name in names[:MAX_ROWS]]
    largest = [max((row.readings[n].value or 0 for row in rows), default=0) for n in range(len(figures))]
    return CohortTable(figures, rows, len(names), largest)
