import pytest

from voice_eval_pipeline.records.report import Gate
from voice_eval_pipeline.reports.display import clip, show, show_interval, show_time
from voice_eval_pipeline.reports.gate_lines import gate_line
from voice_eval_pipeline.reports.pages.charts import bin_counts, histogram, stack, ticks
from voice_eval_pipeline_tests.reports.samples import gate


@pytest.mark.parametrize(
    ("value", "unit", "shown"),
    [
        (0.9999, "ratio", "0.9999"),
        (0.0002, "ratio", "0.0002"),
        (1, "ratio", "1.000"),
        (0.12345, "ratio", "0.123"),
        (0.0003, "INR", "₹0.0003"),
        (None, "ms", "–"),
    ],
)
def test_nearly_perfect_is_not_rounded_to_perfect(value, unit, shown):
    assert show(value, unit) == shown


@pytest.mark.parametrize(
    ("checked", "explanation"),
    [
        (gate(0.2504), "0.2504 is above the limit of 0.25"),
        (gate(0.25), "0.250 is within the limit of 0.250"),
        (gate(None), "no value to hold against the limit of 0.250"),
        (
            gate(2500.4, 2500, name="EOS to first audio p95 (ms)", figure=None),
            "2,500.4 ms is above the limit of 2,500 ms",
        ),
        (
            gate(0.5, 0.9, figure="intent_accuracy", direction="min", status="failed"),
            "0.500 is below the limit of 0.900",
        ),
        (
            Gate(name="cost", status="failed", delta=33.2, limit=15, unit="%"),
            "+33.2% is above the limit of +15.0%",
        ),
    ],
)
def test_a_gate_explains_itself(checked, explanation):
    assert gate_line(checked).explanation == explanation


def test_clipping_leaves_one_printable_line_and_keeps_joiners():
    assert clip("a\nb\x00\ud800\u202eన్\u200cలై") == "a b\ufffd\ufffd\ufffdన్\u200cలై"
    assert clip("abcdef", 4) == "abc…"


def test_a_time_in_another_zone_is_not_called_utc():
    assert show_time("2026-03-01T20:30:05.25+00:00") == "2026-03-01 20:30 UTC"
    assert show_time("2026-03-01T20:30:05+05:30") == "2026-03-01T20:30:05+05:30"


def test_ticks_are_round_and_enclose_the_range():
    assert ticks(0, 1930) == [0, 500, 1000, 1500, 2000]
    assert ticks(0.11, 0.3) == [0.1, 0.15, 0.2, 0.25, 0.3]
    assert ticks(0, 0)[-1] > 0


def test_every_value_lands_in_one_bin():
    assert bin_counts([0, 9.9, 10, 20, 5000], [0, 10, 20]) == [2, 3]


def test_one_stalled_turn_does_not_stretch_a_histogram():
    svg = histogram([1000] * 99 + [60_000], 1000, 1000, "wait")
    assert ">1,500+<" in svg and "1,450 to 60,000 ms: 1<" in svg


def test_stacked_spans_follow_each_other():
    assert 'class="c2" x="10.0%" width="30.0%"' in stack([100, 0, 300], 1000)


def test_a_tiny_change_is_never_shown_as_a_signed_zero():
    assert show_interval((-0.00042, -0.00011), "INR", signed=True) == "−₹0.00042 to −₹0.00011"
    assert show(-0.2, "ms", signed=True) == "0 ms"
