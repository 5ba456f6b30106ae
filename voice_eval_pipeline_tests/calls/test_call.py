"""What the caller hears of an agent that clears its audio or hangs up."""

import numpy as np
import pytest

from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.calls.call import TICK_MS, PhoneCall
from voice_eval_pipeline.calls.caller_audio import CallerAudio
from voice_eval_pipeline.metrics.turn_taking import measure_turn
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import CaseTurn
from voice_eval_pipeline_tests.voices import RATE, music, silence, voice

SETTINGS = {"protocol": "twilio", "url": "ws://127.0.0.1:9", "price": "free", "greeting_wait_ms": 0}


def pcm(samples):
    return np.frombuffer(Sound(samples, RATE).pcm(), "<i2")


def hold(steps, stalled=(), busy=()):
    """A call of one turn. `steps` is what the agent does, by the time since the caller's last word.

    At the times in `stalled`, the caller's process does not run. At those in `busy`, it only sends audio.
    """
    call = PhoneCall(PhoneSettings.model_validate(SETTINGS), pcm(silence(1000)), 60)
    question = CallerAudio(Utterance(CaseTurn(audio="a.wav")), pcm(voice(1000)), Span(0, 1000), [])
    for action in (call.say(question), call.finish()):
        call.begin(action)
        while call.is_busy:
            now_ms = call.next_tick_ms
            while call.turns and now_ms - call.turns[0].speech.end_ms in stalled:
                now_ms += TICK_MS
            call.tick(now_ms, TICK_MS)
            step = steps.get(call.now_ms - call.turns[0].speech.end_ms) if call.turns else None
            if isinstance(step, np.ndarray):
                call.playout.play(pcm(step), call.now_ms)
            elif step == "clear":
                call.playout.clear(call.now_ms)
            elif step == "hang up":
                call.agent_hung_up(call.now_ms)
            if not call.turns or call.now_ms - call.turns[0].speech.end_ms not in busy:
                call.think()
    [exchange] = call.exchanges()
    return call, measure_turn(exchange)


@pytest.mark.parametrize(
    ("steps", "length_ms", "cut_off"),
    [
        ({500: voice(3000), 1500: "hang up"}, 1000, True),
        ({500: voice(3000), 3200: "hang up"}, 2700, False),
        ({500: np.concatenate([voice(2000), silence(2000)]), 2600: "hang up"}, 2000, False),
        ({500: voice(4000), 2500: "clear"}, 2000, True),
        ({500: voice(2000), 2500: "clear"}, 2000, False),
        ({100: music(9000), 1600: "clear", 1620: voice(2000)}, 2000, False),
    ],
    ids=[
        "hangs up early",
        "loses a syllable",
        "loses padding",
        "clears itself",
        "clears nothing",
        "clears music",
    ],
)
def test_what_was_dropped_is_not_heard_and_only_speech_is_cut_off(steps, length_ms, cut_off):
    call, taken = hold(steps)
    assert (call.finished, taken.reply_cut_off) == (1, cut_off)
    assert taken.reply_length == pytest.approx(length_ms, abs=100)


def test_a_reply_that_was_sent_and_never_played_is_no_response():
    call, taken = hold({500: voice(3000), 520: "hang up"})
    assert (call.finished, taken.no_response, taken.reply_cut_off) == (1, True, True)


@pytest.mark.parametrize(("after_ms", "seen"), [(2500, True), (3500, False)])
def test_an_agent_has_three_seconds_to_hang_up(after_ms, seen):
    call, _ = hold({500: voice(2000), 2500 + after_ms: "hang up"})
    assert (call.hung_up_at_ms is not None) is seen


def test_the_caller_waits_through_hold_music_for_the_answer():
    _, taken = hold({500: np.concatenate([music(6000), voice(2000)])})
    assert (taken.speech_end_to_audible, taken.reply_length) == pytest.approx((6500, 2000), abs=100)


@pytest.mark.parametrize("pause", [silence(2500), silence(6000), music(5000)], ids=["brief", "long", "music"])
def test_the_caller_waits_for_the_rest_of_a_reply_that_is_already_queued(pause):
    _, taken = hold({500: np.concatenate([voice(3000), pause, voice(2000)])})
    assert (taken.longest_silence, taken.reply_length) == pytest.approx((len(pause) / 8, 5000), abs=400)


@pytest.mark.parametrize("rest", [silence(20_000), music(20_000)], ids=["padding", "music"])
def test_the_caller_does_not_wait_for_queued_audio_that_is_not_speech(rest):
    call, _ = hold({500: np.concatenate([voice(3000), rest])})
    assert call.now_ms < 10_000


@pytest.mark.parametrize("own_fault", [True, False])
def test_gaps_that_the_callers_own_stalls_made_are_not_choppy(own_fault):
    starts = range(500, 4500, 500)
    steps = dict(zip(starts, np.split(voice(400 * len(starts)), len(starts)), strict=True))
    stalled = {start - ms for start in starts for ms in range(TICK_MS, 160, TICK_MS)} if own_fault else ()
    assert hold(steps, stalled)[1].reply_choppy is not own_fault


@pytest.mark.parametrize("is_one_word", [True, False], ids=["a word in pieces", "trimmed prompts"])
def test_audio_that_runs_out_is_choppy_only_inside_a_word(is_one_word):
    pieces = np.split(voice(3000), 5) if is_one_word else [voice(600, seed=3 * n) for n in range(5)]
    for piece in pieces:
        piece[-80:] *= 1 if is_one_word else 0.3
    assert hold(dict(zip(range(500, 4500, 800), pieces, strict=True)))[1].reply_choppy is is_one_word


@pytest.mark.parametrize("held_up", [True, False])
def test_only_a_caller_that_was_held_up_reports_a_delay(held_up):
    call, _ = hold({}, busy=range(1000, 6000) if held_up else ())
    assert (call.turns[0].pacing_error_ms > 3000) is held_up
