"""The caller's synthetic voice, which speaks typed turns in a call. Each text is paid for once."""

import asyncio
from collections import defaultdict
from contextlib import aclosing
from typing import TYPE_CHECKING, Protocol

from voice_eval_pipeline.audio.decoding import Sound, decode
from voice_eval_pipeline.audio.reply import decode_reply
from voice_eval_pipeline.budget.usage import Meter
from voice_eval_pipeline.callers.caller import callers_fault
from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.fields import Use, declared_values
from voice_eval_pipeline.providers.protocols import StageRequest
from voice_eval_pipeline.providers.settings import Tts
from voice_eval_pipeline.records.digests import digest

if TYPE_CHECKING:
    from voice_eval_pipeline.providers.clients import Address


class VoiceCache(Protocol):
    """WAV files by name. Its methods block."""

    def read(self, name: str) -> bytes | None: ...

    def write(self, name: str, wav: bytes) -> None: ...


class CallerVoice:
    """All of a process's workers share one, so that two of them never pay for the same text."""

    def __init__(
        self, tts: Tts, address: "Address", cache: VoiceCache | None, timeout_seconds: float
    ) -> None:
        self._tts, self._address, self._cache, self._timeout_seconds = tts, address, cache, timeout_seconds
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def typed(self, text: str, language: str, meter: Meter) -> Sound:
        """A turn of the suite's, from the cache if it has been spoken before."""
        if not self._cache:
            return await self.speak(text, language, meter)
        name = digest(text, language, declared_values(self._tts, Use.SENT), self._tts.base_url)
        async with self._locks[name]:
            if not (wav := await asyncio.to_thread(self._cache.read, name)):
                wav = (await self.speak(text, language, meter)).wav()
                await asyncio.to_thread(self._cache.write, name, wav)
        return await asyncio.to_thread(decode, wav)

    async def speak(self, text: str, language: str, meter: Meter) -> Sound:
        """Raises a Fault that voids the attempt."""
        try:
            await meter.commit(caller_tts_characters=len(text))
            with meter.free_if_unserved(caller_tts_characters=len(text)):
                chunks = await self._synthesize(text, language)
            reply = await asyncio.to_thread(decode_reply, chunks, self._tts.codec, self._tts.sample_rate)
            if not reply or reply.description.lead_silence_ms is None:
                raise Fault(Kind.EMPTY, "it gave no audible speech")
        except Fault as fault:
            raise callers_fault("voice", fault) from None
        return reply.sound

    async def _synthesize(self, text: str, language: str) -> list[bytes]:
        from voice_eval_pipeline.providers.clients import Clients

        tts, request = self._tts, StageRequest(self._tts.language or language, {})
        try:
            async with (
                aclosing(Clients({tts: self._address})) as clients,
                asyncio.timeout(self._timeout_seconds),
                clients.tts(tts).open(request) as voice,
                aclosing(voice.speak(text, request)) as chunks,
            ):
                return [chunk async for chunk in chunks if chunk]
        except TimeoutError:
            raise Fault(Kind.TIMEOUT, f"its {self._timeout_seconds:g} s ran out") from None
