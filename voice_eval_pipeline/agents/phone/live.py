"""A worker's calls to a real agent or the simulator, and the transcription of what it said."""

import asyncio
from collections.abc import Mapping

import numpy as np

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.interface import Session
from voice_eval_pipeline.agents.listening import transcribe
from voice_eval_pipeline.agents.log import Attempt, Job, TurnLog
from voice_eval_pipeline.agents.phone.call import PhoneCall
from voice_eval_pipeline.agents.phone.carriers import CARRIERS, Credentials
from voice_eval_pipeline.agents.phone.connection import place_call
from voice_eval_pipeline.agents.phone.turns import bill, caller_of, log_turns, most_call_seconds, replies
from voice_eval_pipeline.agents.phone.utterances import CallerAudio
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.providers.clients import Address, Clients
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline.providers.settings import StageSettings, Stt
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.records.turn import TurnKey
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import SimulatedTurn

# Kept on both sides of a reply, for a soft first or last sound.
MARGIN_MS = 200
INTERRUPTED = "an interrupt came before a call's replies were transcribed; only a new run can check them"


class PhoneSession(Session):
    _audio: CallerAudio
    _call: PhoneCall

    def __init__(
        self,
        file: SuiteFile,
        credentials: Mapping[str, Credentials],
        addresses: Mapping[StageSettings, Address],
        simulator: str | None,
        clips: Clips,
    ) -> None:
        self._file, self._credentials, self._simulator, self._clips = file, credentials, simulator, clips
        self._clients = Clients(addresses)
        self._secrets = {secret for each in credentials.values() for secret in each.secrets}
        self._secrets |= {address.key for address in addresses.values() if address.key}

    async def prepare(self, job: Job) -> None:
        self._audio = await asyncio.to_thread(caller_of, job, self._file, self._clips.read)

    async def converse(self, attempt: Attempt) -> None:
        job, seconds = attempt.job, self._file.suite.execution.timeout_seconds
        settings, url = self._file.agents[job.key.variant], self._file.agents[job.key.variant].url
        carrier = CARRIERS[settings.protocol](settings, self._credentials[job.key.variant])
        call = self._call = PhoneCall(carrier, self._audio, seconds, cued=bool(self._simulator))
        if self._simulator:
            origin = self._simulator.replace("http", "ws", 1)
            url = f"{origin}/phone/{settings.protocol}/{carrier.encoding}/{carrier.rate}"
        # A call cannot wait for money, so all that it may cost is covered before it is placed.
        longest = Usage(call_seconds=most_call_seconds(settings, len(job.turns), seconds))
        await attempt.commit(attempt.begin_turn(), longest)
        fault = None
        try:
            await place_call(call, url, self._headers(job.key))
        except Fault as ended:
            fault = ended
        finally:
            bill(attempt, call)
        await asyncio.to_thread(log_turns, attempt, call, self._file)
        attempt.logs[0].notes += sorted(call.objections)
        if fault:
            raise fault

    async def finish(self, attempt: Attempt) -> None:
        if stt := self._file.agents[attempt.job.key.variant].stt:
            await self._transcribe_replies(attempt, stt)
        attempt.hide(self._secrets)

    async def aclose(self) -> None:
        await self._clients.aclose()

    async def _transcribe_replies(self, attempt: Attempt, stt: Stt) -> None:
        for log, reply in zip(attempt.logs, replies(attempt), strict=False):
            try:
                log.spoken.response = await self._transcribe(attempt, log, reply, stt) if reply else ""
            except Fault as fault:
                # The reply stays unknown, and the report says that it was not checked.
                fault.message = f"transcribing the agent's reply: {fault.message}"
                attempt.check_fault = fault
                log.notes.append(fault.message)
                if fault.stops_run:
                    return
            except asyncio.CancelledError:
                log.notes.append(INTERRUPTED)
                raise

    async def _transcribe(self, attempt: Attempt, log: TurnLog, reply: Span, stt: Stt) -> str:
        rate = self._call.carrier.rate
        start = round(max(0, reply.start_ms - MARGIN_MS) * rate / 1000)
        heard = self._call.playout.heard(reply.end_ms + MARGIN_MS)[start:]
        sound = Sound(heard.astype(np.float32) / np.float32(32768), rate)
        case = attempt.job.case
        language = case.tts_language or (stt.language if case.language == UNKNOWN else case.language)
        request = StageRequest(language, self._headers(log.turn.key, checks_reply=True))
        client = self._clients.stt(stt)
        return await transcribe(sound, stt, client, request, attempt, log, self._call.turn_seconds)

    def _headers(self, key: TurnKey, *, checks_reply: bool = False) -> dict[str, str]:
        return SimulatedTurn(key, checks_reply).header() if self._simulator else {}
