"""When the STT stage ends. The server waits on frames, never on the clock, so the order is certain."""

import json
import threading
from socket import create_server
from types import SimpleNamespace

import pytest
from websockets.server import ServerProtocol
from websockets.sync.server import serve

from voice_eval_pipeline.agents import listening
from voice_eval_pipeline.agents.attempt import EventLog
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.providers.protocols import Signal
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline_tests.providers.server import FLUSH, Close, Received
from voice_eval_pipeline_tests.providers.stacks import END, START, call, data, kinds, results, settings

# Speech fills the first frame, and half a minute of silence follows.
LONG_TAIL = {"clip_ms": 30_000, "speech_end_ms": 20}
SPOKEN = Received(2)


def listen(server, steps, provider="sarvam", **clip):
    server.reply = steps
    return call(server, settings("stt", provider), **clip)[0]


def at(log, kind):
    return [event.at_ms for event in log.events if event.kind == kind][-1]


@pytest.mark.parametrize(
    "steps",
    [
        [START, SPOKEN, END, data("one two")],
        [START, SPOKEN, data("one two"), END],
        [SPOKEN, END, data("one two")],
        [START, START, SPOKEN, END, data("one two")],
        [START, SPOKEN, END, START, data("one"), 0.05, END, data("two")],
        [START, SPOKEN, END, START, END, data("one"), 0.05, data("two")],
    ],
    ids=["usual", "transcript first", "no start", "start twice", "segment open", "two owed"],
)
def test_the_stage_ends_with_the_last_transcript_and_not_with_the_trailing_silence(server, steps):
    log = listen(server, steps, **LONG_TAIL)
    assert log.spoken.transcript == "one two"
    assert not {"audio_end", "stt_overdue"} & set(kinds(log))


def test_deepgrams_repeated_starts_and_empty_finals_do_not_hold_the_reply_back(server):
    start = {"type": "SpeechStarted"}
    steps = [start, SPOKEN, results("", ends=True), start, results("one"), results("two", ends=True)]
    log = listen(server, steps, "deepgram", **LONG_TAIL)
    assert (log.spoken.transcript, kinds(log).count("vad_end")) == ("one two", 1)
    assert "audio_end" not in kinds(log)


def test_a_late_result_for_an_earlier_pause_does_not_end_the_stage(server):
    one, two = results("one", ends=True), results("two", ends=True)
    steps = [Received(11), one | {"start": 0, "duration": 0.05}, 0.05, two | {"start": 0.05, "duration": 0.2}]
    log = listen(server, steps, "deepgram", clip_ms=30_000, speech_end_ms=200)
    assert (log.spoken.transcript, "audio_end" in kinds(log)) == ("one two", False)
    assert [event.value for event in log.events if event.kind == "vad_end"] == [150, None]


def test_words_that_are_still_partial_are_owed_though_the_segment_has_had_a_transcript():
    log = EventLog(TurnKey("c", 1, "v", "clean"))
    end = listening.EndOfTurn(log, paced=True, has_speech=True, confirms_end=False)
    for signal in (Signal("start"), Signal("transcript", "one"), Signal("partial", "tw")):
        end.hear(signal, 0)
    assert end.patience_seconds == listening.OWED_SECONDS
    end.hear(Signal("transcript", "two"), 0)
    assert end.patience_seconds == listening.QUIET_SECONDS


def test_a_pause_before_the_true_end_of_speech_does_not_end_the_stage(server):
    steps = [START, END, data("one"), FLUSH, START, END, data("two")]
    log = listen(server, steps, clip_ms=1500, speech_end_ms=1500)
    assert log.spoken.segments == ["one", "two"]


def test_audio_goes_no_sooner_than_a_microphone_would_have_it_and_is_then_flushed(server):
    log = listen(server, [START, FLUSH, END, data("one")], clip_ms=210, speech_end_ms=150)
    assert len(server.seen[0].frames) == 11 + 1
    assert at(log, "audio_end") - at(log, "speech_end") >= 59
    assert at(log, "audio_end") < at(log, "vad_end")


def test_a_transcript_that_is_owed_is_awaited_beyond_the_quiet_period(server, monkeypatch):
    monkeypatch.setattr(listening, "QUIET_SECONDS", 0.001)
    for steps in ([START, FLUSH, END, 0.1, data("late")], [FLUSH, 0.1, data("late"), Close()]):
        assert listen(server, steps, speech_end_ms=40).spoken.transcript == "late"


@pytest.mark.parametrize(
    ("provider", "steps"),
    [("sarvam", [START, END, data("one"), START, END]), ("deepgram", [results("one")])],
)
def test_a_transcript_that_never_comes_is_marked_overdue(server, monkeypatch, provider, steps):
    monkeypatch.setattr(listening, "OWED_SECONDS", 1)
    log = listen(server, steps, provider)
    assert log.spoken.transcript == "one"
    assert at(log, "stt_overdue") - at(log, "audio_end") >= 999


def test_silence_ends_after_the_quiet_period_with_nothing_heard(server, monkeypatch):
    monkeypatch.setattr(listening, "QUIET_SECONDS", 0.05)
    log = listen(server, [])
    assert kinds(log) == ["audio_end", "stt_done"]
    assert at(log, "stt_done") - at(log, "audio_end") >= 49


@pytest.mark.parametrize("code", [1000, None])
def test_a_close_without_complaint_after_the_last_transcript_is_no_failure(code):
    def answer(socket):
        while "flush" not in socket.recv():
            pass
        socket.send(json.dumps(data("one")))
        socket.close(code)

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        server.url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        assert listen(server, None, speech_end_ms=40).spoken.transcript == "one"


@pytest.mark.parametrize("after_flush", [False, True])
def test_a_refusal_that_leaves_the_connection_open_is_not_taken_for_silence(after_flush):
    def refuse():
        with listener.accept()[0] as connection:
            protocol = ServerProtocol()
            protocol.receive_data(connection.recv(4096))
            protocol.send_response(protocol.accept(protocol.events_received()[0]))
            connection.sendall(b"".join(protocol.data_to_send()))
            while after_flush and not any(b"flush" in frame.data for frame in protocol.events_received()):
                protocol.receive_data(connection.recv(4096))
            protocol.send_close(1003, "Credits exhausted")
            connection.sendall(b"".join(protocol.data_to_send()))
            while connection.recv(4096):
                pass

    with create_server(("127.0.0.1", 0)) as listener, pytest.raises(Fault) as raised:
        threading.Thread(target=refuse, daemon=True).start()
        listen(SimpleNamespace(url=f"ws://127.0.0.1:{listener.getsockname()[1]}"), None)
    assert raised.value.kind == Kind.QUOTA


def test_a_normal_close_in_the_middle_of_speech_is_a_failure(server):
    with pytest.raises(Fault) as raised:
        listen(server, [START, END, data("one"), Close()], clip_ms=30_000, speech_end_ms=29_000)
    assert raised.value.kind == Kind.TRANSPORT
