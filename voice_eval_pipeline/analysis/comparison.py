"""A candidate report against a baseline."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from msgspec import UNSET
from pydantic import ValidationError

from voice_eval_pipeline.analysis.aggregates import describe
from voice_eval_pipeline.analysis.config_changes import (
    config_changes,
    config_warnings,
    edited_cases,
    judged_apart,
    some_cases,
)
from voice_eval_pipeline.analysis.frame import combination, frame_of, with_case_numbers
from voice_eval_pipeline.analysis.gates import (
    expectations_failed,
    is_judged,
    is_of_expectations,
    overall_status,
)
from voice_eval_pipeline.analysis.regression import (
    newly_failing,
    regression_gates,
    unproven,
    weigh,
    weigh_family,
)
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import redefined
from voice_eval_pipeline.metrics.metric import Metric
from voice_eval_pipeline.records.comparison import CaseChange, Comparison, ConfigChange, Side
from voice_eval_pipeline.records.report import Report, timestamp
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Result
from voice_eval_pipeline.suite.limits import Regression

VariantAndLine = tuple[str, str]
CasesByMetric = dict[Metric, set[str]]


class NotComparable(VoiceEvalError):
    pass


def compare(baseline: Report, candidate: Report, rescored: Collection[str] = ()) -> Comparison:
    """The limits are the candidate's. Gates describe each side's first variant on the clean line.

    `rescored` are the baseline's cases whose rows have been scored again, as the candidate's were.
    """
    if baseline.mode != candidate.mode:
        raise NotComparable(
            f"the baseline is {baseline.mode} and the candidate {candidate.mode}; modes never mix"
        )
    if not {result.case_id for result in baseline.results} & {result.case_id for result in candidate.results}:
        raise NotComparable("the baseline and the candidate have no case in common")
    limits = _limits(candidate)
    names_before, names_after = _combinations(baseline), _combinations(candidate)
    before, after = with_case_numbers(frame_of(baseline.results), frame_of(candidate.results))
    changes = config_changes(baseline, candidate)
    warnings = list(config_warnings(baseline, candidate, changes))
    if rescored:
        warnings.append(f"the baseline was scored again, as the candidate was, in {some_cases(rescored)}")
    left_out = _leave_out(incomparable(baseline, candidate, changes, rescored), before, after)
    warnings += _left_out_warnings(left_out)
    mains = combination(before, *names_before[0]), combination(after, *names_after[0])
    old = describe(mains[0]) if left_out or rescored else baseline.aggregates.suite
    new = describe(mains[1]) if left_out else candidate.aggregates.suite
    evidence = weigh(*mains, limits)
    shared = [name for name in names_after if name in names_before]
    if len(shared) > 1 or (shared and names_before[0] != names_after[0]):
        pairs = {"/".join(name): (combination(before, *name), combination(after, *name)) for name in shared}
        evidence.by_combination = weigh_family(pairs, limits)
    gates = list(regression_gates(old, new, limits, evidence, left_out, warnings))
    warnings += unproven(gates, evidence)
    edited = {case for metric, cases in left_out.items() if is_of_expectations(metric) for case in cases}
    gates += newly_failing(
        (p for p in paired_rows(baseline, candidate) if p[1].case_id not in edited),
        is_allowed=not expectations_failed(candidate.gates),
    )
    if names_before[0] != names_after[0]:
        warnings.append(f"the gates set the variant {names_after[0][0]} against {names_before[0][0]}")
    for label, side in (("baseline", baseline), ("candidate", candidate)):
        if side.mixed:
            warnings.append(f"the {label} mixes languages from different runs")
        if side.instrument and not side.instrument.trustworthy:
            warnings.append(f"the {label}'s timings were taken on an overloaded machine")
    return Comparison(
        created_at=timestamp(),
        mode=candidate.mode,
        gate_status=overall_status(gates),
        warnings=warnings,
        gates=gates,
        baseline=Side(baseline.suite, baseline.created_at, old),
        candidate=Side(candidate.suite, candidate.created_at, new),
        evidence=evidence,
        config_diff=changes,
        cases=list(_case_changes(baseline, candidate, left_out)),
    )


def incomparable(
    baseline: Report, candidate: Report, changes: list[ConfigChange], rescored: Collection[str] = ()
) -> CasesByMetric:
    """The cases that the two sides scored against different references, or by different definitions."""
    languages = {result.case_id: result.language for side in (baseline, candidate) for result in side.results}
    definitions = (side.provenance.definitions if side.provenance else {} for side in (baseline, candidate))
    everywhere = redefined(*definitions)

    def outdated(report: Report, metric: Metric) -> set[str]:
        captures = report.provenance.captures if report.provenance else {}
        stale = {language for language, capture in captures.items() if metric.name in capture.outdated}
        return {case for case, language in languages.items() if language in stale} if stale else set()

    found, judged = {}, judged_apart(changes, candidate.config)
    for metric in METRICS:
        cases = edited_cases(changes, metric.against, languages) | outdated(baseline, metric)
        if metric.name in everywhere:
            cases |= {result.case_id for result in baseline.results}
        # Scoring again asks no judge.
        cases = cases if is_judged(metric) else cases.difference(rescored)
        cases |= judged.get(
            "judge" if is_judged(metric) else "expectations" if is_of_expectations(metric) else None, set()
        )
        if is_of_expectations(metric):
            # An expectation that was not checked counts against a gate, but is no evidence of a change.
            rows = (row for side in (baseline, candidate) for row in side.results)
            cases |= {row.case_id for row in rows if row.expectations and row.expectations.unchecked}
        if cases := cases | outdated(candidate, metric):
            found[metric] = cases
    return found


def _leave_out(cases_by_metric: CasesByMetric, *frames: pd.DataFrame) -> CasesByMetric:
    """Blanks those values. Returns the ones that both sides had."""
    left_out, blanks = {}, []
    for metric, cases in cases_by_metric.items():
        columns = list({figure.column for figure in metric.figures()})
        chosen = [(frame, frame["case_id"].isin(cases)) for frame in frames]
        had = [set(frame.loc[rows & frame[columns].notna().any(axis=1), "case_id"]) for frame, rows in chosen]
        if both := set.intersection(*had):
            left_out[metric] = both
            blanks += [(frame, rows, columns) for frame, rows in chosen]
    for frame, rows, columns in blanks:
        frame.loc[rows, columns] = np.nan
    return left_out


def _left_out_warnings(left_out: CasesByMetric) -> Iterator[str]:
    titles: dict[frozenset[str], list[str]] = {}
    for metric, cases in left_out.items():
        titles.setdefault(frozenset(cases), []).append(metric.title)
    for group, names in titles.items():
        yield (
            f"left out of {', '.join(names)}: {some_cases(group)} that the two sides did not score alike; "
            "if the suite or its scoring has changed, promote a new baseline"
        )


def _limits(candidate: Report) -> Regression:
    stated = candidate.config.get("regression") or {}
    try:
        return Regression.model_validate(
            {key: stated[key] for key in Regression.model_fields if key in stated}
        )
    except (ValidationError, TypeError):
        raise NotComparable("the candidate's config.regression does not hold valid limits") from None


def _combinations(report: Report) -> list[VariantAndLine]:
    return [(each.variant, each.condition) for each in report.aggregates.combinations]


def paired_rows(baseline: Report, candidate: Report) -> list[tuple[Result, Result]]:
    before = _by_turn(baseline, candidate)
    return [(before[key], row) for key, row in _by_turn(candidate, baseline).items() if key in before]


def _by_turn(report: Report, other: Report) -> dict[tuple[str, int, str, str, int], Result]:
    """A run without variants is paired with the other side's first."""
    renamed = None if report.aggregates.by_variant else _combinations(other)[0][0]
    return {
        (
            each.case_id,
            each.repetition,
            renamed or each.variant or ONLY_VARIANT,
            each.condition or CLEAN,
            each.turn or 0,
        ): each
        for each in report.results
    }


def _case_changes(baseline: Report, candidate: Report, left_out: CasesByMetric) -> Iterator[CaseChange]:
    skipped = {metric.name: cases for metric, cases in left_out.items()}

    def delta(old: Result | None, new: Result | None, metric: str) -> float | None:
        if old is None or new is None or new.case_id in skipped.get(metric, ()):
            return None
        first, second = old.value(metric), new.value(metric)
        return None if first is None or second is None else round(second - first, 6)

    before, after = _by_turn(baseline, candidate), _by_turn(candidate, baseline)
    is_matrix = baseline.aggregates.by_combination or candidate.aggregates.by_combination
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key), after.get(key)
        yield CaseChange(
            case_id=key[0],
            repetition=key[1],
            turn=key[4] or UNSET,
            variant=key[2] if is_matrix else UNSET,
            condition=key[3] if is_matrix else UNSET,
            baseline_status=old.status if old else "missing",
            candidate_status=new.status if new else "missing",
            normalized_wer_delta=delta(old, new, "normalized_wer"),
            eos_to_first_audio_delta_ms=delta(old, new, "eos_to_first_audio"),
        )
