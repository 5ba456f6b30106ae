"""Whether a change from the baseline is more than noise, and the gates on that change."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from voice_eval_pipeline.analysis.frame import QUANTILES, Columns, by_language, by_tag, combination, observe
from voice_eval_pipeline.analysis.gates import gate_status
from voice_eval_pipeline.analysis.statistics import Paired, paired
from voice_eval_pipeline.metrics.figures import (
    FIGURES,
    POSSIBLE_HEADLINES,
    WAITS,
    format_value,
    headlines_where,
)
from voice_eval_pipeline.metrics.metric import Figure, Metric
from voice_eval_pipeline.records.comparison import Changes, Evidence
from voice_eval_pipeline.records.report import Cohort, Difference, Finding, Gate, Scope
from voice_eval_pipeline.records.result import Expectations
from voice_eval_pipeline.suite.limits import (
    COST_LIMIT,
    DEFAULT_REGRESSION_LIMITS,
    FIGURE_BY_REGRESSION_KEY,
    Regression,
)

# A cohort, with its rows in the baseline and in the candidate.
Pair = tuple[Scope, pd.DataFrame, pd.DataFrame]
_WAIT, _EOS_WAIT, _COST_PER_TURN = *WAITS[:2], FIGURES["cost_per_turn_inr"]
_MAIN_FIGURES = [f for f in FIGURES.values() if (f.is_main or f.weights) and f.statistic != "sum"]
_WATCHED_FIGURES = [f for f in _MAIN_FIGURES if f in POSSIBLE_HEADLINES or f.source == "flag_rates"]
_NO_REPLY_FLAGS = FIGURES["no_response_rate"], FIGURES["cut_in_rate"]
# Faults that a pipeline is not held to by default, unless its baseline was free of them.
_REPLY_FAULTS = FIGURES["reply_wrong_script_rate"], FIGURES["reply_truncated_rate"]


def weigh(
    baseline: pd.DataFrame, candidate: pd.DataFrame, limits: Regression, figures: Iterable[Figure] = ()
) -> Evidence:
    """The evidence on two sets of rows, whole and by language. By default, on every metric."""
    compared = list(figures) or _with_limited(_MAIN_FIGURES, limits)
    found = _weigh(_with_languages(Scope(), baseline, candidate), limits, lambda _: compared)
    return Evidence(found.pop(Scope()), {scope.language or "": each for scope, each in found.items()}, {})


def weigh_combinations(
    baseline: pd.DataFrame,
    candidate: pd.DataFrame,
    scopes: Iterable[Scope],
    limits: Regression,
    in_full: Scope | None = None,
    figures: Sequence[Figure] = (),
) -> dict[Scope, Changes]:
    """The evidence on these variants and lines, whole and by language, as one family of tests.

    The one that is wanted `in_full` also gets the changes of the figures that are given no verdict.
    """
    pairs = (
        pair
        for scope in scopes
        for pair in _with_languages(scope, combination(baseline, scope), combination(candidate, scope))
    )
    every, watched = _with_limited(_MAIN_FIGURES, limits), figures or _with_limited(_WATCHED_FIGURES, limits)
    return _weigh(pairs, limits, lambda scope: every if scope.combination == in_full else watched)


def weigh_tags(baseline: pd.DataFrame, candidate: pd.DataFrame, limits: Regression) -> dict[str, Changes]:
    before, compared = dict(by_tag(baseline)), _with_limited(_MAIN_FIGURES, limits)
    pairs = ((Scope(tag=tag), before[tag], rows) for tag, rows in by_tag(candidate) if tag in before)
    return {scope.tag or "": each for scope, each in _weigh(pairs, limits, lambda _: compared).items()}


def _with_languages(scope: Scope, baseline: pd.DataFrame, candidate: pd.DataFrame) -> Iterator[Pair]:
    yield scope, baseline, candidate
    before = baseline.groupby("language").indices
    for language, rows in by_language(candidate):
        if language in before:
            yield scope._replace(language=language), baseline.iloc[before[language]], rows


def _limited(limits: Regression) -> dict[Figure, float | None]:
    keyed = ((FIGURE_BY_REGRESSION_KEY[key], limit) for key, limit in limits.limits.items())
    return {figure: limit for figure, limit in keyed if figure.statistic != "sum"}


def _with_limited(figures: Sequence[Figure], limits: Regression) -> list[Figure]:
    wanted = {*figures, *_limited(limits)}
    return [figure for figure in FIGURES.values() if figure in wanted]


def _weigh(
    pairs: Iterable[Pair], limits: Regression, figures_of: Callable[[Scope], Sequence[Figure]]
) -> dict[Scope, Changes]:
    """Each figure's change in each cohort. Those with a limit, headlines and raised flags get a verdict.

    Figures with a limit share one allowance for false alarms and the rest another, so that watching more
    figures never blunts a stated limit. The first is 2.5% on the side of "worse", over all the cohorts. The
    second is half of that, since nobody asked for a limit on those figures.
    """
    limited = _limited(limits)
    sides = ((scope, Columns.of(baseline), Columns.of(candidate)) for scope, baseline, candidate in pairs)
    changes = {
        scope: {f: paired(observe(baseline, f), observe(candidate, f)) for f in figures_of(scope)}
        for scope, baseline, candidate in sides
    }
    measured = {f for found in changes.values() for f, change in found.items() if change.delta is not None}
    moved = {f for found in changes.values() for f, change in found.items() if change.delta}
    raised = {figure for figure in moved if figure.source == "flag_rates"}
    watched = {*headlines_where(measured.__contains__), *raised} - limited.keys()
    tests = dict.fromkeys(limited, len(limited) * len(changes))
    tests |= dict.fromkeys(watched, 2 * len(watched) * len(changes))
    # A percentile's error has heavy tails, which the many tests of variants and lines reach into.
    combinations = len({scope.combination for scope in changes})
    tests |= {f: count * combinations for f, count in tests.items() if f.statistic in QUANTILES}
    family: dict[Scope, Changes] = {scope: {} for scope in changes}
    for scope, found in changes.items():
        for figure, change in found.items():
            if figure in limited or change.delta is not None:
                entry = Difference(change.delta, change.interval, change.case_count)
                if figure in tests:
                    entry.verdict = _finding(change, figure, limited.get(figure), tests[figure])
                family[scope][figure.name] = entry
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


@dataclass(slots=True)
class RegressionGates:
    """Makes one comparison's gates. Their names do not yet say which rows they cover."""

    limits: Regression
    evidence: Mapping[Scope, Changes]
    # The metrics of which some cases were left out, since the two sides did not score them alike.
    left_out: Collection[Metric] = ()
    # The metrics on which a gate is skipped when it has nothing to compare, each with the reason.
    excused: Mapping[Metric, str] = field(default_factory=dict)
    is_live: bool = False
    # Of the gates that were skipped, or that passed for want of cases.
    warnings: list[str] = field(default_factory=list)

    def gates(self, scope: Scope, baseline: Cohort, candidate: Cohort) -> Iterator[Gate]:
        """The gates of each limit, for one variant on one line."""
        cohorts = {each: found for each, found in self.evidence.items() if each.combination == scope}
        for key, limit in self.limits.limits.items():
            figure = FIGURE_BY_REGRESSION_KEY[key]
            plain = self._plain(key, limit, scope, baseline, candidate)
            found = cohorts[scope].get(figure.name)
            if plain.threshold is None or found is None:
                yield plain
            elif self.limits.gate_on == "evidence":
                # With too few cases there is no evidence either way, so the plain change stands.
                yield from [] if found.interval else [plain]
                yield from self._on_evidence(figure, plain.threshold, cohorts)
            else:
                yield from self._on_delta(plain, figure, cohorts)

    def unstated_gates(self, scope: Scope, baseline: Cohort) -> Iterator[Gate]:
        """A gate for each figure that has no limit and is shown to be worse here, or is a new fault."""
        limited, percent = _limited(self.limits), self.limits.limits[COST_LIMIT]
        for name, change in self.evidence.get(scope, {}).items():
            if (figure := FIGURES[name]) in limited:
                continue
            if not (_is_worse(change) or self._is_new_fault(figure, change, scope, baseline)):
                continue
            if figure is not _COST_PER_TURN:
                yield _gate(figure, scope, _harm(figure, change), figure.metric.least_change)
            elif percent is not None and (before := figure.of(baseline)):
                # The limit on the whole run's cost holds for a turn's too.
                yield _gate(
                    figure, scope, round((change.delta or 0) / before * 100, 6), percent, in_percent=True
                )

    def without_baseline(self, scope: Scope) -> Gate:
        return Gate(name="change of every figure", status="failed", delta=None, limit=0.0, **scope._asdict())

    def _is_new_fault(self, figure: Figure, change: Difference, scope: Scope, baseline: Cohort) -> bool:
        """Whether replies now have a fault that the baseline's never had, however few the cases."""
        if figure not in _REPLY_FAULTS or self.limits.gate_on != "delta" or scope != scope.combination:
            return False
        return figure.of(baseline) == 0 and (change.delta or 0) > figure.metric.least_change

    def _plain(
        self, key: str, limit: float | None, scope: Scope, baseline: Cohort, candidate: Cohort
    ) -> Gate:
        """Version 1's gate: the whole candidate's value minus the whole baseline's."""
        figure = FIGURE_BY_REGRESSION_KEY[key]
        before, after = figure.of(baseline), figure.of(candidate)
        if not (candidate.success_count or candidate.failure_count):
            # The simulated caller spoilt every attempt, so the agent was not measured.
            delta = limit = None
        elif before is None or after is None:
            delta = None
            if limit is not None and self._is_skipped(key, limit, baseline, candidate):
                limit = None
        elif key == COST_LIMIT and before != after:
            # A rise from nothing has no percentage, and fails as a gate without a value does.
            delta = round((after - before) / before * 100, 6) if before else None
        else:
            delta = round(figure.harm(after - before), 6)
        return _gate(figure, scope, delta, limit, in_percent=key == COST_LIMIT)

    def _is_skipped(self, key: str, limit: float, baseline: Cohort, candidate: Cohort) -> bool:
        """Whether a limit that has nothing to compare is skipped. Otherwise it fails."""
        figure, sides = FIGURE_BY_REGRESSION_KEY[key], (baseline, candidate)
        if not (baseline.success_count and candidate.success_count):
            return False
        lacking = [side for side in sides if figure.of(side) is None]
        reason = self.excused.get(figure.metric)
        if figure.source == "latency_ms" and not self.is_live and all(s.spoilt_count for s in lacking):
            reason = "the timings were spoilt"
        elif not reason and len(lacking) == len(sides) and figure.metric not in self.left_out:
            if limit == DEFAULT_REGRESSION_LIMITS.get(key):
                return True
            spoke = any(each.of(side) for each in (_WAIT, _EOS_WAIT, *_NO_REPLY_FLAGS) for side in sides)
            reason = "this suite has no spoken reply" if figure in (_WAIT, _EOS_WAIT) and not spoke else None
        if reason:
            self.warnings.append(f"regression.{key} was skipped, since {reason}")
        return bool(reason)

    def _on_evidence(self, figure: Figure, limit: float, cohorts: Mapping[Scope, Changes]) -> Iterator[Gate]:
        """A gate for each cohort with enough cases. It fails only on a change that is shown to be worse."""
        for scope, changes in cohorts.items():
            if not (found := changes[figure.name]).interval:
                continue
            gate = _gate(figure, scope, _harm(figure, found), limit)
            if not _is_worse(found):
                gate.status = "passed"
                if min(map(figure.harm, found.interval)) > limit:
                    change = format_value(gate.actual, figure.unit, signed=True)
                    self.warnings.append(
                        f"{gate.name}{scope.suffix()} is {change}, past its limit, but "
                        f"{found.case_count} cases are too few to be sure of it among so many tests"
                    )
            yield gate

    def _on_delta(self, plain: Gate, figure: Figure, cohorts: Mapping[Scope, Changes]) -> Iterator[Gate]:
        """The plain gate, and one for each regression that it hides by pooling languages or new cases."""
        found = cohorts[plain.scope][figure.name]
        worse = [scope for scope, changes in cohorts.items() if _is_worse(changes[figure.name])]
        plain.may_be_noise = plain.status == "failed" and bool(found.interval) and not worse
        yield plain
        for scope in worse:
            gate = _gate(figure, scope, _harm(figure, cohorts[scope][figure.name]), plain.threshold)
            if scope.language:
                yield gate
            elif gate.status == "failed" and plain.status == "passed":
                gate.name += " in the shared cases"
                yield gate


