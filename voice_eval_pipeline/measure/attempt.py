"""One attempt at one turn, against real endpoints and on the clock."""

import asyncio
from contextlib import AsyncExitStack, aclosing

from msgspec.structs import replace

from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.reply import decode_reply, holds_no_samples
from voice_eval_pipeline.budget.budget import Budget
from voice_eval_pipeline.budget.ledger import Reservation
from voice_eval_pipeline.budget.projection import billed_seconds
from voice_eval_pipeline.budget.rates import Rates
from voice_eval_pipeline.faults import Fault, too_large
from voice_eval_pipeline.measure.clock import LagWatch, Stopwatch
from voice_eval_pipeline.measure.job import Job
from voice_eval_pipeline.measure.listening import Listener
from voice_eval_pipeline.measure.log import TurnLog, no_audio, timed_out
from voice_eval_pipeline.measure.microphone import Recording, cut
from voice_eval_pipeline.providers.clients import Clients
from voice_eval_pipeline.providers.protocols import Call, SttStream
from voice_eval_pipeline.providers.settings import Llm, Stt, Tts
from voice_eval_pipeline.records.result import RequestIds
from voice_eval_pipeline.records.turn import Event, EventKind
from voice_eval_pipeline.suite.file import SuiteFile, voice_language
from voice_eval_pipeline.suite.fixture import SimulatedTurn

MOST_REPLY_CHARACTERS = 100_000
# No tokeniser makes more than one token of a byte; a chat template adds its own few.
TEMPLATE_TOKENS = 128


