"""What a synthesised reply holds: how much sound each chunk brought, and where it becomes audible."""

import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, takewhile

import numpy as np
import soundfile

from voice_eval_pipeline.audio.containers import mp3_frame, wav_data_start
from voice_eval_pipeline.audio.decoding import Sound, TooLong, UnreadableAudio, decode, starts_to_play
from voice_eval_pipeline.faults import Fault, Kind, too_large
from voice_eval_pipeline.records.turn import ReplySound

# -40 dBFS: above a synthesiser's noise floor and a codec's pre-echo, and far below speech.
AUDIBLE_ABOVE = 0.01
CLIPPED_ABOVE = 0.975
MAX_CLIPPED_SHARE = 0.005
# Codecs without a header: soundfile's name for each, and its bytes per sample. Servers send "wav" so too.
RAW_CODECS = {"wav": ("PCM_16", 2), "linear16": ("PCM_16", 2), "mulaw": ("ULAW", 1), "alaw": ("ALAW", 1)}
HEADED_CODECS = {"wav": ("WAV", "PCM_16"), "flac": ("FLAC", "PCM_16"), "opus": ("OGG", "OPUS")}
UNDECODABLE_CODECS = frozenset({"aac"})
MAX_HEADER_CHUNKS = 16
# A few kilobytes of FLAC can decode to gigabytes. Memory goes by samples, whatever rate the header claims.
MAX_SECONDS, MAX_SAMPLES = 600, 2**24
# A server may ignore the codec that it was asked for, and these bytes as PCM would be loud noise.
CONTAINER = re.compile(rb"ID3[\x02-\x04]\0|OggS|fLaC|\x1a\x45\xdf\xa3|\0\0\0.ftyp", re.DOTALL)
TEXT = re.compile(r"(?=.*[A-Za-z]{3})(?=.*[ <{])[^\0-\x08\x0e-\x1f\x7f\ufffd]+", re.DOTALL)
FRAMES_TO_BE_SURE = 4


@dataclass(frozen=True, slots=True)
class Reply:
    sound: Sound
    # Milliseconds of sound in each chunk.
    chunk_ms: list[float]
    description: ReplySound

    def as_one_file(self, pieces: Sequence[bytes], codec: str) -> bytes:
        """From the files of its sentences. Only a format without a header can simply be joined."""
        if len(pieces) == 1 or codec not in HEADED_CODECS:
            return b"".join(pieces)
        sound, file = self.sound.at_rate(48000) if codec == "opus" else self.sound, io.BytesIO()
        container, subtype = HEADED_CODECS[codec]
        soundfile.write(file, sound.samples, sound.rate, subtype, format=container)
        return file.getvalue()


def join_replies(pieces: Sequence[Reply]) -> Reply:
    """The sentences of one reply, played in order."""
    if len(pieces) == 1:
        return pieces[0]
    rate = pieces[0].sound.rate
    sound = Sound(np.concatenate([piece.sound.at_rate(rate).samples for piece in pieces]), rate)
    return Reply(sound, [ms for piece in pieces for ms in piece.chunk_ms], _describe(sound))


def holds_no_samples(chunks: Sequence[bytes]) -> bool:
    size = sum(map(len, chunks))
    return size == 0 or (size < 4096 and wav_data_start(b"".join(chunks)) == size)


def decode_reply(chunks: Sequence[bytes], codec: str, rate: int) -> Reply | None:
    """None for AAC, which is not decoded. Raises a Fault for anything else that cannot be played."""
    data = b"".join(chunks)
    if TEXT.fullmatch(data[:1024].decode(errors="replace").rstrip("\ufffd")):
        raise Fault(Kind.PROTOCOL, "the server sent text as audio", detail=data.decode(errors="replace"))
    ends = list(accumulate(map(len, chunks)))
    start = wav_data_start(data)
    try:
        if start is None and codec in RAW_CODECS and not (CONTAINER.match(data) or _is_frames(data)):
            layout = {"format": "RAW", "subtype": RAW_CODECS[codec][0], "samplerate": rate, "channels": 1}
            sound, start = decode(data, MAX_SAMPLES, **layout), 0
        else:
            sound = decode(data, MAX_SAMPLES)
        if sound.seconds > MAX_SECONDS:
            raise TooLong
    except TooLong:
        raise too_large(f"{MAX_SECONDS // 60} minutes or {MAX_SAMPLES:,} samples") from None
    except UnreadableAudio:
        if codec in UNDECODABLE_CODECS:
            return None
        raise Fault(Kind.PROTOCOL, f"the reply cannot be played as {codec} or another known codec") from None
    if start is None:
        start = _end_of_headers(data, ends)
    # Exact for PCM. A compressed stream is taken to have a steady bit rate after its headers.
    ms_per_byte = sound.seconds * 1000 / (len(data) - start)
    arrived = [max(0, end - start) * ms_per_byte for end in ends]
    chunk_ms = [now - before for before, now in zip([0.0, *arrived], arrived, strict=False)]
    return Reply(sound, chunk_ms, _describe(sound))


def _is_frames(data: bytes) -> bool:
    """MP3 and AAC have no signature. Quiet PCM can look like one frame, but not like several in a row."""
    position = 0
    for _ in range(FRAMES_TO_BE_SURE):
        if not (length := _frame_length(data[position : position + 6])):
            return False
        position += length
    return True


def _frame_length(header: bytes) -> int:
    if len(header) < 6 or header[0] != 0xFF:
        return 0
    if header[1] in (0xF1, 0xF9) and header[2] >> 6 == 1:
        return int.from_bytes(header[3:]) >> 5 & 0x1FFF
    return mp3_frame(header)[0]


def _describe(sound: Sound) -> ReplySound:
    level = np.abs(sound.samples)
    audible = level > AUDIBLE_ABOVE
    lead = float(audible.argmax() * 1000 / sound.rate) if audible.any() else None
    return ReplySound(lead, bool(np.mean(level > CLIPPED_ABOVE) > MAX_CLIPPED_SHARE))


def _end_of_headers(data: bytes, ends: list[int]) -> int:
    """The end of the last chunk at which a compressed stream still decodes to nothing."""
    early = (end for end in ends[:MAX_HEADER_CHUNKS] if end < len(data))
    return max(takewhile(lambda end: not starts_to_play(data[:end]), early), default=0)
