"""The caller's audio, as it was when the suite was checked, and as the line delivers it."""

from collections.abc import Mapping
from functools import lru_cache

from voice_eval_pipeline.audio.conditions import degrade
from voice_eval_pipeline.audio.decoding import ClipFacts, Sound, UnreadableAudio, read_clip
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.callers.voice import VoiceCache
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.records.digests import masked_numbers
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.suite.case import Clip
from voice_eval_pipeline.suite.file import SuiteFile

# Enough for the variants of one case and a noise file. Memory must not grow with the audio sent.
CLIPS_KEPT = 4


class Clips:
    """Reads a suite's clips, in a thread since that blocks. `voices` keeps its typed turns once spoken."""

    def __init__(
        self, file: SuiteFile, facts: Mapping[Clip, ClipFacts], voices: VoiceCache | None = None
    ) -> None:
        self._file, self._facts, self.voices = file, facts, voices
        self.read = lru_cache(CLIPS_KEPT)(self._read)

    def __reduce__(self) -> tuple[object, ...]:
        return Clips, (self._file, self._facts, self.voices)

    def on_the_line(self, key: TurnKey, said: Utterance, rate: int) -> Sound:
        """The utterance under its line condition. Every variant hears the very same samples."""
        condition, sound = self._file.conditions[key.condition], self.read(said.stated.clip, rate)
        noise = self.read(Clip(condition.noise_file), rate) if condition.noise_file else None
        identity = f"{key.case_id}/{key.repetition}" + (f"/{said.place}" if said.place else "")
        return degrade(sound, condition, identity, noise)

    def _read(self, clip: Clip, rate: int) -> Sound:
        """Raises a Fault for a file that has gone or changed, which was neither priced nor fingerprinted."""
        try:
            path, sha256 = self._file.resolve(clip.path), self._facts[clip].sha256
            return read_clip(path, clip.stretch, sha256=sha256).at_rate(rate)
        except UnreadableAudio as error:
            raise Fault(Kind.AUDIO, f"{masked_numbers(clip.path)} {error}") from None
