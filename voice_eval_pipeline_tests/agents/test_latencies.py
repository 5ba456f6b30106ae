"""The definition of every latency, on replayed events, where the values are exact."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.agents.pipeline.turn import first_sentence_length
from voice_eval_pipeline.metrics.figures import LATENCIES
from voice_eval_pipeline.metrics.timeline import Timeline
from voice_eval_pipeline.records.turn import Event, ReplySound
from voice_eval_pipeline_tests.project import CHECKOUT, read_json
from voice_eval_pipeline_tests.vendor import SAID, turn

GOLDEN = CHECKOUT.parent / "shared/data/golden"
LLM = {
    "chunks": [
        {"at_ms": 50, "reasoning_content": "hmm"},
        {"at_ms": 100, "content": "Rs. 7.5 it"},
        {"at_ms": 160, "content": " is. Any"},
        {"at_ms": 200, "content": "thing else?"},
    ]
}
# 100 ms of 24 kHz PCM.
TENTH = 4800
TTS = {"chunks": [{"at_ms": 30, "bytes": 44}, {"at_ms": 80, "bytes": TENTH}, {"at_ms": 230, "bytes": TENTH}]}


def stt(*events):
    signals = {"start": "START_SPEECH", "end": "END_SPEECH"}
    return [
        {"at_ms": at_ms, "type": "events", "signal_type": signals[what]}
        if what in signals
        else {"at_ms": at_ms, "type": "data", "transcript": what}
        for at_ms, what in events
    ]


def measure_latencies(events, sound):
    timeline = Timeline(events, sound)
    return SimpleNamespace(**{each.name: each.compute(timeline) for each in LATENCIES}), timeline.breakdown()


USUAL = stt((100, "start"), (1600, "end"), (1700, SAID))


@pytest.fixture
def replayed(project):
    """One result for each entry, on a 3 s clip whose speech ends at 1 s."""
    soundfile.write(project.suites / "long.wav", np.zeros(48_000), 16_000)

    def replay(*entries, **sections):
        cases = [{"audio": "long.wav", "speech_end_ms": 1000}] * len(entries)
        scripts = [turn(connection_ms=40, stt=USUAL, llm=LLM, tts=TTS) | entry for entry in entries]
        return project.run(project.mock_suite(cases, scripts, **sections))[1]["results"]

    return replay


def test_every_latency_of_a_plain_turn(replayed):
    (result,) = replayed({"stt": [*USUAL, {"at_ms": 400, "type": "partial", "transcript": "police"}]})
    assert result["latency_ms"] == {
        "stt_connection": 40,
        "vad_start": 140,
        "stt_first_partial": 440,
        "vad_end": 1640,
        "stt_total": 1740,
        "endpointing": 600,
        "stt_finalization_after_speech_end": 100,
        "llm_time_to_first_token": 100,
        "llm_time_to_first_sentence": 160,
        "llm_total": 200,
        "tts_time_to_first_byte": 30,
        "tts_time_to_first_audible": 80,
        "tts_playback_stall": 50,
        "tts_total": 230,
        "eos_to_first_audio": 100 + 200 + 30,
        "speech_end_to_audible": 600 + 100 + 200 + 80,
        "total_turn": 1740 + 200 + 230,
        "excluded_wait": 0,
        "barge_in_stop": None,
        "greeting": None,
        "idle_prompt": None,
        "longest_silence": None,
        "reply_length": 200,
        "reply_time": None,
    }
    assert result["quality"]["raw_wer"] == 0


def test_the_breakdown_adds_up_in_whatever_order_the_recogniser_speaks(replayed):
    # Endpointing, the wait for the transcript, and END_SPEECH to first audio.
    expected = {
        "usual": (USUAL, 600, 100, 330),
        "transcript first": (stt((100, "start"), (1500, SAID), (1600, "end")), 600, 0, 230),
        "end before the true end": (stt((100, "start"), (900, "end"), (1050, SAID)), 0, 50, 380),
        "a pause": (stt((500, "end"), (600, "a"), (700, "start"), (1600, "end"), (1700, "b")), 600, 100, 330),
        "never closed": (stt((500, "end"), (600, "a"), (700, "start"), (3100, "b")), 2000, 100, 330),
        "never opened": (stt((600, "a"), (600, "end"), (3100, "b")), 2000, 100, 330),
        "an empty answer to the flush": ([*USUAL, *stt((3200, ""))], 600, 100, 330),
        "a cough": ([*USUAL, *stt((1650, "start"), (2300, "end"), (2400, ""))], 1300, 100, 330),
        "no signals, early": (stt((1700, SAID)), 700, 0, 230),
        "no signals, late": (stt((3100, SAID)), 2000, 100, 330),
    }
    results = replayed(*({"stt": events} for events, *_ in expected.values()))
    for (name, (_, endpointing, transcript, from_eos)), result in zip(expected.items(), results, strict=True):
        latency, parts = result["latency_ms"], result["breakdown_ms"]
        spans = {"endpointing": endpointing, "transcript": transcript, "llm": 200, "tts": 80, "handoff": 0}
        assert parts == spans, name
        assert latency["speech_end_to_audible"] == sum(spans.values()), name
        assert (latency["endpointing"], latency["eos_to_first_audio"]) == (endpointing, from_eos), name


def test_leading_silence_is_played_and_waited_for_before_anything_is_audible(replayed):
    results = replayed(*({"tts": TTS | {"lead_silence_ms": lead}} for lead in (60, 100, 130, 200)))
    assert [r["latency_ms"]["tts_time_to_first_audible"] for r in results] == [140, 230, 260, None]
    assert [r["flags"] for r in results] == [[], [], [], ["reply_silent"]]


@pytest.mark.parametrize(
    ("codec", "audible", "stall"),
    [("linear16", 80, 50), ("mulaw", 80, 0), ("mp3", 80, 0), ("aac", None, None)],
)
def test_playback_follows_the_codec_and_is_null_when_it_cannot_be_decoded(replayed, codec, audible, stall):
    (result,) = replayed({"tts": {"chunks": TTS["chunks"][1:]}}, pipeline={"tts": {"codec": codec}})
    latency = result["latency_ms"]
    assert (latency["tts_time_to_first_audible"], latency["tts_playback_stall"]) == (audible, stall)
    assert latency["tts_time_to_first_byte"] == 80


def test_a_stage_that_is_off_has_no_latency(replayed):
    (no_voice,), (no_model,) = (replayed({}, pipeline={stage: None}) for stage in ("tts", "llm"))
    assert [no_voice["latency_ms"][name] for name in ("speech_end_to_audible", "total_turn")] == [None, 1940]
    assert [no_model["latency_ms"][name] for name in ("speech_end_to_audible", "llm_total")] == [780, None]


def test_the_instruments_own_waits_are_left_out_of_what_spans_them():
    events = [
        Event("speech_end", 1000),
        Event("vad_end", 1500),
        Event("stt_transcript", 1600, 5),
        Event("stt_done", 2400),
        Event("llm_request", 2401),
        Event("llm_done", 2601),
        Event("pause", 2631, 30),
        Event("tts_request", 2632),
        Event("tts_first_byte", 2732),
        Event("tts_audio", 2732, 100),
        Event("tts_done", 2732),
    ]
    latency, parts = measure_latencies(events, ReplySound(0))
    assert (latency.excluded_wait, latency.eos_to_first_audio, latency.total_turn) == (830, 402, 1902)
    assert (parts.handoff, latency.speech_end_to_audible) == (2, 902)
    without_speech, _ = measure_latencies(events[:7], None)
    assert (without_speech.excluded_wait, without_speech.total_turn) == (800, 1801)


def test_the_silence_is_a_subtraction_when_the_stages_overlap():
    events = [
        Event("speech_end", 1000),
        Event("vad_end", 1400),
        Event("stt_transcript", 1500, 5),
        Event("stt_done", 1500),
        Event("llm_request", 1500),
        Event("tts_request", 1750),
        Event("tts_audio", 1900, 100),
        Event("llm_done", 2950),
        Event("tts_done", 3100),
    ]
    latency, parts = measure_latencies(events, ReplySound(0))
    assert (latency.speech_end_to_audible, latency.llm_total) == (900, 1450)
    assert (parts.endpointing, parts.transcript, parts.llm, parts.tts, parts.handoff) == (
        400,
        100,
        250,
        150,
        0,
    )


@pytest.mark.parametrize(
    ("first", "rest"),
    [
        ("जी हाँ।", " और कुछ?"),
        ("Dr. A.P. Rao paid Rs. 7.5 today.", " Thanks."),
        ("ते येत आहेत.", " धन्यवाद."),
        ("ನಮಸ್ಕಾರ.", " ಹೇಳಿ."),
        ("கட்டணம் ரூ. 500 ஆகும்.", " நன்றி."),
        ("no mark at all", ""),
    ],
)
def test_where_the_first_sentence_ends(first, rest):
    assert first_sentence_length(first + rest) == len(first)


@pytest.mark.skipif(not GOLDEN.is_dir(), reason="the version 1 golden reports are not here")
@pytest.mark.parametrize(
    "name", ["all-pass", "no-usage-no-end-speech", "partial-failures", "minimal-defaults"]
)
def test_version_1_latencies_keep_their_meaning(project, name):
    folder = project.folder / name
    folder.mkdir()
    shutil.copyfile(GOLDEN / name / "suite.yaml", folder / "suite.yaml")
    for path, clip in read_json(GOLDEN / name / "audio.json").items():
        (folder / path).parent.mkdir(exist_ok=True)
        soundfile.write(folder / path, np.zeros(round(clip["seconds"] * clip["rate"])), clip["rate"])
    _, report = project.run(folder / "suite.yaml", "--mock-events", GOLDEN / name / "mock-events.json")
    expected = read_json(GOLDEN / name / "expected/report.json")["results"]
    for result, golden in zip(report["results"], expected, strict=True):
        assert result["status"] == golden["status"]
        assert (golden.get("latency_ms") or {}).items() <= (result["latency_ms"] or {}).items()
