"""Audio as users save it."""

import io
import struct

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.audio import decoding
from voice_eval_pipeline.audio.decoding import UnreadableAudio, decode, inspect_clip, read_clip


def tone(rate, seconds=1, level=0.4):
    return level * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


def encoded(samples, rate, container="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=container, subtype=subtype)
    return file.getvalue()


@pytest.mark.parametrize(
    ("container", "subtype", "rate", "channels"),
    [
        ("WAV", "PCM_16", 44_100, 2),
        ("WAVEX", "PCM_24", 48_000, 2),
        ("WAV", "FLOAT", 48_000, 1),
        ("WAV", "PCM_U8", 11_025, 1),
        ("WAV", "ULAW", 8000, 1),
        ("WAV", "ALAW", 8000, 1),
        ("FLAC", "PCM_24", 44_100, 2),
        ("MP3", "MPEG_LAYER_III", 44_100, 2),
        ("OGG", "VORBIS", 44_100, 1),
        ("OGG", "OPUS", 48_000, 2),
    ],
)
def test_any_format_keeps_its_length_pitch_and_level(tmp_path, container, subtype, rate, channels):
    # The name says nothing true about the content.
    path = tmp_path / "clip.wav"
    path.write_bytes(encoded(np.tile(tone(rate), (channels, 1)).T, rate, container, subtype))
    samples = np.frombuffer(read_clip(path).at_rate(16_000).pcm(), "<i2") / 32768
    assert (inspect_clip(path).seconds, len(samples)) == (1, 16_000)
    assert np.abs(np.fft.rfft(samples)).argmax() == 440
    assert samples.std() == pytest.approx(0.4 / np.sqrt(2), rel=0.03)


def test_a_voice_on_one_channel_is_kept():
    sound = decode(encoded(np.column_stack([np.zeros(8000), tone(8000)]), 8000))
    assert sound.samples == pytest.approx(tone(8000) / 2, abs=1e-4)


def test_16_bit_audio_is_sent_untouched():
    pcm = np.array([-32768, -1, 0, 1, 32767], "<i2")
    assert decode(encoded(pcm, 16_000)).pcm() == pcm.tobytes()


def test_a_float_file_beyond_full_scale_is_turned_down_and_not_clipped(tmp_path):
    (tmp_path / "loud.wav").write_bytes(encoded(tone(8000, level=20_000), 8000, subtype="FLOAT"))
    assert read_clip(tmp_path / "loud.wav").samples == pytest.approx(tone(8000, level=1), abs=1e-4)


@pytest.mark.parametrize("stated", [0, 2048, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_piped_wav_is_read_to_its_end_whatever_its_header_says(stated):
    whole, size = encoded(tone(16_000), 16_000), struct.pack("<I", stated)
    assert decode(whole[:4] + size + whole[8:40] + size + whole[44:]).pcm() == whole[44:]


def test_tags_after_a_wavs_samples_are_not_sound():
    whole = encoded(tone(16_000), 16_000)
    assert decode(whole + b"LIST" + struct.pack("<I", 8) + b"INFOjunk").seconds == 1


def test_a_piped_flac_that_states_no_length_is_read():
    data = bytearray(encoded(tone(16_000), 16_000, "FLAC"))
    data[22:26] = bytes(4)
    assert decode(bytes(data)).seconds == 1


@pytest.mark.parametrize("cut", [0, 20], ids=["whole", "cut mid-frame"])
def test_a_piped_mp3_whose_bit_rate_falls_is_read_to_its_end(cut):
    hiss = np.random.default_rng(0).normal(0, 0.2, 12_000)
    data = encoded(np.concatenate([hiss, tone(24_000, 2.5)]), 24_000, "MP3")
    without_xing = data[data.index(data[:2], 4) : len(data) - cut]
    assert decode(without_xing).seconds == pytest.approx(3, abs=0.06)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "does not exist"),
        (b"", "is not readable audio"),
        (b"ID3 is not enough", "is not readable audio"),
        (encoded(np.zeros(0), 16_000), "holds no audio"),
        (encoded(np.array([0, np.nan]), 16_000, subtype="FLOAT"), "not numbers"),
        (encoded(np.zeros(200_000), 8000, "FLAC"), "longer than the limit"),
    ],
    ids=["missing", "empty", "text", "header alone", "nan", "too long"],
)
def test_what_cannot_be_used_says_why(tmp_path, monkeypatch, content, problem):
    monkeypatch.setattr(decoding, "MAX_SECONDS", 5)
    if content is not None:
        (tmp_path / "clip").write_bytes(content)
    with pytest.raises(UnreadableAudio, match=problem):
        inspect_clip(tmp_path / "clip")
