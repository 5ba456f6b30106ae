"""SVG charts. They hold numbers and class names only; the stylesheet gives them their colours."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from markupsafe import Markup, escape

from voice_eval_pipeline.metrics.figures import format_value
from voice_eval_pipeline.records.report import Interval

BINS = 30
# Of a line chart.
WIDTH, HEIGHT = 520, 190
LEFT, RIGHT, TOP, FLOOR = 48, 506, 12, 164
MAX_DATES = 5


def ticks(low: float, high: float, about: int = 4) -> list[float]:
    """Round values that enclose the range, in `about` steps or a few more."""
    if high <= low:
        high = low + (abs(low) / 10 or 1)
    rough = (high - low) / about
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(size * power for size in (1, 2, 5, 10) if size * power >= rough * 0.75)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    return [round(index * step, 12) for index in range(first, last + 1)]


def tick_label(value: float, marks: Sequence[float]) -> str:
    """With the decimals that the step between the marks needs."""
    decimals = max(0, math.ceil(-math.log10(marks[1] - marks[0]) - 1e-6))
    return f"{value:,.{decimals}f}"


def bar(value: float, largest: float) -> Markup:
    """A length to compare down a column. The number stands beside it."""
    return Markup(f'<svg class="bar" aria-hidden="true"><rect width="{_share(value, largest)}"/></svg>')


def stack(parts: Sequence[float], largest: float) -> Markup:
    """Consecutive spans on a scale that ends at `largest`."""
    start, spans = 0.0, []
    for index, part in enumerate(parts):
        if part > 0:
            place = f'x="{_share(start, largest)}" width="{_share(part, largest)}"'
            spans.append(f'<rect class="c{index}" {place} height="100%"/>')
            start += part
    return Markup(f'<svg class="stack" aria-hidden="true">{"".join(spans)}</svg>')


def whisker(delta: float, interval: Interval) -> Markup:
    """A change and its interval around a line at zero, on a scale of their own."""
    reach = max(abs(delta), *map(abs, interval)) * 1.15 or 1
    low, high, point = (_share(value + reach, 2 * reach) for value in (*interval, delta))
    return Markup(
        '<svg class="whisker" aria-hidden="true"><line class="zero" x1="50%" x2="50%" y2="100%"/>'
        f'<line x1="{low}" x2="{high}" y1="50%" y2="50%"/><circle cx="{point}" cy="50%" r="3.5"/></svg>'
    )


def sparkline(values: Sequence[float]) -> Markup:
    """A small line without axes, with a dot at the last value."""
    marks, width, height = _value_ticks(values), 150, 28
    step = width / max(len(values) - 1, 1)
    points = [
        (width - step * back, height * (marks[-1] - value) / (marks[-1] - marks[0]))
        for back, value in enumerate(reversed(values))
    ]
    path = "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
    return Markup(
        f'<svg class="spark lines c0" viewBox="0 0 {width} {height}" aria-hidden="true">'
        f'<path class="line" d="M{path}"/><circle cx="{width}" cy="{points[0][1]:.1f}" r="2"/></svg>'
    )


def bin_counts(values: Sequence[float], edges: Sequence[float]) -> list[int]:
    """How many values lie from each edge up to the next. The last bin also takes all that lie beyond."""
    counts = [0] * (len(edges) - 1)
    inner = edges[1:-1]
    for value in values:
        counts[bisect_right(inner, value)] += 1
    return counts


def histogram(values: Sequence[float], p50: float, p95: float, label: str) -> Markup:
    """Milliseconds from zero. One stalled turn must not flatten the rest, so the axis stops near the P95."""
    left, right, top, floor = 10, 320, 20, 104
    marks = ticks(0, max(min(max(values), 1.5 * p95), 1))
    end = marks[-1]
    counts = bin_counts(values, [end * index / BINS for index in range(BINS + 1)])
    overflows, width, tallest = max(values) > end, (right - left) / BINS, max(counts)

    def x(value: float) -> str:
        return f"{left + (right - left) * value / end:.1f}"

    shapes = []
    for index, count in enumerate(counts):
        if count:
            height = max((floor - top - 4) * count / tallest, 1.5)
            upper = max(values) if overflows and index == BINS - 1 else end * (index + 1) / BINS
            shapes.append(
                f'<rect x="{left + index * width:.1f}" y="{floor - height:.1f}" width="{width - 1:.1f}" '
                f'height="{height:.1f}"><title>{end * index / BINS:,.0f} to {format_value(upper, "ms")}: '
                f"{count:,}</title></rect>"
            )
    shapes.append(f'<path class="axis" d="M{left} {floor}H{right}"/>')
    for mark in marks:
        text = tick_label(mark, marks) + ("+" if overflows and mark == end else "")
        shapes.append(f'<text x="{x(mark)}" y="{floor + 15}" text-anchor="middle">{text}</text>')
    # The labels face away from each other, since the two lines may coincide.
    for name, value, anchor, nudge in (("P50", p50, "end", -3), ("P95", p95, "start", 3)):
        shapes.append(
            f'<path class="mark" d="M{x(value)} {top - 12}V{floor}"/>'
            f'<text x="{x(value)}" dx="{nudge}" y="{top - 4}" text-anchor="{anchor}">{name}</text>'
        )
    opening = f'<svg class="chart histogram" viewBox="0 0 344 124" role="img" aria-label="{escape(label)}">'
    return Markup(f"{opening}{''.join(shapes)}</svg>")


def _share(value: float, whole: float) -> str:
    return f"{100 * min(max(value / whole, 0), 1) if whole > 0 else 0:.1f}%"


@dataclass(frozen=True, slots=True)
class Point:
    # The run's place among the runs on the chart.
    step: int
    value: float
    interval: Interval | None
    carried_over: bool
    reconfigured: bool
    # Whether the figure is defined differently from the run before, so that no line joins the two.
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
