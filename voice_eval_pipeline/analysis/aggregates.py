"""Cohorts: the suite, each language, each tag, and each variant and condition."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Literal

import numpy as np
import pandas as pd

from voice_eval_pipeline.analysis.frame import Floats, by_language, by_tag, combination, observe
from voice_eval_pipeline.analysis.statistics import interval, proportion_interval
from voice_eval_pipeline.metrics.figures import FIGURES, LATENCY_TITLES, POSSIBLE_HEADLINES, QUALITY_TITLES
from voice_eval_pipeline.metrics.metric import Figure, Source
from voice_eval_pipeline.records.report import Aggregates, Cohort, Combination, Summary
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT, Breakdown
from voice_eval_pipeline.suite.file import SuiteFile

MIN_FOR_P95 = 20


def aggregate(frame: pd.DataFrame, file: SuiteFile) -> Aggregates:
    """`frame` has case numbers."""
    combinations = []
    for variant, condition in product(file.variants, file.conditions):
        rows = combination(frame, variant, condition)
        languages = {language: describe(part) for language, part in by_language(rows)}
        combinations.append(Combination(variant, condition, describe(rows), languages))
    main = combinations[0]
    tags = by_tag(combination(frame, main.variant, main.condition))
    aggregates = Aggregates(main.suite, main.by_language, {tag: describe(rows) for tag, rows in tags})
    if file.is_matrix:
        aggregates.by_combination = combinations
    if file.suite.variants:
        aggregates.by_variant = {each.variant: each.suite for each in combinations if each.condition == CLEAN}
    if file.suite.conditions:
        aggregates.by_condition = {c.condition: c.suite for c in combinations if c.variant == main.variant}
    return aggregates


def describe(rows: pd.DataFrame) -> Cohort:
    successes = int(rows["passed"].sum())
    cost = float(rows["cost"].sum())
    spans = rows[[f"breakdown_ms.{span}" for span in Breakdown.__struct_fields__]].dropna()
    return Cohort(
        sample_count=len(rows),
        success_count=successes,
        failure_count=len(rows) - successes,
        success_rate=round(successes / len(rows), 6),
        estimated_cost_inr=round(cost, 6),
        all_llm_usage_exact=bool(successes and rows["usage_exact"].min()),
        case_count=int(rows["case"].nunique()),
        cost_per_turn_inr=round(cost / successes, 6) if successes else None,
        quality={name: summarize(rows[f"quality.{name}"].to_numpy()) for name in QUALITY_TITLES},
        latency_ms={name: summarize(rows[f"latency_ms.{name}"].to_numpy()) for name in LATENCY_TITLES},
        corpus=_ratios(rows, "corpus"),
        flag_rates=_ratios(rows, "flag_rates"),
        breakdown_ms=Breakdown(*spans.mean().round(6).tolist()) if len(spans) else None,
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


def _ratios(rows: pd.DataFrame, source: Source) -> dict[str, float | None]:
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
    plain = Combination(ONLY_VARIANT, CLEAN, aggregates.suite, aggregates.by_language)
    combinations = aggregates.by_combination or [plain]
    for each in combinations:
        yield NamedCohort(each.variant, each.condition, "suite", "suite", each.suite)
        for language, cohort in each.by_language.items():
            yield NamedCohort(each.variant, each.condition, "language", language, cohort)
    for tag, cohort in aggregates.by_tag.items():
        yield NamedCohort(combinations[0].variant, CLEAN, "tag", tag, cohort)
