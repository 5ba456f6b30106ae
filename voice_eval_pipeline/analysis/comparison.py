"""A candidate report against a baseline."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from pydantic import ValidationError

from voice_eval_pipeline.analysis.aggregates import describe, has_unmarked_spoilt_timings
from voice_eval_pipeline.analysis.config_changes import (
    cases_of_another_caller,
    config_changes,
    config_warnings,
    edited_cases,
    judged_apart,
    some_cases,
)
from voice_eval_pipeline.analysis.frame import combination, frame_of, with_case_numbers
from voice_eval_pipeline.analysis.gates import failing_expectations, overall_status
from voice_eval_pipeline.analysis.pairing import CasesByMetric, candidate_names, case_changes, paired_checks
from voice_eval_pipeline.analysis.regression import (
    RegressionGates,
    newly_failing,
    weigh_combinations,
    weigh_tags,
)
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import FIGURES, WAITS, redefined
from voice_eval_pipeline.metrics.metric import Metric
from voice_eval_pipeline.records.comparison import Changes, Comparison, ConfigChange, Evidence, Side
from voice_eval_pipeline.records.report import Gate, Report, Scope, timestamp
from voice_eval_pipeline.suite.limits import WAIT_LIMIT, Regression


class NotComparable(VoiceEvalError):
    pass


def compare(baseline: Report, candidate: Report, rescored: Collection[str] = ()) -> Comparison:
    """Holds each variant on each line against its own rows in the baseline, under the candidate's limits.

    `rescored` are the baseline's cases whose rows have been scored again, as the candidate's were.
    """
    _require_comparable(baseline, candidate)
    limits, names = _limits(baseline, candidate), candidate_names(baseline, candidate)
    before, after = with_case_numbers(frame_of(baseline.results), frame_of(candidate.results))
    if names:
        before["variant"] = before["variant"].replace(names)
    changes = config_changes(baseline, candidate)
    other_caller = cases_of_another_caller(baseline, candidate, changes)
    left_out = _leave_out(_incomparable(baseline, candidate, changes, rescored, other_caller), before, after)
    warnings = [*config_warnings(baseline, candidate, changes), *_warnings(baseline, candidate, rescored)]
    warnings += _left_out_warnings(left_out, other_caller)

    old = {Scope(names.get(c.variant, c.variant), c.condition): c for c in baseline.aggregates.combinations}
    new = {Scope(each.variant, each.condition): each for each in candidate.aggregates.combinations}
    first, shared = next(iter(new)), [scope for scope in new if scope in old]
    warnings += (
        f"the baseline gated {scope.variant} on the {scope.condition} line, and the candidate does not"
        for scope in old
        if old[scope].gated and not (scope in new and new[scope].gated)
    )
    found: dict[Scope, Changes] = {}
    # What is only being explored is tested apart, so that it never blunts a gate.
    for gated in (True, False):
        scopes = [scope for scope in shared if new[scope].gated is gated]
        found |= weigh_combinations(before, after, scopes, limits, in_full=first)

    summaries = {
        scope: (
            describe(combination(before, scope)) if left_out or rescored else old[scope].suite,
            describe(combination(after, scope)) if left_out else new[scope].suite,
        )
        for scope in shared
    }
    checks = paired_checks(baseline, candidate, left_out)
    excused = _excused(baseline, candidate, left_out, other_caller)
    failing = failing_expectations(candidate.gates)
    maker = RegressionGates(limits, found, left_out, excused, is_live=candidate.mode == "live")
    gates: list[Gate] = []
    for scope in (scope for scope in new if new[scope].gated):
        if scope not in old:
            gates.append(maker.without_baseline(scope))
            continue
        gates += maker.gates(scope, *summaries[scope])
        for each, cohort in old[scope].cohorts().items():
            gates += maker.unstated_gates(each._replace(variant=scope.variant), cohort)
        gates += newly_failing(checks[scope], scope, is_allowed=scope not in failing)
    for gate in gates:
        gate.name += gate.scope.suffix(with_combination=gate.scope.combination != first)

    by_language = {s.language: each for s, each in found.items() if s.language and s.combination == first}
    tags = weigh_tags(combination(before, first), combination(after, first), limits)
    evidence = Evidence(found.get(first, {}), by_language, tags)
    if shared != [first]:
        evidence.by_combination = {f"{scope.variant}/{scope.condition}": found[scope] for scope in shared}
    main = summaries.get(first) or (baseline.aggregates.suite, candidate.aggregates.suite)
    return Comparison(
        created_at=timestamp(),
        mode=candidate.mode,
        gate_status=overall_status(gates),
        warnings=[*warnings, *dict.fromkeys(maker.warnings)],
        gates=gates,
        baseline=Side(baseline.suite, baseline.created_at, main[0]),
        candidate=Side(candidate.suite, candidate.created_at, main[1]),
        evidence=evidence,
        config_diff=changes,
        cases=list(case_changes(baseline, candidate, left_out)),
    )


def _require_comparable(baseline: Report, candidate: Report) -> None:
    if baseline.mode != candidate.mode:
        raise NotComparable(
            f"the baseline is {baseline.mode} and the candidate {candidate.mode}; modes never mix"
        )
    if not {result.case_id for result in baseline.results} & {result.case_id for result in candidate.results}:
        raise NotComparable("the baseline and the candidate have no case in common")
    if has_unmarked_spoilt_timings(baseline):
        raise NotComparable("the baseline's timings were spoilt by an overloaded machine")


def _limits(baseline: Report, candidate: Report) -> Regression:
    try:
        limits = Regression.from_config(candidate.config.get("regression") or {})
    except (ValidationError, TypeError):
        raise NotComparable("the candidate's config.regression does not hold valid limits") from None
    heard, from_eos = (wait.of(baseline.aggregates.suite) for wait in WAITS[:2])
    if from_eos is None and heard is not None and WAIT_LIMIT[0] not in limits.limits:
        # Version 1's limit on latency has nothing to hold, so the wait that the caller hears gets one.
        return limits.model_copy(update=dict([WAIT_LIMIT]))
    return limits


def _warnings(baseline: Report, candidate: Report, rescored: Collection[str]) -> Iterator[str]:
    if rescored:
        yield f"the baseline was scored again, as the candidate was, in {some_cases(rescored)}"
    for was, now in candidate_names(baseline, candidate).items():
        yield f"the gates set the variant {now} against {was}"
    for label, side in (("baseline", baseline), ("candidate", candidate)):
        if side.mixed:
            yield f"the {label} mixes languages from different runs"
        if side.instrument and not side.instrument.trustworthy:
            yield f"the {label}'s timings were taken on an overloaded machine"


def _definitions(report: Report) -> dict[str, str]:
    return report.provenance.definitions if report.provenance else {}


def _release_changes(baseline: Report, candidate: Report) -> set[str]:
    """The metrics whose version or normaliser differs. The rest of a definition is the suite's `scoring`."""
    marks = (
        {name: "/".join(mark.split("/")[:2]).removesuffix("/1") for name, mark in _definitions(side).items()}
        for side in (baseline, candidate)
    )
    return set(redefined(*marks))


