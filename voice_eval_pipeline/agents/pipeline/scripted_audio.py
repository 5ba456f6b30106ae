"""Reply audio for a fixture, which states only how many bytes came when."""

import io
from itertools import accumulate, pairwise

import numpy as np
import soundfile

from voice_eval_pipeline.audio.decoding import WAV_HEADER_BYTES, wav_header
from voice_eval_pipeline.audio.reply import RAW_CODECS
from voice_eval_pipeline.suite.fixture import TtsScript

TONE_HZ, TONE_LEVEL = 440, 0.25
# The vendor's default of 128 kbit/s.
COMPRESSED_BYTES_PER_MS = 16
CONTAINERS = {"mp3": ("MP3", "MPEG_LAYER_III"), "flac": ("FLAC", "PCM_16"), "opus": ("OGG", "OPUS")}
OPUS_RATE = 24000


def chunk_durations(script: TtsScript, codec: str, rate: int) -> list[float]:
    """Milliseconds of sound in each chunk."""
    bytes_per_ms = RAW_CODECS[codec][1] * rate / 1000 if codec in RAW_CODECS else COMPRESSED_BYTES_PER_MS
    header = WAV_HEADER_BYTES if codec == "wav" else 0
    durations = []
    for chunk in script.chunks:
        durations.append(
            max(0, chunk.bytes - header) / bytes_per_ms if chunk.audio_ms is None else chunk.audio_ms
        )
        header = max(0, header - chunk.bytes)
    return durations


def scripted_audio(script: TtsScript, codec: str, rate: int) -> list[bytes]:
    """A tone after the script's lead silence, cut into its chunks."""
    sizes = [chunk.bytes for chunk in script.chunks]
    total = sum(sizes)
    if codec in RAW_CODECS:
        subtype, width = RAW_CODECS[codec]
        sizes = _raw_sizes(script, codec, rate)
        total = sum(sizes)
        tone = _encoded_tone(total // width + 1, script, rate, "RAW", subtype)
        data = ((wav_header(rate) if codec == "wav" else b"") + tone)[:total]
    elif codec in CONTAINERS and total:
        rate = OPUS_RATE if codec == "opus" else rate
        frames = round(sum(chunk_durations(script, codec, rate)) * rate / 1000)
        data = _encoded_tone(frames + 1, script, rate, *CONTAINERS[codec])
    else:
        data = bytes(total)
    cuts = [0, *(end * len(data) // (total or 1) for end in accumulate(sizes))]
    return [data[start:end] for start, end in pairwise(cuts)]


def _raw_sizes(script: TtsScript, codec: str, rate: int) -> list[int]:
    """Raw audio plays for as long as it is large, so a stated `audio_ms` decides a chunk's size."""
    header, sizes = WAV_HEADER_BYTES if codec == "wav" else 0, []
    for chunk in script.chunks:
        size = chunk.bytes
        if chunk.audio_ms is not None:
            size = round(chunk.audio_ms * rate / 1000) * RAW_CODECS[codec][1]
            size += header if size or chunk.bytes else 0
        sizes.append(size)
        header = max(0, header - size)
    return sizes


def _encoded_tone(frames: int, script: TtsScript, rate: int, container: str, subtype: str) -> bytes:
    seconds = np.arange(frames) / rate - script.lead_silence_ms / 1000
    tone = TONE_LEVEL * np.cos(2 * np.pi * TONE_HZ * seconds) * (seconds >= 0)
    encoded = io.BytesIO()
    soundfile.write(encoded, tone, rate, format=container, subtype=subtype)
    return encoded.getvalue()
