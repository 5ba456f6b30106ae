"""Small SVG marks. They hold numbers and class names only; the stylesheet gives them their colours."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from markupsafe import Markup, escape

from voice_eval_pipeline.metrics.figures import format_value
from voice_eval_pipeline.records.report import Interval

BINS = 30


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