def _heard_apart(baseline: Report, candidate: Report) -> set[str]:
    """The cases whose speech was found by different detectors. Scoring again does not find it anew."""
    before, after = (
        {row.case_id: row.speech_ms.hearing for row in side.results if row.speech_ms}
        for side in (baseline, candidate)
    )
    return {case for case, detector in after.items() if before.get(case, detector) != detector}


def _excused(
    baseline: Report, candidate: Report, left_out: CasesByMetric, other_caller: set[str]
) -> dict[Metric, str]:
    """The metrics whose gates are skipped when they have nothing to compare, each with the reason."""
    changed = _release_changes(baseline, candidate)
    if candidate.provenance:
        changed.update(*(capture.outdated for capture in candidate.provenance.captures.values()))
    if _heard_apart(baseline, candidate):
        changed.update(metric.name for metric in METRICS if metric.by_ear)
    excused = {metric: "its definition has changed" for metric in left_out if metric.name in changed}
    excused |= {m: "the simulated caller has changed" for m in left_out if left_out[m] <= other_caller}
    cohort = baseline.aggregates.suite
    known = {*cohort.quality, *cohort.latency_ms, *cohort.corpus, *cohort.flag_rates}
    known.update(cohort.__struct_fields__)
    return excused | {m: "the baseline is older than that figure" for m in METRICS if m.name not in known}


def _incomparable(
    baseline: Report,
    candidate: Report,
    changes: list[ConfigChange],
    rescored: Collection[str],
    other_caller: set[str],
) -> CasesByMetric:
    """The cases that the two sides measured with different references, definitions or simulated callers."""
    languages = {result.case_id: result.language for side in (baseline, candidate) for result in side.results}
    everywhere = redefined(_definitions(baseline), _definitions(candidate))
    heard_apart = _heard_apart(baseline, candidate)

    def outdated(report: Report, metric: Metric) -> set[str]:
        captures = report.provenance.captures if report.provenance else {}
        stale = {language for language, capture in captures.items() if metric.name in capture.outdated}
        return {case for case, language in languages.items() if language in stale} if stale else set()

    found, judged = {}, judged_apart(changes, candidate.config)
    for metric in METRICS:
        cases = edited_cases(changes, metric.against, languages) | outdated(baseline, metric)
        if metric.name in everywhere:
            cases |= {result.case_id for result in baseline.results}
        if metric.needs == "judge":
            # Scoring again asks no judge.
            cases |= judged.get("judge", set())
        else:
            cases = cases.difference(rescored)
        if metric.by_ear:
            cases |= heard_apart
        if metric is not FIGURES["success_rate"].metric:
            cases |= other_caller
        if metric.needs == "expectations":
            # An expectation that was not checked counts against a gate, but is no evidence of a change.
            rows = (row for side in (baseline, candidate) for row in side.results)
            cases |= {row.case_id for row in rows if row.has_unchecked}
            cases |= judged.get("expectations", set())
        if cases := cases | outdated(candidate, metric):
            found[metric] = cases
    return found


def _leave_out(cases_by_metric: CasesByMetric, *frames: pd.DataFrame) -> CasesByMetric:
    """Blanks each metric in its cases, in both frames. Returns the cases in which both had a value."""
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


def _left_out_warnings(left_out: CasesByMetric, other_caller: set[str]) -> Iterator[str]:
    if other_caller:
        yield (
            "the simulated caller's model or voice differs from the baseline's, so the comparison leaves out "
            f"{some_cases(other_caller)}; promote a new baseline"
        )
    titles: dict[frozenset[str], list[str]] = {}
    for metric, cases in left_out.items():
        if rest := frozenset(cases - other_caller):
            titles.setdefault(rest, []).append(metric.title)
    for group, names in titles.items():
        yield (
            f"left out of {', '.join(names)}: {some_cases(group)} that the two sides did not score alike; "
            "if the suite or its scoring has changed, promote a new baseline"
        )
