"""Telling a voice from other sounds, and how it sounds."""

import csv
import json

import numpy as np
import pytest
import soxr

from voice_eval_pipeline.audio.decoding import Sound, decode, read_clip
from voice_eval_pipeline.audio.speech_spans import Span, find_speech
from voice_eval_pipeline.audio.voice import Tape, VoiceTracker, find_voice, read_tapes
from voice_eval_pipeline.audio.voice_model import _is_plainly_voice
from voice_eval_pipeline.audio.voice_quality import VoiceQuality, find_dropouts
from voice_eval_pipeline.metrics.turn_taking import join_pauses
from voice_eval_pipeline_tests.project import CHECKOUT
from voice_eval_pipeline_tests.voices import RATE, at_level, music, ringing, silence, typing, voice

SHARED = CHECKOUT.parent / "shared/data"
DEMO = CHECKOUT / "suites/demo/audio"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="needs the recordings in ../shared/data")


def pcm(*parts):
    return np.frombuffer(Sound(np.concatenate(parts), RATE).pcm(), "<i2")


def tape_of(*parts):
    return Tape.of(pcm(*parts), RATE)


def edges(*parts, **keys):
    return np.ravel(find_voice(tape_of(*parts), **keys)).tolist()


def read(path, dbfs=-22):
    return at_level(read_clip(path).at_rate(RATE).samples, dbfs)


def as_mulaw(data):
    return decode(data, 2**20, format="RAW", subtype="ULAW", samplerate=RATE, channels=1).samples


SOUNDS = {
    "ringing": ringing(4000),
    "typing": typing(4000),
    "music": music(4000),
    "pcm as mu-law": as_mulaw(pcm(voice(2000)).tobytes()),
    "json as mu-law": as_mulaw(json.dumps({"error": "out of credit " * 600}).encode()),
}


@pytest.mark.parametrize("name", SOUNDS)
def test_another_sound_is_not_a_voice_and_does_not_move_its_start(name):
    sound = SOUNDS[name]
    assert edges(silence(500), sound, silence(500)) == []
    start = len(sound) / 8
    assert edges(sound, voice(1500), silence(500)) == pytest.approx([start, start + 1500], abs=100)


@pytest.mark.parametrize(("ms", "dbfs"), [(150, -22), (300, -45), (3000, -10), (20_000, -22)])
def test_a_voice_keeps_its_sharp_edges(ms, dbfs):
    assert edges(silence(503), voice(ms, dbfs), silence(500)) == pytest.approx([503, 503 + ms], abs=6)


@pytest.mark.parametrize("clip", ["hi-bill", "ta-otp", "te-emi", "bn-parcel", "en-refund"])
def test_words_are_found_whole_even_at_half_speed(clip):
    for samples in (words := read(DEMO / f"{clip}.ogg"), soxr.resample(words, 1, 2)):
        tape = tape_of(samples)
        sounds, speech = find_speech(tape.levels), find_voice(tape)
        assert sum(span.length_ms for span in speech) > 0.75 * sum(span.length_ms for span in sounds)


def test_a_short_word_is_a_voice_if_the_model_is_sure_of_it_briefly_and_then_leans_that_way():
    # The model's probabilities for a synthesiser's "Sure," on a phone line.
    word = np.array([0.58, 0.4, 0.36, 0.97, 0.96, 0.96, 0.96, 0.92, 0.89, 0.8, 0.8, 0.74, 0.74])
    assert _is_plainly_voice(word)
    assert not _is_plainly_voice(word[:9]) and not _is_plainly_voice(word.clip(max=0.85))


def test_a_distant_voice_is_speech_only_when_it_is_the_whole_answer():
    greeting, faint = [voice(1000), silence(1000)], [voice(1500, -48, seed=1), silence(1000)]
    replies = [Span(1500, 9000)]
    assert edges(*greeting, *faint, voice(1000), replies=replies) == pytest.approx(
        [0, 1000, 4500, 5500], abs=15
    )
    assert edges(*greeting, *faint, replies=replies) == pytest.approx([0, 1000, 2000, 3500], abs=15)
    assert edges(*greeting, *faint) == pytest.approx([0, 1000], abs=15)