def _is_worse(change: Difference | None) -> bool:
    return change is not None and change.verdict == "worse"


def _harm(figure: Figure, change: Difference | None) -> float | None:
    return None if change is None or change.delta is None else figure.harm(change.delta)


def _gate(
    figure: Figure, scope: Scope, delta: float | None, limit: float | None, *, in_percent: bool = False
) -> Gate:
    label = figure.label.removesuffix(f" ({figure.unit})")
    label = label.removesuffix(" mean") if figure.source == "quality" else label
    # Version 1 hyphenated this one.
    label = label.replace("success rate", "success-rate")
    return Gate(
        name=f"{label} {'drop' if figure.higher_is_better else 'increase'}",
        status=gate_status(delta, limit),
        delta=delta,
        limit=limit,
        figure=figure.name,
        unit="%" if in_percent else figure.unit,
        **scope._asdict(),
    )


def newly_failing(
    pairs: Iterable[tuple[Hashable, Expectations, Expectations]], scope: Scope, *, is_allowed: bool
) -> list[Gate]:
    """A gate on the share of turns and outcomes that fail what the baseline met in every repetition.

    Each pair comes after a key that is the same in every repetition. One such failure is enough, however few
    cases there are, unless the suite's own gates allow for it.
    """
    before: defaultdict[Hashable, set[str]] = defaultdict(set)
    after = []
    for turn, old, new in pairs:
        before[turn].update(old.failed)
        after.append((turn, new.failed))
    if not after:
        return []
    share = round(sum(not before[turn].issuperset(failed) for turn, failed in after) / len(after), 6)
    limit = None if share and is_allowed else 0.0
    name, status = "newly failed expectations", gate_status(share, limit)
    return [Gate(name=name, status=status, delta=share, limit=limit, unit="ratio", **scope._asdict())]
