"""The comparison page: what changed against the baseline, and whether it is more than noise."""

from collections.abc import Mapping, Sequence

from voice_eval_pipeline.analysis.config_changes import CASES, some_cases
from voice_eval_pipeline.metrics.figures import FIGURES, headline_figures
from voice_eval_pipeline.metrics.metric import Figure
from voice_eval_pipeline.records.comparison import CaseChange, Changes, Comparison, ConfigChange
from voice_eval_pipeline.records.report import Difference
from voice_eval_pipeline.reports.display import read, show_setting
from voice_eval_pipeline.reports.gate_lines import gate_lines
from voice_eval_pipeline.reports.pages import MAX_ROWS, render
from voice_eval_pipeline.reports.pages.replies import ReplyChanges
from voice_eval_pipeline.reports.reasons import failed_regressions, worsened

MAX_CASES = 10
MAX_SETTINGS = 60


def render_comparison(
    comparison: Comparison, replies: ReplyChanges | None = None, *, beside_report: bool = False
) -> str:
    evidence = comparison.evidence
    families = {
        "language": evidence.by_language,
        "tag": evidence.by_tag,
        "combination": evidence.by_combination or {},
    }
    sides = comparison.baseline.summary, comparison.candidate.summary
    figures = headline_figures(*sides)
    others = [FIGURES[name] for name in evidence.suite if name in FIGURES and FIGURES[name] not in figures]
    readings = {figure: [read(figure, side) for side in sides] for figure in (*figures, *others)}
    cases = comparison.cases
    return render(
        "comparison.html",
        mode=comparison.mode,
        comparison=comparison,
        replies=replies,
        beside_report=beside_report,
        worse=list(worsened(comparison)),
        gates=gate_lines(comparison.gates),
        reasons=list(failed_regressions(comparison)),
        findings=_findings({"suite": {"": evidence.suite}, **families}),
        figures=figures,
        others=[figure for figure in others if any(each.value is not None for each in readings[figure])],
        readings=readings,
        families={kind: (_worst_first(rows), len(rows)) for kind, rows in families.items() if rows},
        settings=list(map(_setting, comparison.config_diff[:MAX_SETTINGS])),
        status_changes=sorted(
            (case for case in cases if case.baseline_status != case.candidate_status),
            key=lambda case: case.candidate_status != "failed",
        ),
        less_accurate=_largest(cases, "normalized_wer_delta"),
        slower=_largest(cases, "eos_to_first_audio_delta_ms"),
        most_cases=MAX_CASES,
    )


def _findings(families: Mapping[str, Mapping[str, Changes]]) -> list[tuple[str, str, Figure, Difference]]:
    """Each "worse" and then each "better": the kind of cohort, the cohort, the figure and the change."""
    return [
        (kind, cohort, FIGURES[name], change)
        for verdict in ("worse", "better")
        for kind, cohorts in families.items()
        for cohort, changes in cohorts.items()
        for name, change in changes.items()
        if change.verdict == verdict and name in FIGURES
    ]


def _worst_first(cohorts: Mapping[str, Changes]) -> dict[str, Changes]:
    """In their own order while all fit."""

    def harm(name: str) -> tuple[int, float]:
        wer = cohorts[name].get("normalized_wer")
        return sum(change.verdict == "worse" for change in cohorts[name].values()), (wer and wer.delta) or 0

    names = sorted(cohorts, key=harm, reverse=True) if len(cohorts) > MAX_ROWS else list(cohorts)
    return {name: cohorts[name] for name in names[:MAX_ROWS]}


def _largest(cases: Sequence[CaseChange], delta: str) -> list[CaseChange]:
    grown = [case for case in cases if (getattr(case, delta) or 0) > 0]
    return sorted(grown, key=lambda case: -getattr(case, delta))


def _setting(change: ConfigChange) -> tuple[str, str, str]:
    if change.path.startswith(CASES) and isinstance(change.candidate, dict):
        return change.path, "", f"changed in {some_cases(change.candidate)}"
    return change.path, show_setting(change.baseline), show_setting(change.candidate)
