"""A candidate report against a baseline."""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd
from msgspec import UNSET
from pydantic import ValidationError

from voice_eval_pipeline.analysis.aggregates import describe, has_unmarked_spoilt_timings
from voice_eval_pipeline.analysis.config_changes import (
    config_changes,
    config_warnings,
    edited_cases,
    judged_apart,
    some_cases,
)
from voice_eval_pipeline.analysis.frame import combination, frame_of, with_case_numbers
from voice_eval_pipeline.analysis.gates import (
    failing_expectations,
    is_judged,
    is_of_expectations,
    overall_status,
)
from voice_eval_pipeline.analysis.regression import (
    RegressionGates,
    newly_failing,
    weigh_combinations,
    weigh_tags,
)
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import WAITS, redefined
from voice_eval_pipeline.metrics.metric import Metric
from voice_eval_pipeline.records.comparison import (
    CaseChange,
    Changes,
    Comparison,
    ConfigChange,
    Evidence,
    Side,
)
from voice_eval_pipeline.records.report import Gate, Report, Scope, timestamp
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Result
from voice_eval_pipeline.suite.limits import WAIT_LIMIT, Regression

CasesByMetric = dict[Metric, set[str]]
# A case, a repetition, a variant, a line and a turn.
RowKey = tuple[str, int, str, str, int]


class NotComparable(VoiceEvalError):
    pass


def compare(baseline: Report, candidate: Report, rescored: Collection[str] = ()) -> Comparison:
    """Holds each variant on each line against its own rows in the baseline, under the candidate's limits.

    `rescored` are the baseline's cases whose rows have been scored again, as the candidate's were.
    """
    _require_comparable(baseline, candidate)
    limits, names = _limits(baseline, candidate), _candidate_names(baseline, candidate)
    before, after = with_case_numbers(frame_of(baseline.results), frame_of(candidate.results))
    if names:
        before["variant"] = before["variant"].replace(names)
    changes = config_changes(baseline, candidate)
    left_out = _leave_out(_incomparable(baseline, candidate, changes, rescored), before, after)
    warnings = [*config_warnings(baseline, candidate, changes), *_warnings(baseline, candidate, rescored)]
    warnings += _left_out_warnings(left_out)

    old = {Scope(names.get(c.variant, c.variant), c.condition): c for c in baseline.aggregates.combinations}
    new = {Scope(each.variant, each.condition): each for each in candidate.aggregates.combinations}
    first, shared = next(iter(new)), [scope for scope in new if scope in old]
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
    edited = {case for metric, cases in left_out.items() if is_of_expectations(metric) for case in cases}
    pairs: defaultdict[Scope, list[tuple[Result, Result]]] = defaultdict(list)
    for pair in paired_rows(baseline, candidate):
        if pair[1].expectations and pair[1].case_id not in edited:
            pairs[Scope.of(pair[1])].append(pair)
    excused, failing = _excused(baseline, candidate, left_out), failing_expectations(candidate.gates)
    maker = RegressionGates(limits, found, left_out, excused, is_live=candidate.mode == "live")
    gates: list[Gate] = []
    for scope in (scope for scope in new if new[scope].gated):
        if scope not in old:
            gates.append(maker.without_baseline(scope))
            continue
        gates += maker.gates(scope, *summaries[scope])
        for each, cohort in old[scope].cohorts().items():
            gates += maker.unstated_gates(each._replace(variant=scope.variant), cohort)
        gates += newly_failing(pairs[scope], scope, is_allowed=scope not in failing)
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
        cases=list(_case_changes(baseline, candidate, left_out)),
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


def _candidate_names(baseline: Report, candidate: Report) -> dict[str, str]:
    """The candidate's name for each of the baseline's variants that has been renamed.

    Names that only the baseline has are paired, in order, with names that only the candidate has.
    """
    before, after = (
        list(dict.fromkeys(each.variant for each in side.aggregates.combinations))
        for side in (baseline, candidate)
    )
    gone, added = [name for name in before if name not in after], [n for n in after if n not in before]
    return dict(zip(gone, added, strict=False))


def _warnings(baseline: Report, candidate: Report, rescored: Collection[str]) -> Iterator[str]:
    if rescored:
        yield f"the baseline was scored again, as the candidate was, in {some_cases(rescored)}"
    for was, now in _candidate_names(baseline, candidate).items():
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
        {row.case_id: getattr(row.speech_ms, "hearing", 1) for row in side.results if row.speech_ms}
        for side in (baseline, candidate)
    )
    return {case for case, detector in after.items() if before.get(case, detector) != detector}


def _excused(baseline: Report, candidate: Report, left_out: CasesByMetric) -> dict[Metric, str]:
    """Why a gate with nothing to compare is skipped, for the metrics where this tool's release is why."""
    changed = _release_changes(baseline, candidate)
    if candidate.provenance:
        changed.update(*(capture.outdated for capture in candidate.provenance.captures.values()))
    if _heard_apart(baseline, candidate):
        changed.update(metric.name for metric in METRICS if getattr(metric, "by_ear", False))
    excused = {metric: "its definition has changed" for metric in left_out if metric.name in changed}
    cohort = baseline.aggregates.suite
    known = {
        *cohort.quality,
        *cohort.latency_ms,
        *cohort.corpus,
        *cohort.flag_rates,
        *cohort.__struct_fields__,
    }
    return excused | {m: "the baseline is older than that figure" for m in METRICS if m.name not in known}


def _incomparable(
    baseline: Report, candidate: Report, changes: list[ConfigChange], rescored: Collection[str]
) -> CasesByMetric:
    """The cases that the two sides scored against different references, or by different definitions."""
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
        if is_judged(metric):
            # Scoring again asks no judge.
            cases |= judged.get("judge", set())
        else:
            cases = cases.difference(rescored)
        if getattr(metric, "by_ear", False):
            cases |= heard_apart
        if is_of_expectations(metric):
            # An expectation that was not checked counts against a gate, but is no evidence of a change.
            rows = (row for side in (baseline, candidate) for row in side.results)
            cases |= {row.case_id for row in rows if row.expectations and row.expectations.unchecked}
            cases |= judged.get("expectations", set())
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


def paired_rows(baseline: Report, candidate: Report) -> list[tuple[Result, Result]]:
    """Each of the candidate's rows that the baseline has too, after the baseline's."""
    before, after = _by_turn(baseline, candidate)
    return [(before[key], row) for key, row in after.items() if key in before]


def _by_turn(baseline: Report, candidate: Report) -> list[dict[RowKey, Result]]:
    """Each side's rows, keyed with the candidate's names for the variants."""
    names = _candidate_names(baseline, candidate)

    def key(row: Result) -> RowKey:
        variant, condition = row.variant or ONLY_VARIANT, row.condition or CLEAN
        return row.case_id, row.repetition, names.get(variant, variant), condition, row.turn or 0

    return [{key(row): row for row in side.results} for side in (baseline, candidate)]


def _case_changes(baseline: Report, candidate: Report, left_out: CasesByMetric) -> Iterator[CaseChange]:
    skipped = {metric.name: cases for metric, cases in left_out.items()}

    def delta(old: Result | None, new: Result | None, metric: str) -> float | None:
        if old is None or new is None or new.case_id in skipped.get(metric, ()):
            return None
        first, second = old.value(metric), new.value(metric)
        return None if first is None or second is None else round(second - first, 6)

    before, after = _by_turn(baseline, candidate)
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
