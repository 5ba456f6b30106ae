"""The STT stage: audio goes out as a microphone would send it, until the caller has been heard out."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from voice_eval_pipeline.agents.attempt import EventLog
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.budget.usage import Meter, billed_seconds
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault, Kind, ended_early, too_large
from voice_eval_pipeline.providers.protocols import Signal, SpeechToText, StageRequest, SttStream
from voice_eval_pipeline.providers.settings import Stt
from voice_eval_pipeline.records.turn import EventKind, TurnKey

OWED_SECONDS = 5.0
QUIET_SECONDS = 0.8
# The end of speech may have been found this much too late, which is less than any word.
SPEECH_END_ERROR_MS = 100
MAX_TRANSCRIPT_CHARACTERS = 100_000
MAX_SIGNALS = 100_000
# What an agent's own voice detector would wait before it uploads to an API that does not stream.
DEFAULT_SILENCE_MS = 500

_EVENT_BY_SIGNAL: dict[str, EventKind] = {"start": "vad_start", "end": "vad_end", "partial": "stt_partial"}


class EndOfTurn:
    """Decides when the caller has been heard out. It has no clock, so every mode feeds it alike.

    The reply may start once an END_SPEECH that came after the true end of speech has its transcript, and no
    segment is open. If the clip ends first it is flushed; then a transcript that is owed is awaited, and when
    none is owed a short quiet ends the stage.
    """

    def __init__(self, log: EventLog, *, paced: bool, has_speech: bool, confirms_end: bool) -> None:
        # Set by whoever sends the audio.
        self.speech_sent = self.flushed = False
        self.speech_end_ms = 0.0
        self._log, self._paced, self._has_speech, self._confirms_end = log, paced, has_speech, confirms_end
        self._finished = self._transcript_came_early = self._partial_pending = False
        self._segment_open = self._ever_started = self._ended_after_speech = self._answered = False
        self._transcripts_owed = self._characters = 0

    def hear(self, signal: Signal, at_ms: float) -> None:
        """Partial transcripts are timed, and their text is dropped."""
        # How much speech is left after an END_SPEECH, if the vendor says what audio it covers.
        left_ms = 0.0 if signal.audio_ms is None else self.speech_end_ms - signal.audio_ms
        early = left_ms > SPEECH_END_ERROR_MS
        if kind := _EVENT_BY_SIGNAL.get(signal.kind):
            self._log.mark(kind, at_ms, left_ms if early else None)
        match signal.kind:
            case "start":
                # A detector may fire again inside a segment, which still gets one transcript.
                self._transcripts_owed += not self._segment_open
                self._segment_open = self._ever_started = True
                self._ended_after_speech = self._transcript_came_early = False
            case "end":
                # A server that sends no START_SPEECH announces a segment only by its end.
                self._transcripts_owed += not self._segment_open and not self._transcript_came_early
                self._segment_open = self._transcript_came_early = False
                self._ended_after_speech = self.speech_sent and not early
            case "partial":
                self._partial_pending = self._partial_pending or bool(signal.text)
            case "transcript":
                self._log.spoken.segments.append(signal.text)
                self._log.mark("stt_transcript", at_ms, len(signal.text))
                self._transcript_came_early = not self._transcripts_owed
                self._transcripts_owed = max(0, self._transcripts_owed - 1)
                self._answered, self._partial_pending = self.speech_sent, False
                self._characters += len(signal.text)
            case "finished" if self.flushed:
                self._finished = True
            case "closed":
                if not self.flushed or self._something_is_owed:
                    raise ended_early()
                self._finished = True
        if self._characters > MAX_TRANSCRIPT_CHARACTERS or len(self._log.events) > MAX_SIGNALS:
            raise too_large(f"{MAX_TRANSCRIPT_CHARACTERS:,} characters or messages in a transcript")

    @property
    def heard_out(self) -> bool:
        # Unpaced audio is all sent at once, so an END_SPEECH may belong to any pause in it.
        ended = self._paced and self._ended_after_speech
        return self._finished or (ended and not self._segment_open and not self._transcripts_owed)

    @property
    def patience_seconds(self) -> float:
        """How long to wait for the next signal, once the audio has been flushed."""
        return OWED_SECONDS if self._something_is_owed else QUIET_SECONDS

    def give_up(self, at_ms: float) -> None:
        if self._transcripts_owed or self._partial_pending or self._confirms_end:
            self._log.mark("stt_overdue", at_ms)

    @property
    def _something_is_owed(self) -> bool:
        # Without VAD signals, only the clip itself says that there is speech to transcribe.
        unannounced = not self._ever_started and not self._answered and self._has_speech
        return self._transcripts_owed > 0 or self._partial_pending or unannounced or self._confirms_end


@dataclass(frozen=True, slots=True)
class FramedClip:
    """A clip cut into encoded frames, before the clock starts."""

    # Each frame, after the time at which a microphone would have it: the end of its audio.
    frames: list[tuple[float, bytes]]
    paced: bool
    speech_end_ms: float | None


def cut(
    sound: Sound, settings: Stt, stt: SpeechToText, speech_end_ms: float | None, *, paced: bool
) -> FramedClip:
    rate = settings.sample_rate
    pcm, size = sound.at_rate(rate).pcm(), 2 * (rate * settings.chunk_ms // 1000)
    length_ms = len(pcm) / 2 / rate * 1000
    if speech_end_ms is not None:
        speech_end_ms = min(speech_end_ms, length_ms)
    if not stt.streams:
        # The whole clip goes, so that no word is lost, but its trailing silence is not waited out.
        silence_ms = DEFAULT_SILENCE_MS if settings.vad.silence_ms is None else settings.vad.silence_ms
        due = length_ms if speech_end_ms is None else min(length_ms, speech_end_ms + silence_ms)
        return FramedClip([(due, stt.encode(pcm))], paced, speech_end_ms)
    frames = [
        (min(length_ms, (start + size) / 2 / rate * 1000), stt.encode(pcm[start : start + size]))
        for start in range(0, len(pcm), size)
    ]
    return FramedClip(frames, paced, speech_end_ms)


class Listener:
    """Sends a clip to a real recogniser, and passes its signals to `EndOfTurn` as they arrive."""

    def __init__(
        self,
        stt: SpeechToText,
        stream: SttStream,
        request: StageRequest,
        framed: FramedClip,
        log: EventLog,
        clock: Stopwatch,
        scripted_speech: bool = False,
    ) -> None:
        self._stt, self._stream, self._framed, self._log, self._clock = stt, stream, framed, log, clock
        self._request, self._patience = request, asyncio.timeout(None)
        has_speech = scripted_speech or framed.speech_end_ms is not None
        self._end = EndOfTurn(log, paced=framed.paced, has_speech=has_speech, confirms_end=stt.confirms_end)

    async def listen(self) -> None:
        try:
            async with self._patience:
                speaker = asyncio.create_task(self._speak(self._clock.now()))
                try:
                    await self._read()
                finally:
                    speaker.cancel()
        except TimeoutError:
            self._stream.raise_if_refused()
            self._end.give_up(self._clock.now())
        self._log.mark("stt_done", self._clock.now())

    async def _speak(self, opened_ms: float) -> None:
        framed, log, clock, end = self._framed, self._log, self._clock, self._end
        speech_end_ms = framed.speech_end_ms
        end.speech_end_ms = speech_end_ms or 0.0
        if framed.paced and speech_end_ms is not None:
            log.mark("speech_end", opened_ms + speech_end_ms)
        # If sending fails, `_read` meets the real cause and raises it.
        with suppress(Fault):
            for due_ms, frame in framed.frames:
                if framed.paced:
                    await clock.until(opened_ms + due_ms)
                    log.pacing_error_ms = max(log.pacing_error_ms or 0, clock.now() - opened_ms - due_ms)
                await self._stream.send(frame)
                end.speech_sent = speech_end_ms is not None and due_ms >= speech_end_ms
            log.mark("audio_end", clock.now())
            end.speech_sent = end.flushed = True
            await self._stream.flush()
            self._renew_patience()

    async def _read(self) -> None:
        while not self._end.heard_out:
            signals = await self._stream.receive()
            now = self._clock.at(self._request.arrived_at)
            for signal in signals:
                self._end.hear(signal, now)
            if signals:
                self._renew_patience()

    def _renew_patience(self) -> None:
        """An upload is one request, so only the turn's own time-out applies to it."""
        if self._end.flushed and self._stt.streams and not self._patience.expired():
            self._patience.reschedule(asyncio.get_running_loop().time() + self._end.patience_seconds)


async def transcribe(
    sound: Sound,
    settings: Stt,
    stt: SpeechToText,
    request: StageRequest,
    meter: Meter,
    timeout_seconds: float,
) -> str:
    """The words of an agent's spoken reply. It is sent all at once, and is not timed."""
    log, seconds = EventLog(TurnKey("", 0, "", "")), billed_seconds(sound.seconds)
    framed = await asyncio.to_thread(cut, sound, settings, stt, sound.seconds * 1000, paced=False)
    await meter.commit(reply_audio_seconds=seconds)
    try:
        with meter.free_if_unserved(reply_audio_seconds=seconds):
            async with asyncio.timeout(timeout_seconds), stt.open(request) as stream:
                await Listener(stt, stream, request, framed, log, Stopwatch()).listen()
    except TimeoutError:
        raise Fault(Kind.TIMEOUT, f"its {timeout_seconds:g} s ran out") from None
    # Half of a reply could pass for one that said nothing forbidden.
    if any(event.kind == "stt_overdue" for event in log.events):
        raise Fault(Kind.TIMEOUT, "the rest of its transcript never came")
    return log.spoken.transcript