@needs_shared
@pytest.mark.parametrize("clip", ["hi/common_voice_hi_23849295", "ta/common_voice_ta_21294271"])
@pytest.mark.parametrize("pause_ms", [2000, 2025])
def test_a_faint_answer_after_a_loud_greeting_is_found_whole(clip, pause_ms):
    words = read(SHARED / f"speech/{clip}.mp3", -48)
    tape = tape_of(voice(1000), silence(pause_ms), words, silence(1000))
    _, *answer = find_voice(tape, replies=[Span(2500, tape.length_ms)])
    alone = find_voice(tape_of(silence(500), words, silence(500)))
    assert sum(span.length_ms for span in answer) > 0.9 * sum(span.length_ms for span in alone) > 0


def test_a_faint_answer_after_a_loud_word_is_kept():
    parts = silence(2500), voice(500), silence(700), voice(2000, -48, seed=1), silence(500)
    assert edges(*parts, replies=[Span(2000, 9000)]) == pytest.approx([2500, 3000, 3700, 5700], abs=15)


@pytest.mark.parametrize("answer", [[], [8000, 10_000]], ids=["no answer", "a late answer"])
def test_talk_that_also_went_on_while_the_caller_spoke_is_no_answer(answer):
    talk = np.resize(
        np.concatenate([read(DEMO / f"{clip}.ogg", -46) for clip in ("ta-otp", "te-emi")]), 96_000
    )
    for start, end in [(0, 1500), answer] if answer else [(0, 1500)]:
        talk[start * 8 : end * 8] += voice(end - start)
    assert edges(talk, replies=[Span(4500, 12_000)]) == pytest.approx([0, 1500, *answer], abs=300)


@needs_shared
def test_a_stuttering_voice_is_heard_from_its_start():
    words = read(SHARED / "speech/ta/common_voice_ta_23742945.mp3")
    [start, *_] = edges(words)
    pieces = np.split(words[round(start * 8) :][: 16 * 2000], 16)
    stutter = np.concatenate([np.pad(piece, (0, 1200)) for piece in pieces])
    assert edges(silence(500), stutter)[0] == pytest.approx(500, abs=50)


@pytest.mark.parametrize("every_ms", [100, 700, 5000])
def test_the_tracker_hears_the_same_as_the_call_goes_on(every_ms):
    samples = pcm(
        typing(2000), voice(800), silence(700), music(2400), silence(300), voice(3000), silence(5800)
    )
    tracker = VoiceTracker(RATE)
    for now_ms in range(every_ms, 15_001, every_ms):
        tracker.hear(samples[: now_ms * 8])
    talk = join_pauses(tracker.speech)
    assert np.ravel(talk).tolist() == pytest.approx([2000, 2800, 6200, 9200], abs=150)


def test_levels_are_those_of_the_speech_alone():
    tape = tape_of(silence(2000), voice(1000, -20), silence(2000), voice(1200, -38))
    speech = find_voice(tape)
    quality = VoiceQuality.of(tape, speech)
    assert list(quality.levels.values()) == pytest.approx([-20, -38], abs=0.3)
    assert quality.level_dbfs(speech) == pytest.approx(-38, abs=0.3)


@pytest.mark.parametrize("lost_ms", [8, 20, 80])
def test_lost_audio_is_found(lost_ms):
    samples = voice(3000)
    samples[np.arange(len(samples)) % 2000 < lost_ms * 8] = 0
    found = find_dropouts(Sound(samples, RATE))
    assert len(found) >= 8 and [gap.length_ms for gap in found] == pytest.approx(
        [lost_ms] * len(found), abs=2
    )


def test_a_synthesisers_stop_consonants_are_not_dropouts():
    counts = [len(find_dropouts(Sound(read(clip), RATE))) for clip in sorted(DEMO.iterdir())]
    assert max(counts) <= 2


@needs_shared
@pytest.mark.parametrize(("name", "dbfs"), [("typing", -28), ("music", -24), ("office", -48)])
def test_real_sounds_before_an_answer_are_not_the_answer(name, dbfs):
    sound = read(SHARED / f"sounds/{name}.flac", dbfs)[: 5000 * 8]
    assert edges(sound, voice(2000), silence(500)) == pytest.approx([5000, 7000], abs=100)


@needs_shared
def test_real_callers_are_heard_when_they_begin():
    with (SHARED / "calls/labels.csv").open(encoding="utf-8") as labels:
        onsets = {row["file"]: int(row["caller_onset_ms"]) for row in csv.DictReader(labels)}
    heard = {file: find_voice(*read_tapes(SHARED / "calls" / file)) for file in onsets}
    missed = [
        file for file, spans in heard.items() if all(abs(s.start_ms - onsets[file]) > 150 for s in spans)
    ]
    assert len(missed) <= 1
