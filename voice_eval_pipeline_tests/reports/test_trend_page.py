import re
from zoneinfo import ZoneInfo

import pytest

from voice_eval_pipeline.reports.pages.trend import render_trend
from voice_eval_pipeline_tests.reports.samples import history_row, section, words


def trend(rows):
    return render_trend(rows, suite="helpline", cohort="hi-IN")


def test_points_follow_time_whatever_the_order_of_the_rows():
    page = trend([history_row(2, 0.3), history_row(0, 0.1), history_row(1, 0.2)])
    points = re.findall(r'cx="([\d.]+)" cy="([\d.]+)" r="[\d.]+"><title>(.*?)</title>', page)
    assert points[0][2] == "2026-03-01 20:30: 0.100 (0.080 to 0.120), n=60"
    assert [float(x) for x, _, _ in points] == sorted(float(x) for x, _, _ in points)
    assert [float(y) for _, y, _ in points] == [126, 88, 50]
    assert "helpline: Hindi over time" in words(page)


def test_only_headlines_and_the_judge_are_plotted():
    page = trend([history_row(0, metric=name) for name in ("intent_accuracy", "raw_cer", "success_rate")])
    assert re.findall(r'aria-label="(.*?) by run"', page) == ["intent accuracy", "success rate"]


def test_a_new_configuration_and_a_carried_over_point_are_marked():
    page = trend([history_row(0), history_row(1, carried_over=True), history_row(2, configuration="second")])
    assert (page.count('class="mark"'), page.count('class="hollow"')) == (1, 1)
    runs = words(section(page, "runs"))
    assert "configuration changed night-2" in runs and "carried over night-1" in runs


def test_variants_get_a_line_each_and_are_no_change_of_configuration():
    rows = [history_row(n, variant=name, configuration=name) for n in range(3) for name in ("small", "large")]
    page = trend(rows)
    assert (page.count('class="line"'), page.count('class="mark"')) == (2, 0)


def test_no_runs_and_a_lone_zero_both_render():
    assert "No run has been recorded yet" in trend([])
    assert "newest 0.000" in words(trend([history_row(0, 0, interval_low=None, interval_high=None)]))


def test_modes_never_mix():
    with pytest.raises(ValueError, match="mix modes"):
        trend([history_row(0), history_row(1, mode="mock")])


def test_a_suite_that_only_transcribes_gets_its_latency_and_a_thin_p95_says_so():
    metric = "stt_finalization_after_speech_end_p95_ms"
    shown = words(trend([history_row(0, 130, metric=metric, sample_count=19)]))
    assert "STT finalization p95 ms newest 130 ms" in shown and "too few samples" in shown
    assert "too few samples" not in trend([history_row(0, 130, metric=metric, sample_count=20)])


def test_times_are_those_of_the_suites_zone():
    page = render_trend(
        [history_row(0), history_row(1)], suite="a", cohort="hi-IN", zone=ZoneInfo("Asia/Kolkata")
    )
    assert "2026-03-02 02:00 IST to 2026-03-03 02:00 IST" in words(page)
    assert ">3 Mar<" in page and "<title>2026-03-02 02:00: " in page and "20:30" not in page


def test_no_line_joins_two_definitions_of_a_figure():
    page = trend([history_row(n, definition=each) for n, each in enumerate((None, "1", "1/2/", "1/2/"))])
    (line,) = re.findall(r'class="line" d="(.*?)"', page)
    assert re.findall("[ML]", line) == list("MLML") and page.count('class="mark"') == 1
    assert "scoring changed night-2" in words(section(page, "runs"))
