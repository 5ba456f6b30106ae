"""A worker's calls to a real agent or the simulator."""

import asyncio
from collections.abc import Mapping

from voice_eval_pipeline.agents.attempt import Attempt, Job
from voice_eval_pipeline.agents.interface import Session
from voice_eval_pipeline.agents.phone.conversation import CallAttempt, JobAudio
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.calls.drivers import run_live
from voice_eval_pipeline.calls.lines.carriers import CARRIERS, Credentials
from voice_eval_pipeline.calls.lines.websocket import dial
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import SimulatedTurn


class PhoneSession(Session):
    _audio: JobAudio

    def __init__(
        self,
        file: SuiteFile,
        settings: Mapping[str, PhoneSettings],
        credentials: Mapping[str, Credentials],
        servers: Servers,
        clips: Clips,
    ) -> None:
        self._file, self._settings, self._credentials = file, settings, credentials
        self._servers, self._clips = servers, clips

    async def prepare(self, job: Job) -> None:
        settings = self._settings[job.key.variant]
        self._audio = await asyncio.to_thread(JobAudio, job, self._file, settings, self._clips.read)

    async def converse(self, attempt: Attempt) -> None:
        key = attempt.job.key
        settings, url = self._settings[key.variant], self._settings[key.variant].url
        held = CallAttempt(attempt, self._file, settings, self._audio)
        carrier = CARRIERS[settings.protocol](settings, self._credentials[key.variant])
        if simulator := self._servers.simulator:
            origin = simulator.replace("http", "ws", 1)
            url = f"{origin}/phone/{settings.protocol}/{carrier.encoding}/{carrier.rate}"
        # A call cannot wait for money, so all that it may cost is covered before it is placed.
        await attempt.meter.commit(call_seconds=held.max_seconds)
        fault, notes = None, set[str]()
        try:
            headers = self._servers.headers(SimulatedTurn(key))
            async with dial(carrier, url, held.call.turn_seconds, headers) as line:
                held.is_answered, notes = True, line.notes
                await run_live(held.call, line, held.play_caller)
            held.require_finished()
        except Fault as ended:
            fault = ended
        finally:
            held.bill()
        await asyncio.to_thread(held.log_turns)
        attempt.logs[0].notes += sorted(notes)
        if fault:
            raise fault

    async def finish(self, attempt: Attempt) -> None:
        attempt.hide(self._credentials[attempt.job.key.variant].secrets)
