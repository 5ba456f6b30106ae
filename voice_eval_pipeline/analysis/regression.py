"""Whether a change from the baseline is more than noise, and the gates on that change."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import pandas as pd
from msgspec.structs import replace

from voice_eval_pipeline.analysis.frame import QUANTILES, by_language, by_tag, observe
from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.analysis.statistics import Paired, paired
from voice_eval_pipeline.metrics.figures import FIGURES, WAITS, format_value, headlines_where
from voice_eval_pipeline.metrics.metric import Figure, Metric
from voice_eval_pipeline.records.comparison import Evidence
from voice_eval_pipeline.records.report import Cohort, Difference, Finding, Gate
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.suite.limits import DEFAULT_REGRESSION_LIMITS, FIGURE_BY_REGRESSION_KEY, Regression

Pairs = dict[str, tuple[pd.DataFrame, pd.DataFrame]]
# Version 1 spelt these its own way.
_NAMES = {"max_success_rate_drop": "success-rate drop"}


def weigh(
    baseline: pd.DataFrame, candidate: pd.DataFrame, limits: Regression, figures: Iterable[Figure] = ()
) -> Evidence:
    """The suite and its languages are tested together, and the tags apart. By default, on every metric."""
    languages = _pairs(by_language(baseline), by_language(candidate))
    family = weigh_family({"": (baseline, candidate)} | languages, limits, figures)
    tags = weigh_family(_pairs(by_tag(baseline), by_tag(candidate)), limits, figures)
    return Evidence(family.pop(""), family, tags)


def weigh_family(
    pairs: Pairs, limits: Regression, figures: Iterable[Figure] = ()
) -> dict[str, dict[str, Difference]]:
    """Figures with a limit, headlines and raised flags get a verdict.

    Those with a limit share one allowance for false alarms and the rest another, so that watching more
    figures never blunts a gate. Each allows 2.5% on the side of "worse".
    """
    limited = {
        figure: limit
        for key, limit in limits.limits.items()
        if (figure := FIGURE_BY_REGRESSION_KEY[key]).statistic != "sum"
    }
    compared = list(figures) or [
        f for f in FIGURES.values() if f in limited or ((f.is_main or f.weights) and f.statistic != "sum")
    ]
    changes = {
        name: {figure: paired(observe(baseline, figure), observe(candidate, figure)) for figure in compared}
        for name, (baseline, candidate) in pairs.items()
    }
    measured = {f for found in changes.values() for f, change in found.items() if change.delta is not None}
    raised = {
        figure
        for figure in measured
        if figure.source == "flag_rates" and any(found[figure].delta for found in changes.values())
    }
    watched = {*headlines_where(measured.__contains__), *raised} - limited.keys()
    tests = {figure: len(group) * len(pairs) for group in (limited, watched) for figure in group}
    family: dict[str, dict[str, Difference]] = {name: {} for name in pairs}
    for name, found in changes.items():
        for figure, change in found.items():
            if figure in limited or change.delta is not None:
                entry = family[name][figure.name] = Difference(
                    change.delta, change.interval, change.case_count
                )
                if figure in tests:
                    entry.verdict = _finding(change, figure, limited.get(figure), tests[figure])
    return family


def _finding(change: Paired, figure: Figure, limit: float | None, tests: int) -> Finding:
    if change.delta is None or not change.is_significant(tests):
        return "inconclusive"
    # A whole night can be a little slow, which no resampling of its cases would reveal.
    least = figure.metric.least_change * (change.first if figure.unit == "INR" else 1)
    harm = figure.harm(change.delta)
    if limit is None and figure.statistic in QUANTILES and change.interval:
        # A percentile rests on few turns and is the chief source of false alarms. Where nobody has asked
        # for a limit on it, even the near end of its interval must matter.
        harm = figure.harm(min(change.interval, key=abs))
    if harm > (least if limit is None else min(least, limit)):
        return "worse"
    return "better" if harm < -least else "inconclusive"


def _pairs(
    baseline: Iterator[tuple[str, pd.DataFrame]], candidate: Iterator[tuple[str, pd.DataFrame]]
) -> Pairs:
    before = dict(baseline)
    return {name: (before[name], rows) for name, rows in candidate if name in before}


def regression_gates(
    baseline: Cohort,
    candidate: Cohort,
    limits: Regression,
    evidence: Evidence,
    left_out: Collection[Metric],
    warnings: list[str],
) -> Iterator[Gate]:
    """Adds to `warnings` each limit that the suite states and that has to be skipped."""
    for key, limit in limits.limits.items():
        figure = FIGURE_BY_REGRESSION_KEY[key]
        in_percent = key.endswith("_percent")
        delta = _harm(figure, baseline, candidate, in_percent=in_percent)
        is_default = limit == DEFAULT_REGRESSION_LIMITS.get(key)
        if limit is not None and _has_no_meaning(figure, baseline, candidate, is_default=is_default):
            if not is_default:
                warnings.append(f"regression.{key} was skipped, since this suite has no spoken reply")
            limit = None
        elif limit is not None and delta is None and figure.metric in left_out:
            warnings.append(f"regression.{key} was skipped, since no case can be compared on it")
            limit = None
        gate = Gate(
            name=_NAMES.get(key) or _name(figure),
            status=gate_status(delta, limit),
            delta=delta,
            limit=limit,
            unit="%" if in_percent else figure.unit,
            figure=figure.name,
        )
        found = evidence.suite.get(figure.name)
        if limits.gate_on == "delta" or found is None or limit is None:
            if gate.status == "failed" and delta is not None and found and found.interval:
                cohorts = (evidence.suite, *evidence.by_language.values())
                gate.may_be_noise = all(each[figure.name].verdict != "worse" for each in cohorts)
            yield gate
            continue
        # With too few cases there is no evidence either way, so the plain delta stands.
        yield _on_evidence(gate, figure, found, None) if found.interval else gate
        for language, differences in evidence.by_language.items():
            if differences[figure.name].interval:
                yield _on_evidence(gate, figure, differences[figure.name], language)


def newly_failing(pairs: Iterable[tuple[Result, Result]], *, is_allowed: bool) -> list[Gate]:
    """A gate on the share of turns that fail an expectation which the baseline met in every repetition.

    One such reply is enough, however few cases there are, unless the suite's own gates allow for it.
    """
    before: defaultdict[object, set[str]] = defaultdict(set)
    after = []
    for old, new in pairs:
        if old.expectations and new.expectations:
            turn = new.case_id, new.turn or None, new.variant, new.condition
            before[turn].update(old.expectations.failed)
            after.append((turn, new.expectations.failed))
    if not after:
        return []
    share = round(sum(not before[turn].issuperset(failed) for turn, failed in after) / len(after), 6)
    limit = None if share and is_allowed else 0.0
    status = gate_status(share, limit)
    return [Gate(name="newly failed expectations", status=status, delta=share, limit=limit, unit="ratio")]


def unproven(gates: Iterable[Gate], evidence: Evidence) -> Iterator[str]:
    """A warning for each gate on evidence that passed, though its whole 95% interval is past its limit."""
    for gate in gates:
        changes = evidence.by_language[gate.language] if gate.language else evidence.suite
        found = changes.get(gate.figure or "")
        if gate.status != "passed" or gate.threshold is None or not (found and found.interval):
            continue
        if (gate.actual or 0) > gate.threshold and min(
            map(FIGURES[gate.figure or ""].harm, found.interval)
        ) > gate.threshold:
            yield (
                f"{gate.name} is {format_value(gate.actual, gate.unit or '', signed=True)}, past its limit, "
                f"but {found.case_count} cases are too few to be sure of it among so many tests"
            )


def _name(figure: Figure) -> str:
    label = figure.label.removesuffix(f" ({figure.unit})")
    if figure.source == "quality":
        label = label.removesuffix(" mean")
    return f"{label} {'drop' if figure.higher_is_better else 'increase'}"


def _has_no_meaning(figure: Figure, baseline: Cohort, candidate: Cohort, *, is_default: bool) -> bool:
    """Any other limit without a value fails."""
    if figure.of(candidate) is not None or not candidate.success_count:
        return False
    if is_default and figure.of(baseline) is None:
        return True
    if FIGURES["no_response_rate"].of(candidate):
        # The agent should have spoken, and did not.
        return False
    replies = [wait for wait in WAITS if wait.metric.headline]
    return figure in replies and all(wait.of(candidate) is None for wait in replies)


def _on_evidence(gate: Gate, figure: Figure, found: Difference, language: str | None) -> Gate:
    harm = figure.harm(found.delta or 0.0)
    return replace(
        gate,
        name=f"{gate.name} [{language}]" if language else gate.name,
        status=gate_status(harm, gate.threshold) if found.verdict == "worse" else "passed",
        delta=harm,
        actual=harm,
        language=language,
    )


def _harm(figure: Figure, baseline: Cohort, candidate: Cohort, *, in_percent: bool) -> float | None:
    before, after = figure.of(baseline), figure.of(candidate)
    if before is None or after is None:
        return None
    harm = figure.harm(after - before)
    if in_percent and harm:
        # A rise from nothing has no percentage, and fails as a gate without a value does.
        return round(harm / before * 100, 6) if before else None
    return round(harm, 6)
