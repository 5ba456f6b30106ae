"""A worker's calls to a real agent or the simulator."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.interface import Session
from voice_eval_pipeline.agents.listening import transcribe
from voice_eval_pipeline.agents.phone.conversation import CallAttempt, JobAudio
from voice_eval_pipeline.agents.phone.fixtures import stand_in_voice
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.audio.decoding import Sound
from voice_eval_pipeline.audio.voice_model import load_model
from voice_eval_pipeline.callers.caller import Job, Utterance, callers_fault
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.callers.voice import CallerVoice
from voice_eval_pipeline.calls.caller_audio import CallerAudio
from voice_eval_pipeline.calls.drivers import run_live
from voice_eval_pipeline.calls.lines.dial import Credentials, dial
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.providers.clients import Clients
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Place
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import SimulatedTurn

# Finished calls are analysed one at a time, so that they leave the cores to the calls that are still timed.
_ANALYSIS = ThreadPoolExecutor(1, "analysis")


class PhoneSession(Session):
    # None until the job's typed turns have been spoken, which costs money.
    _audio: JobAudio | None

    def __init__(
        self,
        file: SuiteFile,
        settings: Mapping[str, PhoneSettings],
        credentials: Mapping[str, Credentials],
        servers: Servers,
        clips: Clips,
        voice: CallerVoice | None,
    ) -> None:
        """Without a `voice`, as in a simulated run, a stand-in sound is played for typed words."""
        self._file, self._settings, self._credentials = file, settings, credentials
        self._servers, self._clips, self._voice = servers, clips, voice
        self._clients = Clients(servers.addresses)

    async def prepare(self, job: Job) -> None:
        await asyncio.to_thread(load_model)
        is_typed = any(said.stated.text for said in job.utterances)
        self._audio = None if is_typed else await self._job_audio(job, {})

    async def converse(self, attempt: Attempt) -> None:
        job, self._attempt = attempt.job, attempt
        if not self._audio:
            typed = {said.place: await self._spoken(said) for said in job.utterances if said.stated.text}
            self._audio = await self._job_audio(job, typed)
        key = job.key
        settings, credentials = self._settings[key.variant], self._credentials[key.variant]
        held = CallAttempt(attempt, self._file, settings, self._audio, self)
        # A call cannot wait for money, so all that it may cost is covered before it is placed.
        await attempt.meter.commit(call_seconds=held.max_seconds)
        fault, notes = None, set[str]()
        try:
            simulation = self._servers.simulator, self._servers.headers(SimulatedTurn(key))
            async with dial(settings, credentials, job.case, held.call.turn_seconds, *simulation) as line:
                held.is_answered, notes, attempt.call_id = True, line.notes, line.call_id
                attempt.agent_ended_by = await run_live(held.call, line, held.play_caller)
            held.require_finished()
        except Fault as ended:
            fault = held.blamed(ended)
        finally:
            held.bill()
        await asyncio.get_running_loop().run_in_executor(_ANALYSIS, held.log_turns)
        attempt.logs[0].notes += sorted(notes)
        if fault:
            raise fault

    async def finish(self, attempt: Attempt) -> None:
        attempt.hide(self._credentials[attempt.job.key.variant].secrets)

    async def aclose(self) -> None:
        await self._clients.aclose()

    async def transcribe(self, number: int, speech: Sound) -> str:
        attempt, seconds = self._attempt, self._file.suite.execution.timeout_seconds
        case, key = attempt.job.case, attempt.job.key
        stt = self._settings[key.variant].stt
        assert stt, "a suite with an adaptive caller and no recogniser is refused"
        language = case.tts_language or (stt.language if case.language == UNKNOWN else case.language)
        request = StageRequest(
            language, self._servers.headers(SimulatedTurn(replace(key, turn=number), True))
        )
        try:
            return await transcribe(speech, stt, self._clients.stt(stt), request, attempt.meter, seconds)
        except Fault as fault:
            raise callers_fault("recogniser", fault) from None

    async def speak(self, said: Utterance) -> CallerAudio:
        assert self._audio
        return await asyncio.to_thread(self._audio.improvised, said, await self._spoken(said))

    async def _spoken(self, said: Utterance) -> Sound:
        if not self._voice:
            return stand_in_voice(said)
        speak = self._voice.speak if said.is_improvised else self._voice.typed
        return await speak(said.stated.text, self._attempt.job.case.language, self._attempt.meter)

    async def _job_audio(self, job: Job, typed: Mapping[Place, Sound]) -> JobAudio:
        settings = self._settings[job.key.variant]
        return await asyncio.to_thread(JobAudio, job, self._file, settings, self._clips.read, typed)
