"""The trend page: one cohort's headline figures over its runs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from markupsafe import Markup

from voice_eval_pipeline.analysis.aggregates import MIN_FOR_P95
from voice_eval_pipeline.metrics.figures import headlines_where
from voice_eval_pipeline.records.outcome import HistoryRow, Outcome
from voice_eval_pipeline.records.report import Interval
from voice_eval_pipeline.records.result import CLEAN
from voice_eval_pipeline.reports.display import short_label, show, show_interval
from voice_eval_pipeline.reports.pages import render
from voice_eval_pipeline.reports.pages.charts import Point, line_chart

MAX_SERIES = 8
# Of all the page's charts together.
MAX_POINTS = 7000
MAX_RUNS = 180
MAX_RUNS_LISTED = 30

VariantAndLine = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Plot:
    label: str
    unit: str
    svg: Markup
    # The first combination's points, by step.
    points: dict[int, Point]
    has_few_samples: bool


@dataclass(frozen=True, slots=True)
class RunResult:
    """What is still stored of a run: its outcome, and the address of its page from a trend's."""

    outcome: Outcome | None = None
    page: str | None = None

    def failed_in(self, cohort: str) -> bool:
        """An outcome that names no language, as an earlier release's does, failed in all of them."""
        if not (self.outcome and self.outcome.exit_code):
            return False
        return cohort == "suite" or not self.outcome.languages or cohort in self.outcome.languages


@dataclass(frozen=True, slots=True)
class Step:
    """One run's place on the charts, and its points on all of them."""

    step: int
    name: str
    measured_at: datetime
    points: list[Point]
    result: RunResult


def render_trend(
    rows: Sequence[HistoryRow],
    *,
    suite: str,
    cohort: str,
    cohorts: Sequence[str] = (),
    zone: tzinfo = UTC,
    result_of: Callable[[str], RunResult] = lambda _: RunResult(),
) -> str:
    """`rows` are those of one cohort (a language code, or "suite") in one mode, in any order.

    The page links to those of the other `cohorts`, which lie beside it. Times are shown in `zone`.
    """
    if len({row.mode for row in rows}) > 1:
        raise ValueError("a trend cannot mix modes")
    measured = {row.metric for row in rows}
    figures = headlines_where(lambda figure: figure.name in measured)
    titles: dict[str, tuple[str, str]] = {figure.name: (figure.label, figure.unit) for figure in figures}
    plotted = [row for row in rows if row.metric in titles]
    times = {row.run: _utc(row).astimezone(zone) for row in sorted(plotted, key=_utc)}
    order = sorted(times, key=lambda run: (times[run].timestamp(), run))
    combinations = _combinations(plotted, order)
    shown = combinations[:MAX_SERIES]
    names = order[-min(MAX_RUNS, MAX_POINTS // max(len(shown) * len(figures), 1)) :]
    # Runs that fall off the chart get negative steps: the first one shown is still compared with them.
    steps = {run: step for step, run in enumerate(order, start=len(names) - len(order))}
    lines = _lines(plotted, steps, titles, zone)

    results = [result_of(run) for run in names]
    failed = [n for n, result in enumerate(results) if result.failed_in(cohort)]
    dates = _dates([times[run] for run in names])
    p95s = {figure.name for figure in figures if figure.statistic == "p95"}
    thin = p95s & {row.metric for row in plotted if row.sample_count < MIN_FOR_P95 and steps[row.run] >= 0}
    plots = []
    for metric, (label, unit) in titles.items():
        series = [lines.get((metric, combination), []) for combination in shown]
        if any(series):
            svg = line_chart(series, dates, f"{label} by run", failed)
            first = {point.step: point for point in series[0]}
            plots.append(Plot(short_label(label), unit, svg, first, metric in thin))
    # A figure that never moved has nothing to show, so it goes last.
    plots.sort(key=lambda plot: len({point.value for point in plot.points.values()}) < 2)
    points = [point for (_, combination), line in lines.items() if combination in shown for point in line]
    runs = [Step(n, run, times[run], [], results[n]) for n, run in enumerate(names)]
    for point in points:
        runs[point.step].points.append(point)
    return render(
        "trend.html",
        mode=rows[0].mode if rows else None,
        suite=suite,
        cohort=cohort,
        cohorts=sorted(cohorts, key=lambda name: name != "suite"),
        plots=plots,
        runs=runs,
        listed=[
            run for run in reversed(runs) if run.step >= len(runs) - MAX_RUNS_LISTED or run.step in failed
        ],
        run_count=len(order),
        combinations=shown,
        combination_count=len(combinations),
    )


def _utc(row: HistoryRow) -> datetime:
    moment = row.measured_at
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _combinations(rows: Sequence[HistoryRow], order: Sequence[str]) -> list[VariantAndLine]:
    """Those of the newest run first, and among them the clean line."""
    age = {run: index for index, run in enumerate(reversed(order))}
    ranked = sorted(rows, key=lambda row: (age[row.run], row.condition != CLEAN))
    return list(dict.fromkeys((row.variant, row.condition) for row in ranked))


def _lines(
    rows: Sequence[HistoryRow], steps: dict[str, int], titles: dict[str, tuple[str, str]], zone: tzinfo
) -> dict[tuple[str, VariantAndLine], list[Point]]:
    lines: defaultdict[tuple[str, VariantAndLine], list[Point]] = defaultdict(list)
    previous: dict[tuple[str, VariantAndLine], HistoryRow] = {}
    for row in sorted(rows, key=lambda row: steps[row.run]):
        key = row.metric, (row.variant, row.condition)
        before = previous.get(key, row)
        reconfigured = before.configuration != row.configuration
        redefined = (before.definition or "1") != (row.definition or "1")
        redefined |= bool(before.judge and row.judge and before.judge != row.judge)
        previous[key] = row
        if steps[row.run] >= 0:
            unit, interval = titles[row.metric][1], _interval(row)
            spread = f" ({show_interval(interval, unit)})" if interval else ""
            moment = _utc(row).astimezone(zone)
            caption = f"{moment:%Y-%m-%d %H:%M}: {show(row.value, unit)}{spread}, n={row.sample_count}"
            lines[key].append(
                Point(steps[row.run], row.value, interval, row.carried_over, reconfigured, redefined, caption)
            )
    return lines


def _interval(row: HistoryRow) -> Interval | None:
    low, high = row.interval_low, row.interval_high
    # A null that has been through pandas is NaN, which fails the comparison.
    return (low, high) if low is not None and high is not None and low <= high else None


def _dates(times: Sequence[datetime]) -> list[str]:
    one_day = len({moment.date() for moment in times}) == 1
    return [f"{moment:%H:%M}" if one_day else f"{moment.day} {moment:%b}" for moment in times]
