"""A condition delivers what it states, measured on its output."""

import numpy as np
import pytest

from voice_eval_pipeline.audio.conditions import Condition, degrade
from voice_eval_pipeline.audio.decoding import Sound

RATE = 16_000


def tone(hertz, seconds=2, level=0.1):
    return (level * np.sin(2 * np.pi * hertz * np.arange(RATE * seconds) / RATE)).astype(np.float32)


def through(samples, identity="c/1", noise=None, **line):
    heard = degrade(Sound(samples, RATE), Condition(name="line", **line), identity, noise)
    assert (heard.rate, len(heard.samples)) == (RATE, len(samples))
    return heard.samples


def decibels(samples, reference):
    return 10 * np.log10(np.mean(samples**2) / np.mean(reference**2))


def snr_of_tone(heard):
    """The 1 kHz tone against everything else."""
    power = np.abs(np.fft.rfft(heard)) ** 2
    signal = power[1000 * len(heard) // RATE]
    return 10 * np.log10(signal / (power.sum() - signal))


@pytest.mark.parametrize("snr", [-10, 0, 10, 20])
@pytest.mark.parametrize("line", [{}, {"telephone": True}, {"gain_db": -12}])
def test_noise_is_at_the_stated_ratio(snr, line):
    assert snr_of_tone(through(tone(1000), noise_snr_db=snr, **line)) == pytest.approx(snr, abs=0.5)


def test_a_clips_silences_do_not_change_its_noise():
    clip = np.concatenate([tone(1000), np.zeros(6 * RATE, np.float32)])
    assert snr_of_tone(through(clip, noise_snr_db=10)[: 2 * RATE]) == pytest.approx(10, abs=0.3)


def test_loud_speech_in_loud_noise_is_turned_down_and_not_clipped():
    heard = through(tone(1000, level=0.99), noise_snr_db=0)
    assert np.abs(heard).max() <= 1
    assert snr_of_tone(heard) == pytest.approx(0, abs=0.3)


def test_a_users_noise_is_resampled_and_looped():
    hum = Sound(np.sin(2 * np.pi * 200 * np.arange(22_050) / 44_100).astype(np.float32), 44_100)
    added = through(tone(1000), noise=hum, noise_snr_db=6) - tone(1000)
    assert decibels(tone(1000), added) == pytest.approx(6, abs=0.01)
    assert np.abs(np.fft.rfft(added)).argmax() / 2 == 200


def test_a_gap_in_a_users_noise_never_leaves_a_clip_clean():
    sparse = Sound(np.concatenate([tone(200, 1), np.zeros(30 * RATE, np.float32)]), RATE)
    for seed in range(5):
        added = through(tone(1000), noise=sparse, noise_snr_db=6, seed=seed) - tone(1000)
        assert decibels(tone(1000), added) == pytest.approx(6, abs=0.01)


def test_a_telephone_passes_300_to_3400_hertz_and_nothing_else():
    def gain(hertz):
        return decibels(through(tone(hertz), telephone=True)[2000:-2000] + 1e-9, tone(hertz))

    assert [gain(hertz) for hertz in (300, 1000, 3400)] == pytest.approx([0, 0, 0], abs=0.3)
    assert max(gain(hertz) for hertz in (50, 180, 3600, 5000, 7000)) < -40


def test_a_telephone_adds_the_quantising_noise_of_mu_law():
    assert 30 < snr_of_tone(through(tone(1000), telephone=True)) < 45


def test_gain_and_packet_loss():
    assert decibels(through(tone(1000), gain_db=-20), tone(1000)) == pytest.approx(-20, abs=0.01)
    sent = tone(1000, 60).reshape(-1, 320)
    heard = through(sent.ravel(), packet_loss=0.1).reshape(-1, 320)
    lost = ~heard.any(axis=1)
    assert lost.mean() == pytest.approx(0.1, abs=0.02)
    assert np.array_equal(heard[~lost], sent[~lost])


def test_the_same_seed_and_turn_give_the_same_samples():
    def heard(identity, seed):
        return through(
            tone(1000), identity, seed=seed, noise_snr_db=10, packet_loss=0.1, telephone=True
        ).tobytes()

    assert heard("c/1", 0) == heard("c/1", 0)
    assert len({heard("c/1", 0), heard("c/2", 0), heard("c/1", 1)}) == 3


def test_silence_and_a_clip_shorter_than_a_packet_survive():
    line = {"noise_snr_db": 10, "packet_loss": 0.5, "telephone": True}
    assert not through(np.zeros(RATE, np.float32), **line).any()
    assert np.isfinite(through(tone(1000)[:100], **line)).all()
