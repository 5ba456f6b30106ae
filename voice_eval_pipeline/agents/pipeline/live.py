"""A pipeline's turns against real endpoints, on the clock."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.clock import Stopwatch
from voice_eval_pipeline.agents.interface import Session
from voice_eval_pipeline.agents.listening import FramedClip, Listener, cut, transcribe
from voice_eval_pipeline.agents.log import Attempt, Job
from voice_eval_pipeline.agents.pipeline.turn import Conversation, no_audio, timed_out
from voice_eval_pipeline.agents.prices import billed_seconds
from voice_eval_pipeline.audio.reply import Reply, decode_reply, holds_no_samples, join_replies
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.providers.clients import Address, Clients
from voice_eval_pipeline.providers.protocols import (
    ChatDelta,
    ChatMessage,
    StageRequest,
    SttStream,
    Tokens,
    Voice,
)
from voice_eval_pipeline.providers.settings import StageSettings, Stt, Tts
from voice_eval_pipeline.records.result import RequestIds, Usage
from voice_eval_pipeline.records.turn import Event, EventKind
from voice_eval_pipeline.suite.file import SuiteFile, voice_language
from voice_eval_pipeline.suite.fixture import SimulatedTurn

# The later sentences of a long reply wait their turn, so that it does not open a connection for each.
MAX_SENTENCES_AT_ONCE = 4


class PipelineSession(Session):
    def __init__(self, file: SuiteFile, addresses: Mapping[StageSettings, Address], clips: Clips) -> None:
        self._file, self._clips, self._clients = file, clips, Clients(addresses)
        self._keys = {address.key for address in addresses.values() if address.key}
        self._framed_clips: list[FramedClip | None] = []
        self._turns: list[_LiveStages] = []
        # Closing takes a round trip, so a turn's sockets are closed off its clock.
        self._sockets = AsyncExitStack()

    async def prepare(self, job: Job) -> None:
        settings = self._file.pipelines[job.key.variant].stt

        def cut_clips() -> list[FramedClip | None]:
            stt, rate, paced = self._clients.stt(settings), settings.sample_rate, settings.realtime_pacing
            return [
                cut(self._clips.on_the_line(turn, rate), settings, stt, turn.speech_end_ms, paced=paced)
                if turn.stated.audio
                else None
                for turn in job.turns
            ]

        has_audio = any(job.seconds)
        self._framed_clips = await asyncio.to_thread(cut_clips) if has_audio else [None] * len(job.turns)

    async def converse(self, attempt: Attempt) -> None:
        pipeline = self._file.pipelines[attempt.job.key.variant]
        conversation, self._turns = Conversation(attempt, pipeline), []
        for framed in self._framed_clips:
            await self._sockets.aclose()
            await self._clients.warm_up(self._file.stages_of(pipeline))
            self._turns.append(_LiveStages(self._file, attempt, self._clients, self._sockets, framed))
            await self._turns[-1].run(conversation)

    async def finish(self, attempt: Attempt) -> None:
        turns, self._turns = self._turns, []
        examining = asyncio.create_task(asyncio.to_thread(lambda: [turn.examine_reply() for turn in turns]))
        try:
            await self._sockets.aclose()
            replies = await asyncio.shield(examining)
            for turn, reply in zip(turns, replies, strict=True):
                if reply and (check := self._file.suite.intelligibility):
                    await turn.check_reply(reply, check.stt)
        finally:
            # An interrupted conversation is kept, and would pass whatever its unexamined replies held.
            await examining
            attempt.hide(self._keys)
        if attempt.failed:
            self._clients.forget_connections()

    async def aclose(self) -> None:
        await self._sockets.aclose()
        await self._clients.aclose()


@dataclass
class _VoiceRequest:
    call: StageRequest
    chunks: list[bytes] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)


class _LiveStages:
    def __init__(
        self,
        file: SuiteFile,
        attempt: Attempt,
        clients: Clients,
        sockets: AsyncExitStack,
        framed: FramedClip | None,
    ) -> None:
        self._file, self._attempt, self._clients, self._sockets = file, attempt, clients, sockets
        self._framed, self._log = framed, attempt.begin_turn()
        self._case, self._pipeline = attempt.job.case, file.pipelines[attempt.job.key.variant]
        self._stt_call = self._call(file.recognition_language(self._case, self._pipeline))
        self._llm_call = self._call(self._case.language)
        self._voice_call = self._call(voice_language(self._case, self._pipeline.tts))
        self._clock, self._deadline = Stopwatch(), asyncio.timeout(file.suite.execution.timeout_seconds)
        self._stream: SttStream | None = None
        self._voice: Voice | None = None
        self._speeches: list[_VoiceRequest] = []
        self._speaking: list[asyncio.Task[None]] = []
        self._room_to_speak = asyncio.Semaphore(MAX_SENTENCES_AT_ONCE)

    async def run(self, conversation: Conversation) -> None:
        log = self._log
        try:
            async with self._deadline:
                if tts := self._pipeline.tts:
                    log.stage = "tts"
                    voice = self._clients.tts(tts).open(self._voice_call)
                    self._voice = await self._sockets.enter_async_context(voice)
                self._clock = Stopwatch()
                await conversation.take_turn(log, self)
        except TimeoutError:
            if self._stream and log.stage == "stt":
                self._stream.raise_if_refused()
            raise timed_out(log.stage, self._file.suite.execution.timeout_seconds) from None
        finally:
            spoken = self._speeches[0].call.request_id if self._speeches else None
            log.request_ids = RequestIds(self._stt_call.request_id, self._llm_call.request_id, spoken)
            for task in self._speaking:
                task.cancel()
            await asyncio.gather(*self._speaking, return_exceptions=True)

    async def commit(self, usage: Usage) -> None:
        """Waiting for money is kept out of the timings, and out of the time-out."""
        for task in self._speaking:
            # No more is paid for once a sentence has failed.
            if task.done() and (fault := task.exception()):
                self._log.stage = "tts"
                raise fault
        waited, deadline = Stopwatch(), self._deadline.when()
        self._deadline.reschedule(None)
        await self._attempt.commit(self._log, usage)
        self._deadline.reschedule(deadline and deadline + waited.now() / 1000)
        self._own_time(waited.now())

    async def listen(self) -> None:
        assert self._framed
        log, stt = self._log, self._clients.stt(self._pipeline.stt)
        self._stream = await self._sockets.enter_async_context(stt.open(self._stt_call))
        if stt.streams:
            log.mark("stt_connected", self._clock.now())
        log.usage.audio_seconds = billed_seconds(log.turn.seconds)
        scripted = self._file.suite.mode == "simulated" and bool(log.turn.stated.reference)
        with log.free_if_unserved(audio_seconds=log.usage.audio_seconds):
            await Listener(
                stt, self._stream, self._stt_call, self._framed, log, self._clock, scripted
            ).listen()
        if (detected := self._stt_call.detected_language) and self._case.language == UNKNOWN:
            self._voice_call.language = voice_language(self._case, self._pipeline.tts, detected)

    async def chat(
        self, messages: Sequence[ChatMessage], request: int, most: Tokens
    ) -> AsyncGenerator[tuple[float, ChatDelta], None]:
        assert self._pipeline.llm
        call = self._llm_call = self._call(self._case.language, request)
        arrived = self._mark_request("llm_request", call, request, excluded=not self._speeches)
        with self._log.free_if_unserved(llm_prompt_tokens=most.prompt, llm_completion_tokens=most.completion):
            async with aclosing(self._clients.llm(self._pipeline.llm).reply(messages, call)) as deltas:
                async for delta in deltas:
                    yield (arrived := self._clock.at(call.arrived_at)), delta
        # Waiting for the stream to close is the instrument's own doing.
        self._own_time(self._clock.now() - arrived)

    def say(self, text: str) -> None:
        request = len(self._speeches)
        speech = _VoiceRequest(self._call(self._voice_call.language, request))
        self._mark_request("tts_request", speech.call, request, excluded=not request)
        self._speeches.append(speech)
        self._speaking.append(asyncio.create_task(self._speak(text, speech, request)))

    async def finish_speaking(self) -> None:
        for task in self._speaking:
            await task

    def examine_reply(self) -> Reply | None:
        """After the clock has stopped. It blocks, and fails the turn if the reply cannot be played."""
        if self._pipeline.tts and self._speeches and not self._log.fault:
            try:
                return self._decode(self._pipeline.tts)
            except Fault as fault:
                self._log.fault = fault
        return None

    async def check_reply(self, reply: Reply, settings: Stt) -> None:
        """A check that fails leaves its score empty, and the report says so."""
        stt, call = self._clients.stt(settings), self._call(self._voice_call.language, checks_reply=True)
        log, allowed = self._log, self._file.suite.execution.timeout_seconds
        try:
            heard = await transcribe(reply.sound, settings, stt, call, self._attempt, log, allowed)
            log.spoken.heard_response = heard
        except Fault as fault:
            fault.message = f"checking the spoken reply: {fault.message}"
            self._attempt.check_fault = fault

    async def _speak(self, text: str, speech: _VoiceRequest, request: int) -> None:
        assert self._voice
        log, clock = self._log, self._clock
        with log.free_if_unserved(tts_characters=len(text)):
            async with self._room_to_speak, aclosing(self._voice.speak(text, speech.call)) as chunks:
                async for chunk in chunks:
                    if chunk:
                        speech.arrivals.append(clock.at(speech.call.arrived_at))
                        speech.chunks.append(chunk)
        if holds_no_samples(speech.chunks):
            raise no_audio()
        log.mark("tts_first_byte", speech.arrivals[0], size := sum(map(len, speech.chunks)), request)
        log.mark("tts_done", clock.now(), request=request)
        log.usage.tts_bytes += size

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

    def _mark_request(self, kind: EventKind, call: StageRequest, request: int, *, excluded: bool) -> float:
        """A call's time starts when it leaves. Building it is the instrument's own work."""
        began = self._clock.now()
        building, sent = Event("pause", began, 0), Event(kind, began, request=request)
        self._log.events += (building, sent) if excluded else (sent,)

        def leave() -> None:
            sent.at_ms = self._clock.now()
            building.value = sent.at_ms - began

        call.on_leaving = leave
        return began

    def _own_time(self, ms: float) -> None:
        """Once the first sentence has been sent on, nothing that follows delays the first sound."""
        if not self._speeches:
            self._log.mark("pause", self._clock.now(), ms)

    def _call(self, language: str, request: int = 0, *, checks_reply: bool = False) -> StageRequest:
        if self._file.suite.mode != "simulated":
            return StageRequest(language, {})
        return StageRequest(language, SimulatedTurn(self._log.turn.key, checks_reply, request).header())
