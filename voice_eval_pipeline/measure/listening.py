"""The STT stage: audio goes out as a microphone would send it, until the caller has been heard out.

The reply may start once an END_SPEECH that came after the true end of speech has its transcript, and no
segment is open. If the clip ends first it is flushed; then a transcript that is owed is awaited, and when
none is owed a short quiet ends the stage.
"""

import asyncio
from contextlib import suppress

from voice_eval_pipeline.faults import Fault, ended_early, too_large
from voice_eval_pipeline.measure.clock import Stopwatch
from voice_eval_pipeline.measure.log import TurnLog
from voice_eval_pipeline.measure.microphone import Recording
from voice_eval_pipeline.providers.protocols import Signal, SpeechToText, SttStream

OWED_SECONDS = 5.0
QUIET_SECONDS = 0.8
MOST_TRANSCRIPT_CHARACTERS = 100_000
MOST_SIGNALS = 100_000


class Listener:
    def __init__(
        self, stt: SpeechToText, stream: SttStream, recording: Recording, log: TurnLog, clock: Stopwatch
    ) -> None:
        self._stt, self._stream, self._recording, self._log, self._clock = stt, stream, recording, log, clock
        self._patience = asyncio.timeout(None)
        self._speech_sent = self._flushed = self._finished = self._transcript_came_early = False
        self._segment_open = self._ever_started = self._ended_after_speech = self._answered = False
        self._transcripts_owed = self._characters = 0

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
            if self._transcripts_owed or self._stt.confirms_end:
                self._log.mark("stt_overdue", self._clock.now())
        self._log.mark("stt_done", self._clock.now())

    async def _speak(self, opened_ms: float) -> None:
        recording, log, clock = self._recording, self._log, self._clock
        speech_end_ms = recording.speech_end_ms
        if recording.paced and speech_end_ms is not None:
            log.mark("speech_end", opened_ms + speech_end_ms)
        # A connection that cannot be written to explains itself to the reader.
        with suppress(Fault):
            for due_ms, frame in recording.frames:
                if recording.paced:
                    await clock.until(opened_ms + due_ms)
                    log.pacing_error_ms = max(log.pacing_error_ms or 0, clock.now() - opened_ms - due_ms)
                await self._stream.send(frame)
                self._speech_sent = speech_end_ms is not None and due_ms >= speech_end_ms
            log.mark("audio_end", clock.now())
            self._speech_sent = self._flushed = True
            await self._stream.flush()
            self._renew_patience()

    async def _read(self) -> None:
        while not self._heard_out:
            signals = await self._stream.receive()
            now = self._clock.now()
            for signal in signals:
                self._log.hear(signal, now)
                self._note(signal)
            if signals:
                self._renew_patience()

    def _note(self, signal: Signal) -> None:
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
                self._ended_after_speech = self._speech_sent
            case "transcript":
                self._transcript_came_early = not self._transcripts_owed
                self._transcripts_owed = max(0, self._transcripts_owed - 1)
                self._answered = self._speech_sent
                self._characters += len(signal.text)
            case "finished" if self._flushed:
                self._finished = True
            case "closed":
                if not self._flushed or self._stt.confirms_end or self._something_is_owed:
                    raise ended_early()
                self._finished = True
        if self._characters > MOST_TRANSCRIPT_CHARACTERS or len(self._log.events) > MOST_SIGNALS:
            raise too_large(f"{MOST_TRANSCRIPT_CHARACTERS:,} characters or messages in a transcript")

    @property
    def _heard_out(self) -> bool:
        # Unpaced audio is all sent at once, so an END_SPEECH may belong to any pause in it.
        ended = self._recording.paced and self._ended_after_speech
        return self._finished or (ended and not self._segment_open and not self._transcripts_owed)

    @property
    def _something_is_owed(self) -> bool:
        # Without VAD signals, only the clip itself says that there is speech to transcribe.
        unannounced = (
            not self._ever_started and not self._answered and self._recording.speech_end_ms is not None
        )
        return self._transcripts_owed > 0 or unannounced or self._stt.confirms_end

    def _renew_patience(self) -> None:
        """An upload is one request, so only the turn's own time-out applies to it."""
        if self._flushed and self._stt.streams and not self._patience.expired():
            seconds = OWED_SECONDS if self._something_is_owed else QUIET_SECONDS
            self._patience.reschedule(asyncio.get_running_loop().time() + seconds)
