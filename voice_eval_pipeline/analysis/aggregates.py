"""A run's figures for each cohort, its variants side by side, and the instrument's own error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from voice_eval_pipeline.analysis.frame import (
    MAX_ALLOWED_LATENESS_MS,
    Columns,
    Floats,
    by_language,
    by_tag,
    combination,
    observe,
)
from voice_eval_pipeline.analysis.statistics import distinct_cases, interval, paired, proportion_interval
from voice_eval_pipeline.metrics.figures import (
    FIGURES,
    FLAGS,
    LATENCY_TITLES,
    POSSIBLE_HEADLINES,
    QUALITY_TITLES,
    WAITS,
)
from voice_eval_pipeline.metrics.metric import Figure, Source
from voice_eval_pipeline.records.report import (
    Aggregates,
    Cohort,
    Combination,
    ConditionEffect,
    Difference,
    Gate,
    Instrument,
    LeaderboardRow,
    Mode,
    Report,
    Scope,
    Standing,
    Summary,
)
from voice_eval_pipeline.records.result import CLEAN, Breakdown
from voice_eval_pipeline.suite.file import SuiteFile

MIN_FOR_P95 = 20
INSTRUMENT_COLUMNS = ["loop_lag_ms", "pacing_error_ms"]
# A fifth of the default regression limit on latency.
MAX_LATENESS_MS = 50.0


def aggregate(frame: pd.DataFrame, file: SuiteFile) -> Aggregates:
    """Describes every cohort. `frame` must have been through `with_case_numbers`."""
    columns = Columns.of(frame)
    # Cohorts are picked from these few columns, so that the whole frame is never copied.
    labels = frame[["variant", "condition", "language", "tags"]].reset_index(drop=True)

    def pick(cohort: pd.DataFrame) -> Cohort:
        return _describe(Columns(columns.whole, cohort.index.to_numpy()))

    combinations = []
    for variant, line in product(file.variants.values(), file.conditions.values()):
        rows = combination(labels, Scope(variant.name, line.name))
        limited = {
            tag for gates in (file.suite.gates, variant.gates, line.gates) if gates for tag in gates.by_tag
        }
        languages = {language: pick(part) for language, part in by_language(rows)}
        tags = {tag: pick(part) for tag, part in by_tag(rows) if tag in limited} if limited else {}
        gated = variant.gated and line.gated
        combinations.append(Combination(variant.name, line.name, pick(rows), languages, tags, gated))
    main = combinations[0]
    every_tag = by_tag(combination(labels, Scope(main.variant, main.condition)))
    aggregates = Aggregates(main.suite, main.by_language, {tag: pick(rows) for tag, rows in every_tag})
    if file.is_matrix:
        aggregates.by_combination = combinations
    if file.suite.variants:
        aggregates.by_variant = {each.variant: each.suite for each in combinations if each.condition == CLEAN}
    if file.suite.conditions:
        aggregates.by_condition = {c.condition: c.suite for c in combinations if c.variant == main.variant}
    return aggregates


def describe(rows: pd.DataFrame) -> Cohort:
    return _describe(Columns.of(rows))


def _describe(rows: Columns) -> Cohort:
    successes, counted = int(np.nansum(rows["passed"])), int((~np.isnan(rows["passed"])).sum())
    cost = float(np.nansum(rows["cost"]))
    spans = np.array([rows[f"breakdown_ms.{span}"] for span in Breakdown.__struct_fields__])
    spans = spans[:, ~np.isnan(spans).any(axis=0)]
    return Cohort(
        sample_count=len(rows["case"]),
        success_count=successes,
        failure_count=counted - successes,
        success_rate=round(successes / counted, 6) if counted else 0.0,
        estimated_cost_inr=round(cost, 6),
        all_llm_usage_exact=bool(successes and (rows["usage_exact"] != 0).all()),
        case_count=len(distinct_cases(rows["case"])),
        spoilt_count=int(rows["spoilt"].sum()),
        cost_per_turn_inr=round(cost / successes, 6) if successes else None,
        quality={name: summarize(rows[f"quality.{name}"]) for name in QUALITY_TITLES},
        latency_ms={name: summarize(rows[f"latency_ms.{name}"]) for name in LATENCY_TITLES},
        corpus=_ratios(rows, "corpus"),
        flag_rates=_ratios(rows, "flag_rates"),
        breakdown_ms=Breakdown(*spans.mean(axis=1).round(6).tolist()) if spans.size else None,
        intervals={
            figure.name: (proportion_interval if _is_proportion(figure) else interval)(observe(rows, figure))
            for figure in POSSIBLE_HEADLINES
        },
    )


def _is_proportion(figure: Figure) -> bool:
    return figure.higher_is_better or figure.source == "flag_rates"


def summarize(values: Floats) -> Summary:
    """Percentiles are interpolated linearly. NaN stands for no measurement."""
    values = values[~np.isnan(values)]
    if not len(values):
        return Summary(0, None, None, None)
    mean, p50, p95 = (round(float(x), 6) for x in (values.mean(), *np.percentile(values, [50, 95])))
    return Summary(len(values), mean, p50, p95, p95_too_few_samples=len(values) < MIN_FOR_P95)


def _ratios(rows: Columns, source: Source) -> dict[str, float | None]:
    estimates = {f.metric.name: observe(rows, f).estimate for f in FIGURES.values() if f.source == source}
    return {metric: None if value is None else round(value, 6) for metric, value in estimates.items()}


@dataclass(frozen=True, slots=True)
class NamedCohort:
    variant: str
    condition: str
    kind: Literal["suite", "language", "tag"]
    name: str
    cohort: Cohort

    def values(self) -> Iterator[tuple[Figure, float, int]]:
        """Each figure that was measured, with its value and the turns behind it."""
        cohort = self.cohort
        for figure in FIGURES.values():
            if (value := figure.of(cohort)) is not None:
                turns = cohort.sample_count if figure.column == "passed" else cohort.success_count
                yield figure, value, summary.sample_count if (summary := figure.summary(cohort)) else turns


def cohorts(aggregates: Aggregates) -> Iterator[NamedCohort]:
    """The main combination's suite comes first."""
    combinations = aggregates.combinations
    for each in combinations:
        yield NamedCohort(each.variant, each.condition, "suite", "suite", each.suite)
        for language, cohort in each.by_language.items():
            yield NamedCohort(each.variant, each.condition, "language", language, cohort)
    for tag, cohort in aggregates.by_tag.items():
        yield NamedCohort(combinations[0].variant, CLEAN, "tag", tag, cohort)


