import csv

import jsonschema
import msgspec
import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.analysis.frame import Observations
from voice_eval_pipeline.analysis.statistics import Tally, interval
from voice_eval_pipeline.metrics.figures import FIGURES
from voice_eval_pipeline.records.recordings import Recordings
from voice_eval_pipeline_tests.project import read_json
from voice_eval_pipeline_tests.voices import RATE, music, silence, tape, typing, voice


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
    waits = {"speech_end_to_audible": 800, "longest_silence": 800, "reply_length": None}
    assert greeted == pytest.approx(waits | {"barge_in_stop": None, "greeting": 200}, abs=25)
    waits = {"speech_end_to_audible": 700, "longest_silence": 700, "reply_length": 1800}
    assert interrupted == pytest.approx(waits | {"barge_in_stop": 400, "greeting": None}, abs=25)
    assert report["summary"]["warnings"] == []
    jsonschema.validate(report, msgspec.json.schema(Recordings))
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


def measured(project, caller, *agent):
    """The report of one call, whose agent's side is these sounds in a row."""
    said = np.concatenate([*agent, silence(1000)])
    sides = said, tape(len(said) // RATE + 1, caller, noise_dbfs=-55)[: len(said)]
    soundfile.write(project.folder / "call.wav", np.column_stack(sides), RATE)
    assert recordings(project, "call.wav").returncode == 0
    return read_json(project.out / "report.json")


def test_a_long_wait_is_measured_whatever_sound_fills_it(project):
    agent = (
        silence(2000),
        typing(18_000),
        voice(800),
        silence(500),
        music(6000),
        silence(500),
        voice(2000, seed=1),
    )
    [row] = measured(project, [(500, 1500)], *agent)["results"]
    timings = [
        row["latency_ms"][name] for name in ("speech_end_to_audible", "longest_silence", "reply_length")
    ]
    assert (timings, row["flags"]) == (pytest.approx([18_500, 18_500, 2800], abs=100), ["no_response"])


def test_a_faint_reply_and_a_choppy_one_are_flagged(project):
    choppy = voice(3000) * (np.arange(24_000) % 2000 > 600)
    agent = voice(1000), silence(2500), voice(2000, -46), silence(3000), choppy
    rows = measured(project, [(1800, 2800), (6500, 7700)], *agent)["results"]
    assert [row["flags"] for row in rows] == [["reply_too_quiet"], ["reply_choppy"]]


def test_stopping_for_a_brief_word_is_not_called_a_false_stop(project):
    report = measured(project, [(2000, 2300)], voice(2400), silence(3000))
    [row], summary = report["results"], report["summary"]
    assert (row["flags"], row["flags_unknown"]) == ([], ["false_stop"])
    assert (summary["unknown_counts"], summary["figures"]["false_stop_rate"]["value"]) == (
        {"false_stop": 1},
        None,
    )


def test_swapped_channels_are_warned_of(project):
    write_call(project.folder / "call.wav", 800)
    done = project.cli("recordings", "call.wav", "--caller-channel", 0, "--out", "out")
    assert (
        "channel 0 looks like the agent's in 1 of 1 calls; if it is, pass --caller-channel 1" in done.stderr
    )


def test_each_file_counts_once_whatever_its_format_or_name(project):
    calls = project.folder / "calls"
    write_call(calls / "a.wav", 800)
    soundfile.write(calls / "b.aiff", *soundfile.read(calls / "a.wav"))
    (calls / "RE7f3").write_bytes((calls / "a.wav").read_bytes())
    (calls / "latest.wav").symlink_to("a.wav")
    assert recordings(project, "calls", "calls/a.wav", calls).returncode == 0
    names = {row["case_id"] for row in read_json(project.out / "report.json")["results"]}
    assert names == {"calls/RE7f3", "calls/a.wav", "calls/b.aiff"}


def test_counting_values_gives_what_keeping_them_would():
    random, figure = np.random.default_rng(0), FIGURES["speech_end_to_audible_p95_ms"]
    calls, waits = np.arange(3000) % 150, 2.0 * random.integers(300, 700, 3000)
    tally = Tally(figure.metric)
    for call, wait in zip(calls, waits, strict=True):
        tally.add(call, wait)
    counted = tally.estimate(figure)
    assert counted.value == pytest.approx(np.quantile(waits, 0.95))
    assert counted.interval == interval(Observations(calls, waits, np.ones(3000), 0.95))


def test_every_call_has_a_row_in_a_table_that_is_safe_in_a_spreadsheet(project):
    soundfile.write(project.folder / "silent.wav", np.zeros((RATE, 2)), RATE)
    write_call(project.folder / "=1+1.wav", 1500)
    assert recordings(project, "silent.wav", "=1+1.wav").returncode == 0
    with (project.out / "calls.csv").open(encoding="utf-8-sig", newline="") as file:
        silent, call = csv.DictReader(file)
    assert (silent["turns"], silent["longest_wait_ms"], call["recording"]) == ("0", "", "'=1+1.wav")
    assert float(call["longest_wait_ms"]) == pytest.approx(1500, abs=25)
    assert (call["longest_wait_at_seconds"], call["turns"], call["cut_in"]) == ("3.0", "2", "0")
