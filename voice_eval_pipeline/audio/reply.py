"""What a synthesised reply holds: how much sound each chunk brought, and where it becomes audible."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

import numpy as np

from voice_eval_pipeline.audio.decoding import Sound, UnreadableAudio, decode, starts_to_play, wav_data_start
from voice_eval_pipeline.records.turn import ReplySound

# -40 dBFS: above a synthesiser's noise floor and a codec's pre-echo, and far below speech.
AUDIBLE_ABOVE = 0.01
CLIPPED_ABOVE = 0.975
MOST_CLIPPED_SHARE = 0.005
# Codecs without a header: soundfile's name for each, and its bytes per sample. Servers send "wav" so too.
RAW_CODECS = {"wav": ("PCM_16", 2), "linear16": ("PCM_16", 2), "mulaw": ("ULAW", 1), "alaw": ("ALAW", 1)}
UNDECODABLE_CODECS = frozenset({"aac"})
MOST_HEADER_CHUNKS = 16
# A server may ignore the codec that it was asked for, and these bytes as PCM would be loud noise.
CONTAINER_SIGNATURES = (b"ID3\x03", b"ID3\x04", b"OggS", b"fLaC")


@dataclass(frozen=True, slots=True)
class Reply:
    sound: Sound
    # Milliseconds of sound in each chunk.
    chunk_ms: list[float]
    description: ReplySound


def holds_no_samples(chunks: Sequence[bytes]) -> bool:
    size = sum(map(len, chunks))
    return size == 0 or (size < 4096 and wav_data_start(b"".join(chunks)) == size)


def decode_reply(chunks: Sequence[bytes], codec: str, rate: int) -> Reply | None:
    """None when the audio cannot be decoded."""
    data = b"".join(chunks)
    ends = list(accumulate(map(len, chunks)))
    start = wav_data_start(data)
    try:
        if start is None and codec in RAW_CODECS and not data.startswith(CONTAINER_SIGNATURES):
            layout = {"format": "RAW", "subtype": RAW_CODECS[codec][0], "samplerate": rate, "channels": 1}
            sound, start = decode(data, **layout), 0
        else:
            sound = decode(data)
    except UnreadableAudio:
        return None
    if start is None:
        start = _end_of_headers(data, ends)
    # Exact for PCM. A compressed stream is taken to have a steady bit rate after its headers.
    ms_per_byte = sound.seconds * 1000 / (len(data) - start)
    arrived = [max(0, end - start) * ms_per_byte for end in ends]
    chunk_ms = [now - before for before, now in zip([0.0, *arrived], arrived, strict=False)]
    return Reply(sound, chunk_ms, _describe(sound))


def _describe(sound: Sound) -> ReplySound:
    level = np.abs(sound.samples)
    audible = level > AUDIBLE_ABOVE
    lead = float(audible.argmax() * 1000 / sound.rate) if audible.any() else None
    return ReplySound(lead, bool(np.mean(level > CLIPPED_ABOVE) > MOST_CLIPPED_SHARE))


def _end_of_headers(data: bytes, ends: list[int]) -> int:
    """The end of the last chunk at which a compressed stream still decodes to nothing."""
    early = (end for end in ends[:MOST_HEADER_CHUNKS] if end < len(data))
    return max(takewhile(lambda end: not starts_to_play(data[:end]), early), default=0)