def leaderboard(
    frame: pd.DataFrame, combinations: list[Combination], gates: list[Gate], line: str = CLEAN
) -> dict[str, list[LeaderboardRow]]:
    """Ranks the variants on one line, for all languages together and for each.

    `gates` hold every variant to its limits, whether or not it is gated.
    """
    gates = [gate for gate in gates if gate.condition == line and gate.status != "skipped"]
    entrants = [each for each in combinations if each.condition == line]
    boards = {
        "suite": _board(frame, {each.variant: each.suite for each in entrants}, gates, Scope(condition=line))
    }
    for language in entrants[0].by_language:
        cohorts = {each.variant: each.by_language[language] for each in entrants}
        boards[language] = _board(
            frame[frame["language"] == language], cohorts, gates, Scope(condition=line, language=language)
        )
    return boards


def condition_effects(frame: pd.DataFrame, combinations: list[Combination]) -> list[ConditionEffect]:
    effects = []
    for each in combinations:
        if each.condition != CLEAN:
            clean, degraded = (
                combination(frame, Scope(each.variant, line)) for line in (CLEAN, each.condition)
            )
            changes = {figure.name: _difference(clean, degraded, figure) for figure in POSSIBLE_HEADLINES}
            effects.append(ConditionEffect(each.variant, each.condition, changes))
    return effects


def _board(
    frame: pd.DataFrame, cohorts: dict[str, Cohort], gates: list[Gate], board: Scope
) -> list[LeaderboardRow]:
    line = board.condition
    ranked = [FIGURES["indic_wer"], _shared_latency(list(cohorts.values())), FIGURES["cost_per_turn_inr"]]
    scores = {
        variant: [math.inf if (value := figure.of(cohort)) is None else value for figure in ranked]
        for variant, cohort in cohorts.items()
    }
    forfeits = _forfeits(cohorts)
    past = {v: _past_limits(cohort, gates, board._replace(variant=v)) for v, cohort in cohorts.items()}
    contenders = [variant for variant in cohorts if not (forfeits[variant] or past[variant])]
    first = next(iter(cohorts))
    first_turns, rows = combination(frame, Scope(first, line)), []
    for variant, cohort in cohorts.items():
        turns = combination(frame, Scope(variant, line))
        standings = {
            figure.name: Standing(
                figure.of(cohort),
                cohort.intervals.get(figure.name),
                None if variant == first else _difference(first_turns, turns, figure),
                _is_past(figure, cohort, gates, board._replace(variant=variant)),
            )
            for figure in (*ranked, FIGURES["success_rate"])
        }
        # Figures cover completed turns only, so failing the hard cases would be a way to win.
        rivals = (name for name in contenders if cohorts[name].success_count >= cohort.success_count)
        beaten = any(_beats(scores[rival], scores[variant]) for rival in rivals)
        unbeaten = cohort.success_count > 0 and variant in contenders and not beaten
        rows.append(LeaderboardRow(variant, standings, unbeaten, forfeits[variant], past[variant]))
    return rows


