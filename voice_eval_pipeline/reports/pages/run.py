"""The run page, for someone with two minutes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from voice_eval_pipeline.analysis.config_changes import leaves
from voice_eval_pipeline.analysis.gates import ungated_failures
from voice_eval_pipeline.metrics.figures import FIGURES, FLAGS, LATENCY_TITLES, QUALITY_TITLES, WAITS
from voice_eval_pipeline.records.comparison import Comparison, Evidence
from voice_eval_pipeline.records.config import JUDGE_MODEL
from voice_eval_pipeline.records.report import Gate, LeaderboardRow, Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.display import show_setting
from voice_eval_pipeline.reports.failures import cases_by_weight, group_failures
from voice_eval_pipeline.reports.gate_lines import gate_families, gate_lines
from voice_eval_pipeline.reports.pages import timing
from voice_eval_pipeline.reports.pages.calls import worst_calls
from voice_eval_pipeline.reports.pages.cohort_table import cohort_table, headline_readings
from voice_eval_pipeline.reports.pages.environment import render
from voice_eval_pipeline.reports.pages.replies import replies_of
from voice_eval_pipeline.reports.pages.worst_cases import Focus, find_worst
from voice_eval_pipeline.reports.readings import leaderboards, read
from voice_eval_pipeline.reports.reasons import worsened

MAX_LEADERBOARD_ROWS = 300
MAX_SETTINGS = 12


@dataclass(frozen=True, slots=True)
class Flagged:
    label: str
    turns: int
    case_ids: list[str]


def render_report(
    report: Report,
    later_faults: Sequence[str] = (),
    comparison: Comparison | None = None,
    judge_gates: Sequence[Gate] = (),
) -> str:
    """`later_faults` are what the baseline and the judge found, once the report was written."""
    aggregates, suite = report.aggregates, report.aggregates.suite
    results = _described_results(report)
    wait = timing.callers_wait(suite)
    focus = _failed_cohorts(report, comparison)
    evidence = comparison.evidence if comparison else Evidence({}, {}, {})
    families = gate_families(report, comparison, judge_gates)
    captures = report.provenance.captures if report.provenance else {}
    return render(
        "run.html",
        mode=report.mode,
        report=report,
        suite=suite,
        later_faults=later_faults,
        comparison=comparison,
        worse=list(worsened(comparison)) if comparison else [],
        ungated=list(ungated_failures(report.gates, aggregates)),
        under_test=next(iter(report.under_test.values()), {}),
        gates=gate_lines(report.gates),
        statuses=Counter(line.status for lines in families.values() for line in lines),
        carried={code: capture for code, capture in captures.items() if capture.carried_over},
        headlines=headline_readings(suite, report.gates, evidence.suite),
        languages=cohort_table("language", aggregates.by_language, suite, report.gates, evidence.by_language),
        tags=cohort_table("tag", aggregates.by_tag, suite, report.gates, evidence.by_tag),
        spans=timing.SPANS,
        time_spent=timing.time_spent(aggregates),
        distributions=timing.distributions(suite, results),
        # A failed turn of any variant makes the run incomplete, so all of them are explained.
        failures=group_failures(report.results),
        retried=sum(result.attempts > 1 and result.status == "passed" for result in report.results),
        flags=_flagged(results),
        leaderboards=_leaderboards(report),
        ranked_figures=_ranked_figures(report),
        variant_settings=_variant_settings(report),
        thin_standings=_thin_standings(report),
        wait=wait,
        calls=worst_calls(report.results),
        worst=find_worst(results, report.config, wait, focus),
        focus=sorted(focus.accuracy | focus.latency),
        replies=replies_of(report),
        has_text=report.includes_text,
        has_judge=JUDGE_MODEL in report.config,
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


def _flagged(results: Sequence[Result]) -> list[Flagged]:
    """The commonest first."""
    turns: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        for flag in result.flags:
            turns[flag].append(result)
    raised = [(flag.title, turns[flag.name]) for flag in FLAGS if flag.name in turns]
    flagged = [Flagged(title, len(each), cases_by_weight(each)) for title, each in raised]
    return sorted(flagged, key=lambda each: -each.turns)


def _failed_cohorts(report: Report, comparison: Comparison | None) -> Focus:
    """The languages and tags that failed a gate of their own, or are worse than in the baseline."""
    found = [(gate.language or gate.tag, gate.figure) for gate in report.gates if gate.status == "failed"]
    if comparison:
        for name, changes in (comparison.evidence.by_language | comparison.evidence.by_tag).items():
            found += [(name, figure) for figure, change in changes.items() if change.verdict == "worse"]
    figures = [(name, FIGURES[figure]) for name, figure in found if name and figure in FIGURES]
    return Focus(
        accuracy={name for name, figure in figures if figure.source in ("quality", "corpus")},
        latency={name for name, figure in figures if figure.source == "latency_ms"},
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
    settings = {str(each.get("name")): dict(leaves(each | {"name": None})) for each in listed}
    paths = dict.fromkeys(path for each in settings.values() for path in each)
    values = {path: [show_setting(each.get(path)) for each in settings.values()] for path in paths}
    differing = [path for path in paths if len(set(values[path])) > 1][:MAX_SETTINGS]
    return {name: {path: values[path][n] for path in differing} for n, name in enumerate(settings)}


def _thin_standings(report: Report) -> set[tuple[str, str, str, str]]:
    """The cohort, line, variant and figure of each P95 on a leaderboard that rests on too few samples."""
    return {
        (name, each.condition, each.variant, figure.name)
        for each in report.aggregates.by_combination or ()
        for name, cohort in {"suite": each.suite, **each.by_language}.items()
        for figure in WAITS
        if read(figure, cohort).few_samples
    }
