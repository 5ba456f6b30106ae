"""Where a reply becomes audible, in every codec."""

import io
import tracemalloc

import numpy as np
import pytest
import soundfile

from voice_eval_pipeline.audio.decoding import wav_header
from voice_eval_pipeline.audio.reply import decode_reply, holds_no_samples
from voice_eval_pipeline.faults import Fault

RATE = 24_000
# 200 ms of silence, then 800 ms of sound.
SPEECH = np.concatenate([np.zeros(4800), 0.3 * np.cos(np.arange(19_200) * 0.1)])


def encoded(container, subtype, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, SPEECH, rate, format=container, subtype=subtype)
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
        ("wav", "MP3", "MPEG_LAYER_III", 10),
        ("mulaw", "MP3", "MPEG_LAYER_III", 10),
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


@pytest.mark.parametrize("rate", [8000, 22_050, 44_100])
def test_mp3_of_every_version_is_told_from_pcm(rate):
    assert decode_reply([encoded("MP3", "MPEG_LAYER_III", rate)], "linear16", RATE).sound.rate == rate


@pytest.mark.parametrize("start", [b"\xff\xfb\x90\x00", b"\xff\xf3\x44\xc4", b"\xff\xf1\x50\x80", b"UUUU"])
@pytest.mark.parametrize(("codec", "subtype"), [("linear16", "PCM_16"), ("mulaw", "ULAW"), ("alaw", "ALAW")])
def test_raw_audio_that_starts_as_a_frame_or_a_word_does_is_still_raw(start, codec, subtype):
    data = start + encoded("RAW", subtype)[4:]
    assert decode_reply([data], codec, RATE).sound.seconds == 1


def test_aac_is_let_through_unread_only_where_it_was_asked_for():
    frames = (b"\xff\xf1\x50\x80\x0c\x9f" + bytes(94)) * 5
    assert decode_reply([frames], "aac", RATE) is None
    for codec in ("mp3", "wav"):
        with pytest.raises(Fault, match=f"cannot be played as {codec}"):
            decode_reply([frames], codec, RATE)


@pytest.mark.parametrize("codec", ["wav", "linear16", "mulaw", "mp3", "aac"])
@pytest.mark.parametrize("text", ["upstream connect error " * 50, '{"error":"त्रुटि"}' * 99, "<html>\r\n"])
def test_text_is_not_audio(codec, text):
    with pytest.raises(Fault, match="text as audio"):
        decode_reply([text.encode()], codec, RATE)


@pytest.mark.parametrize("rate", [8000, 24_000])
def test_a_small_flac_that_decodes_to_half_an_hour_is_refused_in_little_memory(rate):
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", rate, 1, format="FLAC", compression_level=0) as flac:
        for _ in range(29):
            flac.write(np.zeros(60 * rate, np.int16))
    tracemalloc.start()
    try:
        with pytest.raises(Fault, match="10 minutes"):
            decode_reply([file.getvalue()], "flac", RATE)
        assert tracemalloc.get_traced_memory()[1] < 150 * 2**20
    finally:
        tracemalloc.stop()
