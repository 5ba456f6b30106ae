"""A turn's events as named instants on one clock, so that every latency is a subtraction.

Time that went only on making sure that nothing more was coming, on building a request or on topping up a
reservation is the instrument's own. It is `excluded`, and comes off every interval that spans it.
"""

from collections.abc import Sequence
from math import inf
from operator import attrgetter

from voice_eval_pipeline.metrics.turn_taking import Exchange, measure_turn
from voice_eval_pipeline.records.result import Breakdown
from voice_eval_pipeline.records.turn import Event, ReplySound

# The longest that a START_SPEECH is taken to trail the audio that caused it.
SIGNAL_DELAY_MS = 300
_LENGTH = attrgetter("value")


def span(start: float | None, end: float | None, less: float = 0) -> float | None:
    """To the microsecond. None without both instants, and 0 where the end came first."""
    if start is None or end is None:
        return None
    return round(ms * 1000) / 1000 if (ms := end - start - less) > 0 else 0.0


class Timeline:
    """Of a turn that succeeded. Instants are in milliseconds, and None where they were not observed."""

    def __init__(self, events: Sequence[Event], sound: ReplySound | None) -> None:
        """`events` are in time order."""
        self.events = events
        self.last = last = {event.kind: event.at_ms for event in events}
        self.first = first = {event.kind: event.at_ms for event in reversed(events)}
        # None for a turn without the events of a call.
        self.exchange = Exchange.from_events(events) if "turn_end" in last else None
        self.call = measure_turn(self.exchange) if self.exchange else None
        self.speech_end = last.get("speech_end")
        self.llm_request, self.tts_request = first.get("llm_request"), first.get("tts_request")
        # When the last of its stages was done. None for a turn whose stages were not seen.
        done = [last[kind] for kind in ("tts_done", "llm_done", "stt_done") if kind in last]
        self.over = max(done) if done else None
        first_bytes = [e.at_ms for e in events if e.kind == "tts_first_byte" and not e.request]
        self.first_byte = first_bytes[0] if first_bytes else None
        audio = [event for event in events if event.kind == "tts_audio" and event.value]
        # How long the reply takes to say.
        self.reply_length = self.call.reply_length if self.call else span(0, sum(map(_LENGTH, audio)) or None)
        self.audible: float | None
        self.stalled: float | None
        self.audible, self.stalled = _playback(audio, sound) if sound else (None, None)
        # When the recogniser saw speech end, when its last words came, and when the reply could have begun.
        self.eos: float | None = None
        self.words: float | None = None
        self.ready: float | None = None
        # The first and the last of those, as a caller would feel them.
        self.endpoint: float | None = None
        self.reply_start = self.speech_end
        # The instrument's own time before the first sound was asked for: since `ready`, and `reply_start`.
        self.excluded = self.unheard = 0.0
        if "pause" in last:
            until = (self.over or 0) if self.tts_request is None else self.tts_request
            self.excluded = sum(e.value or 0 for e in events if e.kind == "pause" and e.at_ms <= until)
            self.unheard = self.excluded
        if "stt_done" in last:
            self._read_recognition()

    @property
    def heard_latency(self) -> float | None:
        """The silence between the caller's last word and the first audible sound."""
        if self.call:
            return self.call.speech_end_to_audible
        return span(self.speech_end, self.audible, self.unheard)

    @property
    def cut_in(self) -> bool | None:
        """Whether the agent began, or the recogniser ended the turn, before the caller's last word."""
        if self.call:
            return self.call.cut_in
        if self.speech_end is None or "stt_done" not in self.last:
            return None
        ended = self.first.get("vad_end")
        if ended is None:
            return False
        if ended < self.speech_end:
            return True
        # Where the vendor says what audio it covers, its value is the speech that was still to come.
        if [event for event in self.events if event.kind == "vad_end" and event.value]:
            return True
        if self.last.get("vad_start", -inf) < ended:
            return False
        # An END_SPEECH that was slow to arrive gives itself away by the words of a further segment, if that
        # began too soon to be anything but the rest of the same speech.
        resumed = next(e.at_ms for e in self.events if e.kind == "vad_start" and e.at_ms >= ended)
        return resumed < min(self.words or 0, self.speech_end + SIGNAL_DELAY_MS)

    def breakdown(self) -> Breakdown | None:
        """Where `heard_latency` went. With overlap, the LLM counts until its first sentence is sent on."""
        start, ready, tts, audible = self.speech_end, self.reply_start, self.tts_request, self.audible
        if start is None or ready is None or tts is None or audible is None:
            return None
        noticed = max(start, self.endpoint or 0)
        llm = 0 if self.llm_request is None else min(self.last["llm_done"], tts) - self.llm_request
        handoff = tts - ready - llm - self.unheard
        parts = noticed - start, ready - noticed, llm, audible - tts, handoff
        return Breakdown(*[span(0, ms) or 0.0 for ms in parts])

    def _read_recognition(self) -> None:
        events, last, done = self.events, self.last, self.last["stt_done"]
        transcripts = [event for event in events if event.kind == "stt_transcript"]
        worded = [event.at_ms for event in transcripts if event.value]
        words, eos = worded[-1] if worded else None, last.get("vad_end")
        if eos is None or (
            words and eos < words and (eos < last.get("vad_start", 0) < words or eos in worded)
        ):
            # The last words came in a segment that no END_SPEECH closed, so speech ended with the clip.
            eos = min(last.get("audio_end", done), done)
        if transcripts and not transcripts[-1].value:
            # Each END_SPEECH is owed one. An empty transcript beyond those only says that no more is coming.
            transcripts = transcripts[: max(1, sum(event.kind == "vad_end" for event in events))]
        ready = max(eos, words or 0, transcripts[-1].at_ms if transcripts else 0)
        self.eos, self.words, self.ready = eos, words, ready
        self.endpoint, transcribed = eos, ready
        if words is not None and words < eos and "vad_start" not in last and "vad_end" not in last:
            # Without VAD signals, the transcript is the sign that speech is over. Later silence is no wait.
            self.endpoint = transcribed = words
        self.reply_start = max(self.speech_end or 0, transcribed)
        went_on = min(done, self.first.get("llm_request", done), self.first.get("tts_request", done))
        self.excluded += went_on - ready
        self.unheard += went_on - self.reply_start


def _playback(audio: Sequence[Event], sound: ReplySound) -> tuple[float | None, float]:
    """When sound is first heard, and how long a player that starts at the first PCM then waits for more."""
    audible, runs_dry_at, played, stalled = None, None, 0.0, 0.0
    # Sentences play in order, whichever came first.
    for event in sorted(audio, key=lambda event: event.request or 0):
        length_ms = event.value or 0
        starts = event.at_ms if runs_dry_at is None else max(event.at_ms, runs_dry_at)
        stalled += 0 if runs_dry_at is None else starts - runs_dry_at
        lead = sound.lead_silence_ms
        if audible is None and lead is not None and lead < played + length_ms - 1e-6:
            audible = starts + max(0.0, lead - played)
        played, runs_dry_at = played + length_ms, starts + length_ms
    return audible, stalled