def _difference(first: pd.DataFrame, second: pd.DataFrame, figure: Figure) -> Difference:
    change = paired(observe(first, figure), observe(second, figure))
    return Difference(change.delta, change.interval, change.case_count)


def _past_limits(cohort: Cohort, gates: list[Gate], scope: Scope) -> list[str]:
    """The figures on which a variant is past a limit. Another language's own limits do not count."""
    own = [gate for gate in gates if gate.variant == scope.variant and gate.figure]
    own = [gate for gate in own if not scope.language or gate.language in (None, scope.language)]
    figures = [(FIGURES[gate.figure or ""], gate.status == "failed") for gate in own]
    past = [figure.name for figure, failed in figures if failed or _is_past(figure, cohort, own, scope)]
    return list(dict.fromkeys(past + ["success_rate"] * (cohort.failure_count > cohort.success_count)))


def _is_past(figure: Figure, cohort: Cohort, gates: list[Gate], scope: Scope) -> bool:
    limits = {gate.scope: gate.threshold for gate in gates if gate.figure == figure.name}
    value, limit = figure.of(cohort), limits.get(scope, limits.get(scope.combination))
    return value is not None and limit is not None and figure.harm(value - limit) > 0


def _forfeits(cohorts: dict[str, Cohort]) -> dict[str, list[str]]:
    """By variant, the disqualifying flags that it raises on most turns, or more often than a rival."""
    forfeits: dict[str, list[str]] = {variant: [] for variant in cohorts}
    for flag in (flag for flag in FLAGS if flag.disqualifies):
        rates = {v: rate for v, c in cohorts.items() if (rate := c.flag_rates.get(flag.name)) is not None}
        for variant, rate in rates.items():
            if rate > min(0.5, min(rates.values()) + flag.least_change):
                forfeits[variant].append(flag.name)
    return forfeits


def _shared_latency(cohorts: list[Cohort]) -> Figure:
    working = [cohort for cohort in cohorts if cohort.success_count]
    return next((f for f in WAITS if all(f.of(cohort) is not None for cohort in working)), WAITS[0])


def _beats(one: list[float], other: list[float]) -> bool:
    return one != other and all(mine <= theirs for mine, theirs in zip(one, other, strict=True))


def assess_instrument(timings: pa.Table) -> Instrument | None:
    """Sums up each turn's worst lag and worst pacing error. None when no turn ran on a clock."""
    lag, pacing = (timings[column].drop_null().to_numpy() for column in INSTRUMENT_COLUMNS)
    if not len(lag):
        return None
    (lag_p95, lag_max), (pacing_p95, pacing_max) = (
        np.percentile(values if len(values) else [0], [95, 100]).round(3).tolist() for values in (lag, pacing)
    )
    return Instrument(lag_p95, lag_max, pacing_p95, pacing_max, max(lag_p95, pacing_p95) <= MAX_LATENESS_MS)


def too_few_timings(mode: Mode, aggregates: Aggregates) -> dict[Scope, Cohort]:
    """In a live run, each gated variant's and line's languages in which most timings were spoilt."""
    gated = (each for each in aggregates.combinations if each.gated and mode == "live")
    return {
        scope: cohort
        for each in gated
        for scope, cohort in each.cohorts().items()
        if scope.language and cohort.spoilt_count > cohort.success_count / 2
    }


def has_unmarked_spoilt_timings(report: Report) -> bool:
    """Whether a live report of an earlier release ran late. Its rows do not say in which turns."""
    if report.mode != "live" or not (instrument := report.instrument):
        return False
    is_late = max(instrument.loop_lag_p95_ms, instrument.pacing_error_p95_ms) > MAX_ALLOWED_LATENESS_MS
    return is_late and all(row.lateness_ms is None for row in report.results)
