import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.analysis.frame import Observations
from voice_eval_pipeline.analysis.statistics import interval
from voice_eval_pipeline.analysis.tally import Tally
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.voices import RATE, tape


def write_call(path, wait_ms):
    """The caller is on the right, with the agent's echo, and interrupts once."""
    agent = tape(12, [(200, 1000), (3000 + wait_ms, 6400), (8200, 10_000)], noise_dbfs=-55, seed=1)
    caller = tape(12, [(1800, 3000), (6000, 7500)], noise_dbfs=-50) + 0.2 * np.roll(agent, 1000)
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.column_stack([agent, caller]), RATE, "ULAW")


def recordings(project, *paths):
    return project.cli("recordings", *paths, "--caller-channel", 1, "--out", "out")


def test_a_folder_of_calls_gives_figures_intervals_and_the_worst_first(project):
    for number in range(6):
        write_call(project.folder / f"calls/<b>{number}.WAV", 800 + 200 * number)
    (project.folder / "calls/notes.txt").write_text("not audio")
    assert recordings(project, "calls").returncode == 0
    report = read_json(project.out / "report.json")
    greeted, interrupted = (row["latency_ms"] for row in report["results"][:2])
    assert list(greeted.values()) == [pytest.approx(800, abs=25), None, pytest.approx(200, abs=25)]
    assert list(interrupted.values()) == [pytest.approx(700, abs=25), pytest.approx(400, abs=25), None]
    figures = report["summary"]["figures"]
    wait = figures["speech_end_to_audible_p95_ms"]
    assert wait["value"] == pytest.approx(1690, abs=25) and wait["interval"][0] < wait["value"]
    assert figures["did_not_yield_rate"] == {"value": 0, "interval": [0, 0.459258], "sample_count": 6}
    assert figures["false_stop_rate"]["value"] is None
    assert report["summary"]["worst_calls"][0] == "calls/<b>5.WAV"
    page = (project.out / "report.html").read_text("utf-8")
    assert page.count('class="chart lanes"') == 6 and "calls/<b>" not in page


def test_what_cannot_be_read_is_named_and_makes_the_report_incomplete(project):
    write_call(project.folder / "good.wav", 800)
    speech = tape(3, [(500, 2000)])
    soundfile.write(project.folder / "mono.wav", speech, RATE)
    soundfile.write(project.folder / "mixed.wav", np.column_stack([speech, speech]), RATE)
    refused = recordings(project, "mono.wav", "mixed.wav")
    assert refused.returncode == 2 and not project.out.exists()
    assert "mono.wav needs a channel for each side" in refused.stderr and "same speech" in refused.stderr
    assert recordings(project, "mono.wav", "good.wav").returncode == 3
    summary = read_json(project.out / "report.json")["summary"]
    assert (summary["call_count"], summary["unreadable_count"]) == (1, 1)
    assert recordings(project, "good.wav").returncode == 0


def test_counting_values_gives_what_keeping_them_would():
    random, figure = np.random.default_rng(0), FIGURES["speech_end_to_audible_p95_ms"]
    calls, waits = np.arange(3000) % 150, 2.0 * random.integers(300, 700, 3000)
    tally = Tally(figure.metric)
    for call, wait in zip(calls, waits, strict=True):
        tally.add(call, wait)
    counted = tally.estimate(figure)
    assert counted.value == pytest.approx(np.quantile(waits, 0.95))
    assert counted.interval == interval(Observations(calls, waits, np.ones(3000), 0.95))
