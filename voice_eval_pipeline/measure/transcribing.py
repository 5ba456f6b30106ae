"""Transcribing the agent's stored speech, within the run's budget. Nothing here is timed."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple

from msgspec.structs import replace

from voice_eval_pipeline.agents.attempt import hidden
from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.listening import transcribe
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.budget.ledger import Budget
from voice_eval_pipeline.budget.usage import Meter, billed_seconds
from voice_eval_pipeline.faults import Fault, Retries
from voice_eval_pipeline.providers.clients import Clients
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline.providers.settings import Stt
from voice_eval_pipeline.records.turn import SpeechKey, Transcript
from voice_eval_pipeline.suite.fixture import SimulatedTurn


class Speech(NamedTuple):
    """One reply to transcribe. `read` and `keep` block, so they are called in a thread."""

    key: SpeechKey
    language: str
    # The digest that its transcript is stored with.
    transcriber: str
    read: Callable[[], Sound]
    keep: Callable[[Transcript], None]


class Transcriber:
    """Transcribes replies. A failure is stored in place of the transcript, for `--resume` to try again."""

    def __init__(self, agent: Agent, servers: Servers, budget: Budget) -> None:
        self._agent, self._servers, self._budget = agent, servers, budget
        self._execution = agent.file.suite.execution
        # A bad key, or an empty account or budget, which every later request there would meet too.
        self._stopped: dict[Stt, Fault] = {}

    async def run(self, replies: Sequence[Speech]) -> None:
        queue = iter(replies)
        try:
            await asyncio.gather(*(self._work(queue) for _ in replies[: self._execution.concurrency]))
        finally:
            self._budget.close()

    async def _work(self, queue: Iterator[Speech]) -> None:
        async with aclosing(Clients(self._servers.addresses)) as clients:
            for speech in queue:
                transcript = await self._with_retries(speech, clients)
                await asyncio.shield(asyncio.to_thread(speech.keep, transcript))

    async def _with_retries(self, speech: Speech, clients: Clients) -> Transcript:
        stt = self._agent.transcribers[speech.key.conversation.variant]
        retries = Retries(self._execution.retries, asyncio.Event())
        sound, fault = await asyncio.to_thread(speech.read), self._stopped.get(stt)
        while not fault:
            try:
                text = await self._transcribe(speech, sound, stt, clients)
                return Transcript(speech.transcriber, text, billed_seconds(sound.seconds))
            except Fault as failure:
                if retries.allow(failure):
                    await retries.wait()
                else:
                    fault = failure
        if fault.stops_run:
            self._stopped[stt] = fault
        message = f"transcribing the agent's reply: {fault.message}"
        problem = replace(fault.recorded(None), message=message, detail=hidden(fault, self._servers.keys))
        return Transcript(speech.transcriber, problem=problem)

    async def _transcribe(self, speech: Speech, sound: Sound, stt: Stt, clients: Clients) -> str:
        agent, key, meter = self._agent, speech.key.conversation, Meter()
        if agent.file.suite.mode == "live" and (per_minute := agent.turns_per_minute):
            await self._budget.wait_for_slot(stt.facts.vendor.name, per_minute, 1)
        headers = self._servers.headers(SimulatedTurn(replace(key, turn=speech.key.turn), checks_reply=True))
        cost_inr = agent.spend_inr(key.variant, {"reply_audio_seconds": billed_seconds(sound.seconds)})
        async with self._budget.reserved(cost_inr, cost_inr) as reservation:
            try:
                request = StageRequest(speech.language, headers)
                return await transcribe(
                    sound, stt, clients.stt(stt), request, meter, self._execution.timeout_seconds
                )
            finally:
                reservation.spent_inr = agent.spend_inr(key.variant, meter.usage)
