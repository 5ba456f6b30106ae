"""A candidate report against a baseline."""

from collections.abc import Iterator

from msgspec import UNSET
from pydantic import ValidationError

from voice_eval_pipeline.analysis.config_changes import config_changes, config_warnings
from voice_eval_pipeline.analysis.evidence import weigh, weigh_family
from voice_eval_pipeline.analysis.frame import combination, frame_of, with_case_numbers
from voice_eval_pipeline.analysis.regression import regression_gates
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.comparison import CaseChange, Comparison, Side
from voice_eval_pipeline.records.report import Report, timestamp
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Result
from voice_eval_pipeline.suite.limits import Regression

Name = tuple[str, str]


class NotComparable(VoiceEvalError):
    pass


def compare(baseline: Report, candidate: Report) -> Comparison:
    """The limits are the candidate's. Gates describe each side's first variant on the clean line."""
    if baseline.mode != candidate.mode:
        raise NotComparable(
            f"the baseline is {baseline.mode} and the candidate {candidate.mode}; modes never mix"
        )
    if not {result.case_id for result in baseline.results} & {result.case_id for result in candidate.results}:
        raise NotComparable("the baseline and the candidate have no case in common")
    limits = _limits(candidate)
    names_before, names_after = _combinations(baseline), _combinations(candidate)
    before, after = with_case_numbers(frame_of(baseline.results), frame_of(candidate.results))
    evidence = weigh(combination(before, *names_before[0]), combination(after, *names_after[0]), limits)
    shared = [name for name in names_after if name in names_before]
    if len(shared) > 1 or (shared and names_before[0] != names_after[0]):
        pairs = {"/".join(name): (combination(before, *name), combination(after, *name)) for name in shared}
        evidence.by_combination = weigh_family(pairs, limits)
    changes = config_changes(baseline, candidate)
    warnings = list(config_warnings(baseline, candidate, changes))
    sides = baseline.aggregates.suite, candidate.aggregates.suite
    gates = list(regression_gates(*sides, limits, evidence, warnings))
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
        gate_status="failed" if any(gate.status == "failed" for gate in gates) else "passed",
        warnings=warnings,
        gates=gates,
        baseline=Side(baseline.suite, baseline.created_at, baseline.aggregates.suite),
        candidate=Side(candidate.suite, candidate.created_at, candidate.aggregates.suite),
        evidence=evidence,
        config_diff=changes,
        cases=list(_case_changes(baseline, candidate)),
    )


def _limits(candidate: Report) -> Regression:
    stated = candidate.config.get("regression") or {}
    try:
        return Regression.model_validate(
            {key: stated[key] for key in Regression.model_fields if key in stated}
        )
    except (ValidationError, TypeError):
        raise NotComparable("the candidate's config.regression does not hold valid limits") from None


def _combinations(report: Report) -> list[Name]:
    listed = report.aggregates.by_combination or ()
    return [(each.variant, each.condition) for each in listed] or [(ONLY_VARIANT, CLEAN)]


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


def _case_changes(baseline: Report, candidate: Report) -> Iterator[CaseChange]:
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
            normalized_wer_delta=_delta(old, new, "normalized_wer"),
            eos_to_first_audio_delta_ms=_delta(old, new, "eos_to_first_audio"),
        )


def _delta(old: Result | None, new: Result | None, metric: str) -> float | None:
    before, after = (result.value(metric) if result else None for result in (old, new))
    return None if before is None or after is None else round(float(after - before), 6)
