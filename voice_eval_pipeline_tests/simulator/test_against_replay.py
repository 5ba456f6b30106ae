"""One fixture, replayed and then played through the real clients."""

import pytest

from voice_eval_pipeline_tests.vendor import SAID, turn

OTHER = {"model": "m", "price": "free"}
OPENAI = OTHER | {"provider": "openai"}
STACKS = {
    "sarvam": {},
    "realtime": {"stt": {"provider": "sarvam-realtime"}, "tts": {"provider": "sarvam-realtime"}},
    "deepgram": {"stt": OTHER | {"provider": "deepgram"}},
    "openai": {"stt": OPENAI, "llm": OPENAI, "tts": OPENAI | {"speaker": "v"}},
}
ENTRY = turn(
    connection_ms=30,
    llm={
        "chunks": [{"at_ms": 150, "content": " Soon."}, {"at_ms": 80, "content": "It is on its way."}],
        "usage": {
            "prompt_tokens": 30,
            "completion_tokens": 6,
            "prompt_tokens_details": {"cached_tokens": 10},
        },
    },
    tts={
        "chunks": [{"at_ms": 20, "bytes": 44}, {"at_ms": 90, "bytes": 100, "audio_ms": 200}],
        "lead_silence_ms": 60,
        "heard": "it is on its way",
    },
)
# Each of these starts at something that the client does, so a busy machine can only lengthen it.
NEVER_EARLY = [
    "stt_connection",
    "vad_start",
    "vad_end",
    "stt_total",
    "llm_time_to_first_token",
    "llm_time_to_first_sentence",
    "llm_total",
    "tts_time_to_first_byte",
    "tts_time_to_first_audible",
    "tts_total",
    "total_turn",
]


def both_modes(project, entry, **sections):
    variants = [{"name": name, "pipeline": pipeline} for name, pipeline in STACKS.items()]
    fixture = project.fixture([entry]).name
    reports = [
        project.run(project.suite(mode=mode, mock_events=fixture, variants=variants, **sections))[1]
        for mode in ("mock", "simulated")
    ]
    assert [report["mode"] for report in reports] == ["mock", "simulated"]
    return list(zip(*(report["results"] for report in reports), strict=True))


def test_the_modes_agree_on_every_provider(project):
    listener = {"stt": {"provider": "sarvam-realtime"}}
    excesses = []
    for mock, simulated in both_modes(project, ENTRY, intelligibility=listener):
        for field in ("status", "transcript", "response", "quality", "cost", "flags"):
            assert simulated[field] == mock[field], (mock["variant"], field)
        assert mock["quality"]["reply_wer"] == pytest.approx(1 / 6, abs=1e-6)
        exact, timed = mock["latency_ms"], simulated["latency_ms"]
        assert timed["speech_end_to_audible"] == pytest.approx(
            sum(simulated["breakdown_ms"].values()), abs=0.01
        )
        # An upload has no connection to time and no VAD signals, and ends the STT stage in its own way.
        names = NEVER_EARLY[4:-1] if mock["variant"] == "openai" else NEVER_EARLY
        unseen = set(NEVER_EARLY[:3]) - set(names)
        assert {name for name in exact if (exact[name] is None) != (timed[name] is None)} == unseen
        excesses += [(timed[name] - exact[name], name, mock["variant"]) for name in names]
    assert min(excesses)[0] > -2, min(excesses)


@pytest.mark.parametrize(
    ("status", "kind", "attempts"), [(503, "ServerError", 2), (429, "RateLimitError", 1)]
)
def test_the_modes_agree_on_an_error_in_the_middle_of_a_stream(project, monkeypatch, status, kind, attempts):
    monkeypatch.setattr("voice_eval_pipeline.faults.FIRST_BACKOFF_SECONDS", 0.01)
    entry = {"stt": [{"at_ms": 0, "type": "error", "message": SAID, "status_code": status}]}
    results = [result for pair in both_modes(project, entry, execution={"retries": 1}) for result in pair]
    assert [(result["error"]["type"], result["attempts"]) for result in results] == [(kind, attempts)] * 8
