"""The run page, for someone with two minutes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from voice_eval_pipeline.metrics.figures import FIGURES, FLAGS, LATENCY_TITLES, QUALITY_TITLES
from voice_eval_pipeline.records.report import LeaderboardRow, Report
from voice_eval_pipeline.records.result import CLEAN, Result
from voice_eval_pipeline.reports.failures import group_failures
from voice_eval_pipeline.reports.gate_lines import gate_lines
from voice_eval_pipeline.reports.pages import timing
from voice_eval_pipeline.reports.pages.cohort_table import cohort_table, headline_readings
from voice_eval_pipeline.reports.pages.environment import render
from voice_eval_pipeline.reports.pages.worst_cases import find_worst
from voice_eval_pipeline.reports.readings import read

MOST_LEADERBOARD_ROWS = 200


@dataclass(frozen=True, slots=True)
class Flagged:
    label: str
    turns: int
    case_ids: list[str]


def render_report(report: Report, later_faults: Sequence[str] = ()) -> str:
    """`later_faults` are what the baseline and the judge found, once the report was written."""
    aggregates, suite = report.aggregates, report.aggregates.suite
    results = _described_results(report)
    wait = timing.callers_wait(suite)
    captures = report.provenance.captures if report.provenance else {}
    return render(
        "run.html",
        mode=report.mode,
        report=report,
        suite=suite,
        later_faults=later_faults,
        stages=_stages(report),
        gates=gate_lines(report.gates),
        carried={code: capture for code, capture in captures.items() if capture.carried_over},
        headlines=headline_readings(suite, report.gates),
        languages=cohort_table("language", aggregates.by_language, suite, report.gates),
        tags=cohort_table("tag", aggregates.by_tag, suite, report.gates),
        spans=timing.SPANS,
        time_spent=timing.time_spent(aggregates),
        distributions=timing.distributions(suite, results),
        # A failed turn of any variant makes the run incomplete, so all of them are explained.
        failures=group_failures(report.results),
        retried=sum(result.attempts > 1 and result.status == "passed" for result in report.results),
        flags=_flagged(results),
        leaderboards=_leaderboards(report),
        thin_standings=_thin_standings(report),
        wait=wait,
        worst=find_worst(results, report.config.get("cases") or (), wait),
        has_text=any(result.transcript and not result.transcript.redacted for result in report.results),
        completed_cost=sum(result.cost.total_inr for result in report.results if result.cost),
        QUALITY_TITLES=QUALITY_TITLES,
        LATENCY_TITLES=LATENCY_TITLES,
    )


def _described_results(report: Report) -> Sequence[Result]:
    """The turns behind `aggregates.suite`."""
    if not report.aggregates.by_combination:
        return report.results
    first = report.aggregates.by_combination[0]
    return [
        result
        for result in report.results
        if (result.variant or first.variant) == first.variant
        and (result.condition or first.condition) == first.condition
    ]


def _stages(report: Report) -> dict[str, str]:
    pipeline = report.config.get("pipeline") or {}
    return {
        name.upper(): " ".join(str(stage[key]) for key in ("provider", "model") if stage.get(key))
        for name in ("stt", "llm", "tts")
        if (stage := pipeline.get(name))
    }


def _flagged(results: Sequence[Result]) -> list[Flagged]:
    turns: defaultdict[str, list[str]] = defaultdict(list)
    for result in results:
        for flag in result.flags:
            turns[flag].append(result.case_id)
    return [
        Flagged(flag.title, len(turns[flag.name]), list(dict.fromkeys(turns[flag.name])))
        for flag in FLAGS
        if flag.name in turns
    ]


def _leaderboards(report: Report) -> dict[str, list[LeaderboardRow]]:
    """The whole suite's first. Each is cut to its share of the rows."""
    boards = {name: rows for name, rows in (report.leaderboard or {}).items() if rows}
    names = sorted(boards, key=lambda name: name != "suite")[:MOST_LEADERBOARD_ROWS]
    return {name: boards[name][: MOST_LEADERBOARD_ROWS // len(names)] for name in names}


def _thin_standings(report: Report) -> set[tuple[str, str, str]]:
    """The cohort, variant and figure of each P95 on a leaderboard that rests on too few samples."""
    p95s = [figure for figure in FIGURES.values() if figure.statistic == "p95"]
    return {
        (name, each.variant, figure.name)
        for each in report.aggregates.by_combination or ()
        if each.condition == CLEAN
        for name, cohort in {"suite": each.suite, **each.by_language}.items()
        for figure in p95s
        if read(figure, cohort).few_samples
    }
