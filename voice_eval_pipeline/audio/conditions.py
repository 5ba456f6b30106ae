"""A clip as it would arrive over a worse line. The same seed gives the same samples."""

import io
import zlib
from typing import Self

import numpy as np
import soundfile
from pydantic import Field, model_validator

from voice_eval_pipeline.audio.decoding import Samples, Sound, decode
from voice_eval_pipeline.fields import Count, FilePath, Label, Masked, Public, Section, Unsent
from voice_eval_pipeline.records.result import CLEAN

TELEPHONE_RATE = 8000
TELEPHONE_BAND_HZ = (300, 3400)
BAND_EDGE_HZ = 100
PACKET_MS = 20
# A frame this far below the loudest is a pause, and does not count toward the level of the speech.
PAUSE_BELOW_DB = 30


class Condition(Section):
    """A degraded line. Its parts apply in the order of these keys."""

    name: Public[Label]
    noise_snr_db: Public[float | None] = Field(None, ge=-20, le=80)
    noise_file: Unsent[Masked[FilePath | None]] = Field(None, description="Else the noise is generated.")
    gain_db: Public[float] = Field(0, ge=-60, le=0)
    telephone: Public[bool] = Field(False, description="300 to 3400 Hz, through 8 kHz mu-law.")
    packet_loss: Public[float] = Field(0, ge=0, lt=1, description="The share of 20 ms packets that is lost.")
    seed: Public[Count] = 0

    @property
    def degrades(self) -> bool:
        return self.noise_snr_db is not None or bool(self.gain_db or self.telephone or self.packet_loss)

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.noise_file and self.noise_snr_db is None:
            raise ValueError("noise_file needs noise_snr_db, which says how loud it is")
        if self.name == CLEAN and self.degrades:
            raise ValueError(f"{CLEAN} names the untouched line; choose another name")
        if self.name != CLEAN and not self.degrades:
            raise ValueError("changes nothing; set telephone, noise_snr_db, packet_loss or gain_db")
        return self


def degrade(sound: Sound, condition: Condition, identity: str, noise: Sound | None = None) -> Sound:
    """`identity` names the case and repetition, so that every variant hears the very same audio."""
    if not condition.degrades:
        return sound
    random = np.random.default_rng([condition.seed, zlib.crc32(identity.encode())])
    line = sound
    if condition.telephone:
        line = _band_limited(sound.at_rate(TELEPHONE_RATE))
    samples = line.samples
    if condition.noise_snr_db is not None:
        hiss = Sound(_noise(line, noise, random), line.rate)
        # Both are measured inside the band, so that the stated ratio is the one that is delivered.
        hiss = _band_limited(hiss) if condition.telephone else hiss
        wanted = speech_power(line) / 10 ** (condition.noise_snr_db / 10)
        samples = samples + hiss.samples * np.float32(np.sqrt(wanted / (np.mean(hiss.samples**2) or 1)))
    samples = samples * np.float32(10 ** (condition.gain_db / 20))
    # Turned down rather than clipped, which would be a distortion that nobody asked for.
    line = Sound(samples / max(1.0, float(np.abs(samples).max())), line.rate)
    if condition.telephone:
        line = _through_mu_law(line)
    if condition.packet_loss:
        size = line.rate * PACKET_MS // 1000
        kept = random.random(len(line.samples) // size + 1) >= condition.packet_loss
        line = Sound(line.samples * np.repeat(kept, size)[: len(line.samples)], line.rate)
    return line.at_rate(sound.rate)


def speech_power(sound: Sound) -> float:
    """Mean power while someone speaks, so that a clip's silences do not change its noise."""
    size = min(len(sound.samples), sound.rate * PACKET_MS // 1000)
    frames = sound.samples[: len(sound.samples) // size * size].reshape(-1, size)
    power = (frames.astype(np.float64) ** 2).mean(axis=1)
    return float(power[power >= power.max() / 10 ** (PAUSE_BELOW_DB / 10)].mean())


def _noise(line: Sound, recording: Sound | None, random: np.random.Generator) -> Samples:
    if recording is None:
        return random.standard_normal(len(line.samples), dtype=np.float32)
    source = recording.at_rate(line.rate).samples
    # Never from a gap in the recording, since silence cannot be turned up to the stated level.
    start: int = random.choice(
        np.flatnonzero(np.abs(source) >= np.abs(source).max() / 10 ** (PAUSE_BELOW_DB / 20))
    )
    return np.take(source, start + np.arange(len(line.samples)), mode="wrap")


def _band_limited(sound: Sound) -> Sound:
    # Padded, so that the filter's ringing does not wrap round to the other end.
    size = len(sound.samples) + sound.rate // 10
    low, high = TELEPHONE_BAND_HZ
    edges = [low - BAND_EDGE_HZ, low, high, high + BAND_EDGE_HZ]
    gain = np.interp(np.fft.rfftfreq(size, 1 / sound.rate), edges, [0, 1, 1, 0])
    filtered = np.fft.irfft(np.fft.rfft(sound.samples, size) * gain, size)
    return Sound(filtered[: len(sound.samples)].astype(np.float32), sound.rate)


def _through_mu_law(sound: Sound) -> Sound:
    encoded = io.BytesIO()
    soundfile.write(encoded, sound.samples, sound.rate, format="WAV", subtype="ULAW")
    return decode(encoded.getvalue())
