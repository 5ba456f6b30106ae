"""Where a reply becomes audible, in every codec."""

import io

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.audio.decoding import wav_header
from voice_eval_pipeline.audio.reply import decode_reply, holds_no_samples

RATE = 24_000
# 200 ms of silence, then 800 ms of sound.
SPEECH = np.concatenate([np.zeros(4800), 0.3 * np.cos(np.arange(19_200) * 0.1)])


def encoded(container, subtype):
    file = io.BytesIO()
    soundfile.write(file, SPEECH, RATE, format=container, subtype=subtype)
    return file.getvalue()


@pytest.mark.parametrize(
    ("codec", "container", "subtype", "error_ms"),
    [
        ("wav", "WAV", "PCM_16", 0),
        ("wav", "RAW", "PCM_16", 0),
        ("linear16", "RAW", "PCM_16", 0),
        ("linear16", "WAV", "PCM_16", 0),
        ("linear16", "FLAC", "PCM_16", 0),
        ("mulaw", "RAW", "ULAW", 0),
        ("mulaw", "WAV", "ULAW", 0),
        ("alaw", "RAW", "ALAW", 0),
        ("flac", "FLAC", "PCM_16", 0),
        ("mp3", "MP3", "MPEG_LAYER_III", 10),
        ("opus", "OGG", "OPUS", 10),
    ],
)
def test_the_leading_silence_and_length_of_what_the_server_really_sent(codec, container, subtype, error_ms):
    data = encoded(container, subtype)
    reply = decode_reply([data[:1001], data[1001:]], codec, RATE)
    assert reply.description.lead_silence_ms == pytest.approx(200, abs=error_ms)
    assert sum(reply.chunk_ms) == pytest.approx(1000)
    assert not reply.description.clipped


def test_a_header_holds_no_sound_and_its_rate_wins():
    header = wav_header(8000)
    assert decode_reply([header[:20], header[20:], bytes(1600)], "wav", RATE).chunk_ms == [0, 0, 100]
    flac = encoded("FLAC", "PCM_16")
    assert decode_reply([flac[:42], flac[42:]], "flac", RATE).chunk_ms == [0, pytest.approx(1000)]
    assert holds_no_samples([header])
    assert not holds_no_samples([header, bytes(2)])


@pytest.mark.parametrize("codec", ["aac", "mp3"])
def test_audio_that_cannot_be_decoded_has_no_description(codec):
    assert decode_reply([b"\xff\xf1\x50\x80" + bytes(500)], codec, RATE) is None
