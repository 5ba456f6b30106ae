"""A pipeline's turns against real endpoints, on the clock."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.interface import Session
from voice_eval_pipeline.agents.listening import FramedClip, Listener, cut
from voice_eval_pipeline.agents.pipeline.turn import Dialogue, no_audio, timed_out
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.audio.reply import Reply, decode_reply, holds_no_samples, join_replies
from voice_eval_pipeline.budget.usage import billed_seconds
from voice_eval_pipeline.callers.caller import Job, Utterance
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.clock import Stopwatch
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.providers.clients import Clients
from voice_eval_pipeline.providers.protocols import (
    ChatDelta,
    ChatMessage,
    StageRequest,
    SttStream,
    Tokens,
    Voice,
)
from voice_eval_pipeline.providers.settings import Tts
from voice_eval_pipeline.records.result import RequestIds
from voice_eval_pipeline.records.turn import Event, EventKind
from voice_eval_pipeline.suite.file import SuiteFile, voice_language
from voice_eval_pipeline.suite.fixture import SimulatedTurn
from voice_eval_pipeline.suite.pipeline import Pipeline

# The later sentences of a long reply wait their turn, so that it does not open a connection for each.
MAX_SENTENCES_AT_ONCE = 4


class PipelineSession(Session):
    def __init__(
        self, file: SuiteFile, pipelines: Mapping[str, Pipeline], servers: Servers, clips: Clips
    ) -> None:
        self._file, self._pipelines, self._servers, self._clips = file, pipelines, servers, clips
        self._clients = Clients(servers.addresses)
        # By the utterance's place.
        self._framed_clips: dict[object, FramedClip] = {}
        self._turns: list[_LiveStages] = []
        # Closing takes a round trip, so a turn's sockets are closed off its clock.
        self._sockets = AsyncExitStack()

    async def prepare(self, job: Job) -> None:
        settings = self._pipelines[job.key.variant].stt
        recorded = [said for said in job.utterances if said.stated.audio]

        def framed(said: Utterance) -> FramedClip:
            sound = self._clips.on_the_line(job.key, said, settings.sample_rate)
            stt = self._clients.stt(settings)
            return cut(sound, settings, stt, said.speech_end_ms, paced=settings.realtime_pacing)

        self._framed_clips = {}
        if recorded:
            self._framed_clips = await asyncio.to_thread(lambda: {s.place: framed(s) for s in recorded})

    async def converse(self, attempt: Attempt) -> None:
        pipeline = self._pipelines[attempt.job.key.variant]
        dialogue, self._turns = Dialogue(attempt, pipeline), []
        while log := await attempt.next_turn():
            await self._sockets.aclose()
            await self._clients.warm_up(self._file.stages_of(pipeline))
            framed = self._framed_clips[log.said.place] if log.said.stated.audio else None
            stages = _LiveStages(
                self._file, pipeline, attempt, self._servers, self._clients, self._sockets, framed
            )
            self._turns.append(stages)
            await stages.run(dialogue)

    async def finish(self, attempt: Attempt) -> None:
        turns, self._turns = self._turns, []

        def examine() -> None:
            for number, turn in enumerate(turns, 1):
                if (reply := turn.examine_reply()) and self._file.suite.intelligibility:
                    attempt.speech[number] = reply.sound

        examining = asyncio.create_task(asyncio.to_thread(examine))
        try:
            await self._sockets.aclose()
            await asyncio.shield(examining)
        finally:
            # An interrupted conversation is kept, and would pass whatever its unexamined replies held.
            await examining
            attempt.hide(self._servers.keys)
        if attempt.failed:
            self._clients.forget_connections()

    async def aclose(self) -> None:
        await self._sockets.aclose()
        await self._clients.aclose()


@dataclass
class _VoiceRequest:
    request: StageRequest
    chunks: list[bytes] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)


class _LiveStages:
    def __init__(
        self,
        file: SuiteFile,
        pipeline: Pipeline,
        attempt: Attempt,
        servers: Servers,
        clients: Clients,
        sockets: AsyncExitStack,
        framed: FramedClip | None,
    ) -> None:
        self._file, self._servers, self._clients, self._sockets = file, servers, clients, sockets
        self._framed, self._log = framed, attempt.logs[-1]
        self._case, self._pipeline = attempt.job.case, pipeline
        self._stt_request = self._request(file.recognition_language(self._case, self._pipeline))
        self._llm_request = self._request(self._case.language)
        self._tts_request = self._request(voice_language(self._case, self._pipeline.tts))
        self._clock, self._deadline = Stopwatch(), asyncio.timeout(file.suite.execution.timeout_seconds)
        self._stream: SttStream | None = None
        self._voice: Voice | None = None
        self._speeches: list[_VoiceRequest] = []
        self._speaking: list[asyncio.Task[None]] = []
        self._room_to_speak = asyncio.Semaphore(MAX_SENTENCES_AT_ONCE)

    async def run(self, dialogue: Dialogue) -> None:
        log = self._log
        try:
            async with self._deadline:
                if tts := self._pipeline.tts:
                    log.stage = "tts"
                    voice = self._clients.tts(tts).open(self._tts_request)
                    self._voice = await self._sockets.enter_async_context(voice)
                self._clock = Stopwatch()
                await dialogue.take_turn(log, self)
        except TimeoutError:
            if self._stream and log.stage == "stt":
                self._stream.raise_if_refused()
            raise timed_out(log.stage, self._file.suite.execution.timeout_seconds) from None
        finally:
            spoken = self._speeches[0].request.request_id if self._speeches else None
            log.request_ids = RequestIds(self._stt_request.request_id, self._llm_request.request_id, spoken)
            for task in self._speaking:
                task.cancel()
            await asyncio.gather(*self._speaking, return_exceptions=True)

    async def commit(self, **units: int) -> None:
        """Counts the next request. Any wait for money is kept out of the timings and the time-out."""
        for task in self._speaking:
            # No more is paid for once a sentence has failed.
            if task.done() and (fault := task.exception()):
                self._log.stage = "tts"
                raise fault
        waited, deadline = Stopwatch(), self._deadline.when()
        self._deadline.reschedule(None)
        await self._log.commit(**units)
        self._deadline.reschedule(deadline and deadline + waited.now() / 1000)
        self._own_time(waited.now())

    async def listen(self) -> None:
        assert self._framed
        log, stt = self._log, self._clients.stt(self._pipeline.stt)
        self._stream = await self._sockets.enter_async_context(stt.open(self._stt_request))
        if stt.streams:
            log.mark("stt_connected", self._clock.now())
        log.add(audio_seconds=(seconds := billed_seconds(log.said.seconds)))
        scripted = self._file.suite.mode == "simulated" and bool(log.said.stated.reference)
        with log.free_if_unserved(audio_seconds=seconds):
            await Listener(
                stt, self._stream, self._stt_request, self._framed, log, self._clock, scripted
            ).listen()
        if (detected := self._stt_request.detected_language) and self._case.language == UNKNOWN:
            self._tts_request.language = voice_language(self._case, self._pipeline.tts, detected)

    async def chat(
        self, messages: Sequence[ChatMessage], request: int, most: Tokens
    ) -> AsyncGenerator[tuple[float, ChatDelta], None]:
        assert self._pipeline.llm
        outgoing = self._llm_request = self._request(self._case.language, request)
        arrived = self._mark_request("llm_request", outgoing, request, excluded=not self._speeches)
        with self._log.free_if_unserved(llm_prompt_tokens=most.prompt, llm_completion_tokens=most.completion):
            async with aclosing(self._clients.llm(self._pipeline.llm).reply(messages, outgoing)) as deltas:
                async for delta in deltas:
                    yield (arrived := self._clock.at(outgoing.arrived_at)), delta
        # Waiting for the stream to close is the instrument's own doing.
        self._own_time(self._clock.now() - arrived)

    def say(self, text: str) -> None:
        request = len(self._speeches)
        speech = _VoiceRequest(self._request(self._tts_request.language, request))
        self._mark_request("tts_request", speech.request, request, excluded=not request)
        self._speeches.append(speech)
        self._speaking.append(asyncio.create_task(self._speak(text, speech, request)))

    async def finish_speaking(self) -> None:
        for task in self._speaking:
            await task

    def examine_reply(self) -> Reply | None:
        """Decodes the reply, off the clock. It blocks, and fails the turn if the reply cannot be played."""
        if self._pipeline.tts and self._speeches and not self._log.fault:
            try:
                return self._decode(self._pipeline.tts)
            except Fault as fault:
                self._log.fault = fault
        return None

    async def _speak(self, text: str, speech: _VoiceRequest, request: int) -> None:
        assert self._voice
        log, clock = self._log, self._clock
        with log.free_if_unserved(tts_characters=len(text)):
            async with self._room_to_speak, aclosing(self._voice.speak(text, speech.request)) as chunks:
                async for chunk in chunks:
                    if chunk:
                        speech.arrivals.append(clock.at(speech.request.arrived_at))
                        speech.chunks.append(chunk)
        if holds_no_samples(speech.chunks):
            raise no_audio()
        log.mark("tts_first_byte", speech.arrivals[0], size := sum(map(len, speech.chunks)), request)
        log.mark("tts_done", clock.now(), request=request)
        log.add(tts_bytes=size)

    def _decode(self, tts: Tts) -> Reply | None:
        log, pieces = self._log, []
        retained = self._file.suite.output.retain_audio
        for speech in self._speeches:
            if piece := decode_reply(speech.chunks, tts.codec, tts.sample_rate):
                pieces.append(piece)
        if len(pieces) < len(self._speeches):
            log.audio = b"".join(chunk for each in self._speeches for chunk in each.chunks if retained)
            return None
        for request, (speech, piece) in enumerate(zip(self._speeches, pieces, strict=True)):
            for at_ms, ms in zip(speech.arrivals, piece.chunk_ms, strict=True):
                if ms:
                    log.mark("tts_audio", at_ms, ms, request)
        reply = join_replies(pieces)
        log.sound = reply.description
        if retained:
            log.audio = reply.as_one_file([b"".join(each.chunks) for each in self._speeches], tts.codec)
        return reply

    def _mark_request(
        self, kind: EventKind, outgoing: StageRequest, request: int, *, excluded: bool
    ) -> float:
        """Marks a request, which is timed from when it leaves. Building it is the instrument's own work."""
        began = self._clock.now()
        building, sent = Event("pause", began, 0), Event(kind, began, request=request)
        self._log.events += (building, sent) if excluded else (sent,)

        def leave() -> None:
            sent.at_ms = self._clock.now()
            building.value = sent.at_ms - began

        outgoing.on_leaving = leave
        return began

    def _own_time(self, ms: float) -> None:
        """Excludes the instrument's own time, until the first sentence has been sent to be spoken."""
        if not self._speeches:
            self._log.mark("pause", self._clock.now(), ms)

    def _request(self, language: str, number: int = 0) -> StageRequest:
        return StageRequest(language, self._servers.headers(SimulatedTurn(self._log.key, request=number)))
