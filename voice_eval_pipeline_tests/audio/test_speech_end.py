"""The true end of speech."""

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.audio.decoding import Sound, read_clip
from voice_eval_pipeline.audio.speech_end import detector_version, find_speech_end_ms
from voice_eval_pipeline_tests.project import CHECKOUT, read_json
from voice_eval_pipeline_tests.vendor import turn

RATE = 16_000


@pytest.fixture(scope="module")
def words():
    """Synthesised speech, trimmed to its last loud sample."""
    samples = read_clip(CHECKOUT / "suites/demo/audio/en-parcel.ogg").at_rate(RATE).samples
    return samples[: np.flatnonzero(np.abs(samples) > 0.02)[-1]]


def hiss(seconds, level=0.001):
    return np.random.default_rng(0).normal(0, level, RATE * seconds).astype(np.float32)


@pytest.mark.parametrize("rate", [8000, 16_000, 48_000])
def test_the_end_is_that_of_the_last_words_and_not_of_a_pause_or_the_clip(words, rate):
    spoken = np.concatenate([words, hiss(1), words])
    found = find_speech_end_ms(Sound(np.concatenate([spoken, hiss(2)]), RATE).at_rate(rate))
    assert found == pytest.approx(len(spoken) / RATE * 1000, abs=16)


def test_silence_and_noise_hold_no_speech():
    for samples in (hiss(1, 0), hiss(2, 0.05), hiss(1)[:100]):
        assert find_speech_end_ms(Sound(samples, RATE)) is None


def test_it_is_found_once_for_a_clip_and_a_stated_end_wins(project, words):
    for name in ("one.wav", "copy.wav"):
        soundfile.write(project.suites / name, words, RATE)
    cases = [{"audio": name, "speech_end_ms": None} for name in ("one.wav", "copy.wav")] + [
        {"speech_end_ms": 30}
    ]
    suite = project.mock_suite(cases, [turn()] * 3)
    project.run(suite)
    (cached,) = (project.data / "cache" / detector_version()).iterdir()
    # A planted value shows that the second run reads the cache and detects nothing.
    found = read_json(cached)["data"]["at_ms"]
    cached.write_text(cached.read_text().replace(str(found), "130.0"))
    assert [r["latency_ms"]["endpointing"] for r in project.run(suite)[1]["results"]] == [200, 200, 300]
