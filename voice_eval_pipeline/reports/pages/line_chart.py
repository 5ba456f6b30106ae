"""One figure over a series of runs, as SVG."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from voice_eval_pipeline.records.report import Interval
from voice_eval_pipeline.reports.pages.charts import tick_label, ticks

WIDTH, HEIGHT = 520, 190
LEFT, RIGHT, TOP, FLOOR = 48, 506, 12, 164
MAX_DATES = 5


@dataclass(frozen=True, slots=True)
class Point:
    # The run's place among the runs on the chart.
    step: int
    value: float
    interval: Interval | None
    carried_over: bool
    reconfigured: bool
    # Whether the figure is computed otherwise than in the run before, so that no line joins the two.
    redefined: bool
    caption: str


def line_chart(
    series: Sequence[Sequence[Point]], dates: Sequence[str], label: str, failed: Sequence[int] = ()
) -> Markup:
    """A line for each series, in the colour of its position, and a step for each date."""
    points = [point for line in series for point in line]
    marks = _value_ticks([value for point in points for value in (point.value, *(point.interval or ()))])
    step_width = (RIGHT - LEFT) / len(dates)

    def x(step: float) -> str:
        return f"{LEFT + step_width * (step + 0.5):.1f}"

    def y(value: float) -> str:
        return f"{FLOOR - (FLOOR - TOP) * (value - marks[0]) / (marks[-1] - marks[0]):.1f}"

    shapes = [
        f'<path class="grid" d="M{LEFT} {y(mark)}H{RIGHT}"/>'
        f'<text x="{LEFT - 7}" y="{y(mark)}" dy="4" text-anchor="end">{tick_label(mark, marks)}</text>'
        for mark in marks
    ]
    # Counted back from the newest run, which always has its date.
    for step in range(len(dates) - 1, -1, -((len(dates) - 1) // MAX_DATES + 1)):
        anchor = "end" if step_width * (len(dates) - step - 0.5) < 20 else "middle"
        shapes.append(
            f'<text x="{x(step)}" y="{FLOOR + 18}" text-anchor="{anchor}">{escape(dates[step])}</text>'
        )
    for step in sorted({point.step for point in points if point.reconfigured or point.redefined}):
        shapes.append(f'<path class="mark" d="M{x(step - 0.5)} {TOP - 6}V{FLOOR}"/>')
    for step in failed:
        shapes.append(f'<text class="cross" x="{x(step)}" y="{TOP - 4}" text-anchor="middle">✕</text>')
    radius = min(max(step_width / 3, 1.2), 3.2)
    for index, line in enumerate(series):
        # Side by side within their step, so that one interval does not hide another.
        shift = (index - (len(series) - 1) / 2) * min(2.4 * radius, 0.7 * step_width / len(series))
        if line:
            drawn = _line(line, x, y, radius)
            shapes.append(f'<g class="c{index}" transform="translate({shift:.1f})">{drawn}</g>')
    opening = (
        f'<svg class="chart lines" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{escape(label)}">'
    )
    return Markup(f"{opening}{''.join(shapes)}</svg>")


def _value_ticks(values: Sequence[float]) -> list[float]:
    low, high = min(values), max(values)
    # On an axis that hugs the values, a steady figure would look wild.
    return ticks(max(min(low, high * 0.9), min(low, 0)), high)


def _line(
    points: Sequence[Point], x: Callable[[float], str], y: Callable[[float], str], radius: float
) -> str:
    ranges = "".join(f"M{x(p.step)} {y(p.interval[0])}V{y(p.interval[1])}" for p in points if p.interval)
    path = "".join(f"{'M' if p.redefined else 'L'}{x(p.step)} {y(p.value)}" for p in points)[1:]
    dots = "".join(
        ('<circle class="hollow"' if point.carried_over else "<circle")
        + f' cx="{x(point.step)}" cy="{y(point.value)}" r="{radius:.1f}">'
        + f"<title>{escape(point.caption)}</title></circle>"
        for point in points
    )
    band = f'<path class="range" stroke-width="{2 * radius:.1f}" d="{ranges}"/>' if ranges else ""
    return f'{band}<path class="line" d="M{path}"/>{dots}'
