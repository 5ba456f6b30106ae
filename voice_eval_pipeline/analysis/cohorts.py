"""Every cohort of a run in one sequence, as flat tables want them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.report import Aggregates, Cohort, Combination
from voice_eval_pipeline.records.result import CLEAN, ONLY_VARIANT


@dataclass(frozen=True, slots=True)
class NamedCohort:
    variant: str
    condition: str
    kind: Literal["suite", "language", "tag"]
    name: str
    cohort: Cohort

    def values(self) -> Iterator[tuple[str, float, int]]:
        """Each figure that was measured: its name, its value and the turns behind it."""
        cohort = self.cohort
        for figure in FIGURES.values():
            if (value := figure.of(cohort)) is None:
                continue
            if figure.source in ("quality", "latency_ms"):
                yield figure.name, value, getattr(cohort, figure.source)[figure.metric].sample_count
            else:
                yield (
                    figure.name,
                    value,
                    cohort.sample_count if figure.name == "success_rate" else cohort.success_count,
                )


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