class Attempt:
    def __init__(self, file: SuiteFile, job: Job, clients: Clients, purse: Budget, rates: Rates) -> None:
        self.log = TurnLog(job)
        self.audio: list[bytes] = []
        # True once the conversation is over, well or badly; an interrupt before that leaves it false.
        self.ended = False
        # Why the spoken reply could not be transcribed. The agent's own turn went well all the same.
        self.check_fault: Fault | None = None
        self._file, self._job, self._clients, self._purse, self._rates = file, job, clients, purse, rates
        self._arrivals: list[float] = []
        self._stream: SttStream | None = None
        self._stt_call = self._call(file.recognition_language(job.case, job.pipeline))
        self._llm_call = self._call(job.case.language)
        self._tts_call = self._call(voice_language(job.case, job.pipeline.tts))

    def spent_inr(self) -> float:
        return self._rates.spend(self.log.usage)

    async def run(self, recording: Recording, hold: Reservation, lag: LagWatch) -> None:
        """A failure is left in the log."""
        log, allowed = self.log, self._file.suite.execution.timeout_seconds
        # The STT socket is closed after the turn, since closing takes a round trip.
        async with AsyncExitStack() as sockets:
            try:
                try:
                    with lag.watching(log):
                        async with asyncio.timeout(allowed):
                            await self._converse(recording, hold, sockets)
                except TimeoutError:
                    if self._stream and log.stage == "stt":
                        self._stream.raise_if_refused()
                    raise timed_out(log.stage, allowed) from None
            except Fault as fault:
                log.fault = fault
            calls = self._stt_call, self._llm_call, self._tts_call
            log.request_ids = RequestIds(*(call.request_id for call in calls))
            self.ended = True
        if self.audio and not log.fault and (tts := self._job.pipeline.tts):
            await self._inspect_reply(tts, hold)

    async def _converse(self, recording: Recording, hold: Reservation, sockets: AsyncExitStack) -> None:
        log, pipeline = self.log, self._job.pipeline
        stt = self._clients.stt(pipeline.stt)
        clock = Stopwatch()
        self._stream = await sockets.enter_async_context(stt.open(self._stt_call))
        if stt.streams:
            log.mark("stt_connected", clock.now())
        log.usage.audio_seconds = billed_seconds(self._job.seconds)
        await Listener(stt, self._stream, recording, log, clock).listen()
        text = log.spoken.transcript
        if text and pipeline.llm:
            text = await self._think(pipeline.llm, hold, clock)
        if text and pipeline.tts:
            await self._speak(text, pipeline.tts, hold, clock)

    async def _think(self, llm: Llm, hold: Reservation, clock: Stopwatch) -> str:
        log, message = self.log, self.log.user_message
        log.stage = "llm"
        most_tokens = len(llm.system_prompt.encode()) + len(message.encode()) + TEMPLATE_TOKENS
        await self._commit(hold, clock, llm_prompt_tokens=most_tokens, llm_completion_tokens=llm.max_tokens)
        pieces: list[tuple[float, str]] = []
        finish_reason, tokens, characters = None, None, 0
        arrived = self._mark_request("llm_request", self._llm_call, clock)
        async with aclosing(
            self._clients.llm(llm).reply([{"role": "user", "content": message}], self._llm_call)
        ) as deltas:
            async for delta in deltas:
                arrived = clock.at(self._llm_call.arrived_at)
                if delta.content:
                    pieces.append((arrived, delta.content))
                    characters += len(delta.content)
                if characters > MOST_REPLY_CHARACTERS:
                    raise too_large(f"{MOST_REPLY_CHARACTERS:,} characters")
                finish_reason, tokens = delta.finish_reason or finish_reason, delta.tokens or tokens
        log.mark("llm_done", arrived)
        # Waiting for the stream to close is the instrument's own doing.
        log.mark("pause", closed := clock.now(), closed - arrived)
        return log.read_reply(llm, pieces, finish_reason, tokens)

    async def _speak(self, text: str, tts: Tts, hold: Reservation, clock: Stopwatch) -> None:
        log = self.log
        log.stage = "tts"
        await self._commit(hold, clock, tts_characters=len(text))
        self._mark_request("tts_request", self._tts_call, clock)
        async with (
            self._clients.tts(tts).open(self._tts_call) as voice,
            aclosing(voice.speak(text, self._tts_call)) as chunks,
        ):
            async for chunk in chunks:
                if chunk:
                    self._arrivals.append(clock.at(self._tts_call.arrived_at))
                    self.audio.append(chunk)
        log.mark("tts_done", clock.now())
        if holds_no_samples(self.audio):
            raise no_audio()
        log.mark("tts_first_byte", self._arrivals[0])
        log.usage.tts_bytes = sum(map(len, self.audio))

    def _mark_request(self, kind: EventKind, call: Call, clock: Stopwatch) -> float:
        """A call's time starts when it leaves. Building it is the instrument's own work."""
        began = clock.now()
        building, request = Event("pause", began, 0), Event(kind, began)
        self.log.events += building, request

        def leave() -> None:
            request.at_ms = clock.now()
            building.value = request.at_ms - began

        call.on_leaving = leave
        return began

    async def _commit(self, hold: Reservation, clock: Stopwatch | None, **units: int) -> None:
        """Counts the next call, once the reservation covers it. A top-up is kept out of the timings."""
        usage = replace(self.log.usage, **units)
        if (needed := self._rates.spend(usage)) > hold.amount_inr:
            paused = Stopwatch()
            await self._purse.top_up(hold, needed)
            if clock:
                self.log.mark("pause", clock.now(), paused.now())
        self.log.usage = usage

    async def _inspect_reply(self, tts: Tts, hold: Reservation) -> None:
        """After the clock has stopped."""
        reply = await asyncio.to_thread(decode_reply, self.audio, tts.codec, tts.sample_rate)
        if reply is None:
            return
        self.log.play(self._arrivals, reply.chunk_ms, reply.description)
        if check := self._file.suite.intelligibility:
            # A check that fails leaves its score empty, and the report says so.
            try:
                await self._commit(hold, None, reply_audio_seconds=billed_seconds(reply.sound.seconds))
                self.log.spoken.heard_response = await self._transcribe(reply.sound, check.stt)
            except Fault as fault:
                fault.message = f"checking the spoken reply: {fault.message}"
                self.check_fault = fault
            except TimeoutError:
                self.check_fault = timed_out("stt", self._file.suite.execution.timeout_seconds)

    async def _transcribe(self, sound: Sound, settings: Stt) -> str:
        stt, heard = self._clients.stt(settings), TurnLog(self._job)
        recording = await asyncio.to_thread(cut, sound, settings, stt, sound.seconds * 1000, paced=False)
        call = self._call(self._tts_call.language, checks_reply=True)
        async with asyncio.timeout(self._file.suite.execution.timeout_seconds), stt.open(call) as stream:
            await Listener(stt, stream, recording, heard, Stopwatch()).listen()
        return heard.spoken.transcript

    def _call(self, language: str, *, checks_reply: bool = False) -> Call:
        simulated = self._file.suite.mode == "simulated"
        return Call(language, SimulatedTurn(self._job.key, checks_reply).header() if simulated else {})
