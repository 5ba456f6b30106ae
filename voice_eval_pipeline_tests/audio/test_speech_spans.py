import csv

import numpy as np
import pytest

from voice_eval_pipeline.audio.decoding import Sound, read_clip
from voice_eval_pipeline.audio.speech_end import find_speech_end_ms
from voice_eval_pipeline.audio.speech_spans import LevelMeter, find_speech, measure_levels
from voice_eval_pipeline_tests.project import CHECKOUT
from voice_eval_pipeline_tests.voices import RATE, tape

SPANS = [(1003, 2500), (4000, 4300)]
SPEECH = CHECKOUT.parent / "shared/data/speech"


def levels(samples):
    return measure_levels(Sound(samples.astype(np.float32), RATE))


def edges(samples, far=None):
    return np.ravel(find_speech(levels(samples), None if far is None else levels(far))).tolist()


def about(spans, ms=12):
    return pytest.approx(np.ravel(spans).tolist(), abs=ms)


@pytest.mark.parametrize(("dbfs", "noise"), [(-22, None), (-22, -60), (-22, -38), (-42, None), (-42, -60)])
def test_speech_is_found_to_a_few_milliseconds(dbfs, noise):
    assert edges(tape(6, SPANS, dbfs, noise)) == about(SPANS)


@pytest.mark.parametrize("dbfs", [-60, -45, -30])
def test_hiss_alone_is_not_speech(dbfs):
    assert edges(tape(20, [], noise_dbfs=dbfs)) == []


def test_hiss_that_pads_a_reply_in_digital_silence_is_not_speech():
    samples = tape(4, [(1300, 2500)])
    samples[8000:10_400] = tape(1, [], noise_dbfs=-45)[:2400]
    assert edges(samples) == about([(1300, 2500)])


def test_hum_an_offset_and_clicks_are_not_speech():
    seconds = np.arange(6 * RATE) / RATE
    hum = sum(0.01 * np.sin(2 * np.pi * 50 * harmonic * seconds) for harmonic in (1, 3, 5, 7))
    samples = tape(6, SPANS, noise_dbfs=-60) + hum + 0.05
    samples[[4000, 26_000]] = 0.9
    assert edges(samples) == about(SPANS)


def test_noise_that_grows_during_a_call_is_not_speech():
    samples = tape(9, SPANS, noise_dbfs=-60)
    samples[3 * RATE :] += tape(6, [], noise_dbfs=-40, seed=1)
    assert edges(samples) == about(SPANS)


@pytest.mark.parametrize(("gain", "delay_ms"), [(0, 0), (0.05, 30), (0.3, 123), (0.4, 600)])
def test_the_other_sides_echo_is_not_speech_and_talking_over_it_is(gain, delay_ms):
    agent, said = tape(14, [(2000, 6000), (8000, 12_000)], seed=1), [(500, 1500), (10_500, 13_000)]
    reflections = np.roll(agent, delay_ms * 8) + 0.3 * np.roll(agent, delay_ms * 8 + 300)
    assert edges(tape(14, said, noise_dbfs=-55) + gain * reflections, agent) == about(said, 40)


def test_the_size_of_the_blocks_changes_nothing():
    samples, meter = tape(6, SPANS, noise_dbfs=-50), LevelMeter(RATE)
    for block in np.split(samples, [0, 7, 90, 5000, 5001, 30_003]):
        meter.add(block)
    assert find_speech(meter.levels()) == find_speech(levels(samples))


@pytest.mark.parametrize("count", [0, 1, 200, 900])
def test_a_tape_too_short_to_hold_a_word_has_none(count):
    samples = np.zeros(count)
    samples[:100] = 0.5
    assert edges(samples, samples) == []


@pytest.mark.skipif(not SPEECH.exists(), reason="needs the human recordings in ../shared/data/speech")
def test_human_speech_ends_where_a_neural_detector_says():
    with (SPEECH / "manifest.csv").open(encoding="utf-8") as manifest:
        clips = [read_clip(SPEECH / row["file"]) for row in csv.DictReader(manifest)][::4]
    apart = [find_speech(measure_levels(c.at_rate(RATE)))[-1].end_ms - find_speech_end_ms(c) for c in clips]
    assert np.median(np.abs(apart)) < 80
