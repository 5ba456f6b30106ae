"""Any installed LiveKit Agents plugin as STT or TTS. LiveKit is an extra, and is imported only when used."""

import inspect
import logging
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext, suppress
from functools import cache, cached_property
from importlib import import_module
from typing import TYPE_CHECKING, Generic, Self, TypeVar

from voice_eval_pipeline.audio.decoding import wav_header
from voice_eval_pipeline.errors import InvalidInput, how_to_install
from voice_eval_pipeline.faults import Fault, Kind, closure, refusal, too_large
from voice_eval_pipeline.languages import UNKNOWN, iso_code
from voice_eval_pipeline.providers.http import MAX_REPLY_BYTES, Upload, note_language, note_request_id
from voice_eval_pipeline.providers.protocols import Link, Signal, StageRequest, SttStream
from voice_eval_pipeline.providers.stages import (
    Provider,
    SpeechFields,
    StageFields,
    SttFields,
    TtsFields,
    Vendor,
)
from voice_eval_pipeline.providers.transport import is_loopback, tls_context

if TYPE_CHECKING:
    import aiohttp
    from livekit import agents, rtc

# As a model or a speaker: leave it to the plugin.
OWN_DEFAULT = "default"
# Plugins name the same argument differently. Any other setting goes under its own name.
ARGUMENTS = {
    "model": ("model", "model_name"),
    "speaker": ("voice_id", "voice", "voice_name", "speaker"),
    "base_url": ("base_url",),
    "api_key_env": ("api_key", "speech_key"),
    "language": ("language", "language_code", "target_language_code", "languages"),
    "sample_rate": ("sample_rate", "speech_sample_rate"),
    "session": ("http_session",),
    "pace": ("pace", "speed", "speaking_rate"),
    "vad.silence_ms": ("endpointing_ms", "vad_min_silence_ms"),
    "vad.high_sensitivity": ("high_vad_sensitivity",),
    "vad.signals": ("vad_events",),
}
# The language that has a recogniser detect it, or None to leave it out. Others may assume English.
DETECTING = {
    "deepgram.STT": "multi",
    "elevenlabs.STT": None,
    "sarvam.STT": "unknown",
    "sarvam.STTRealtime": "auto",
}
# These take a base_url, yet connect to their vendor, and not through the session that they are given.
IGNORE_BASE_URL = ("sarvam.STT",)
# The turn's deadline is the one that counts.
PLUGIN_TIMEOUT_SECONDS = 3600

Plugin = TypeVar("Plugin", "agents.stt.STT[str]", "agents.tts.TTS[str]")
Settings = TypeVar("Settings", SttFields, TtsFields)


def load(stage: StageFields) -> type | None:
    """Imports the stage's plugin, if it has one. Raises InvalidInput if that cannot be used."""
    if not (isinstance(stage, SpeechFields) and stage.plugin):
        return None
    if _class_name(stage) in IGNORE_BASE_URL and (stage.base_url or "base_url" in (stage.options or {})):
        problem = "ignores base_url, and would send the key to its vendor; use `provider: sarvam`"
        raise InvalidInput(f"plugin {stage.plugin}", problem)
    return _plugin_class(stage.stage, stage.plugin)


def _class_name(stage: SpeechFields) -> str:
    module, _, name = (stage.plugin or "").partition(".")
    return f"{module}.{name or stage.stage.upper()}"


def _stated(settings: SttFields | TtsFields) -> dict[str, object]:
    """The settings that are meant for the vendor, where the suite changes them from their defaults."""
    changed = settings.model_dump(exclude_defaults=True)
    names = ("model", "speaker", "base_url", "sample_rate", "mode", "pace", "temperature")
    stated = {name: changed[name] for name in names if changed.get(name, OWN_DEFAULT) != OWN_DEFAULT}
    return stated | {f"vad.{name}": value for name, value in changed.get("vad", {}).items()}


def _warnings(stage: StageFields, url: str, languages: Collection[str]) -> Iterator[str]:
    if isinstance(stage, SttFields) and UNKNOWN in languages and _class_name(stage) not in DETECTING:
        yield f"the plugin {stage.plugin} is not known to detect a language; give every case one"


@cache
def _plugin_class(stage: str, named: str) -> type:
    module, _, name = named.partition(".")
    # Plugins log what they are sent, and so a caller's words.
    logger = logging.getLogger("livekit")
    logger.propagate, logger.handlers = False, [logging.NullHandler()]
    try:
        base = getattr(import_module(f"livekit.agents.{stage}"), stage.upper())
        found = getattr(import_module(f"livekit.plugins.{module}"), name or stage.upper(), None)
    except ImportError as error:
        fix = f"{how_to_install('livekit')}; then install livekit-plugins-{module.replace('_', '-')}"
        raise InvalidInput(f"plugin {named}", f"cannot be loaded without {error.name}; {fix}") from None
    except RuntimeError as error:
        raise InvalidInput(f"plugin {named}", f"cannot be loaded: {error}") from None
    if not (
        isinstance(found, type)
        and issubclass(found, base)
        and found.__module__.startswith("livekit.plugins.")
    ):
        raise InvalidInput(f"plugin {named}", f"is not one of LiveKit's {stage.upper()} plugins")
    return found


class _Adapter(Generic[Plugin, Settings]):
    def __init__(self, settings: Settings, link: Link) -> None:
        self.settings: Settings = settings
        self._link, self._stated = link, _stated(settings)
        # A plugin is told its language when it is built.
        self._plugins: dict[str, Plugin] = {}

    def _plugin(self, language: str) -> Plugin:
        if language not in self._plugins:
            # It may refuse this language, which must fail only the turns that are in it.
            with _plugin_faults():
                plugin = self._plugins[language] = self._build(language, self._session)
            self._link.closing.push_async_callback(plugin.aclose)
        return self._plugins[language]

    def _build(self, language: str, session: "aiohttp.ClientSession | None") -> Plugin:
        """Makes the plugin. Each stated setting is passed on to it, or refused with InvalidInput."""
        settings, key = self.settings, self._link.key
        source, kind = f"plugin {settings.plugin}", _plugin_class(settings.stage, settings.plugin or "")
        taken, options = inspect.signature(kind).parameters, settings.options or {}
        stated = self._stated | ({"api_key_env": key} if key else {})
        offered = {
            "language": self._tag(language, taken),
            "sample_rate": settings.sample_rate,
            "session": session,
        }
        arguments: dict[str, object] = {}
        for setting, value in (offered | stated).items():
            names = ARGUMENTS.get(setting, (setting.removeprefix("vad."),))
            name = next((name for name in names if name in taken), None)
            if setting in stated and name is None:
                raise InvalidInput(source, f"takes no {setting}; remove it, and use the plugin's own options")
            if setting in stated and options.get(name or "", value) != value:
                raise InvalidInput(source, f"is given both {setting} and the option {name}; remove one")
            if name and value is not None:
                arguments[name] = value
        for name, option in options.items():
            if option != "{iso}":
                arguments[name] = option
            elif code := iso_code(language):
                arguments[name] = code
        try:
            plugin: Plugin = kind(**arguments)
        except Exception as error:
            raise InvalidInput(source, str(error).replace(key, "[key]") if key else str(error)) from None
        return plugin

    def _tag(self, language: str, taken: Collection[str]) -> str | None:
        """The language as the plugin spells it. Raises a Fault if the plugin would have to assume one."""
        plugin, options = _class_name(self.settings), self.settings.options or {}
        if language != UNKNOWN:
            # These alone spell Odia as a suite does.
            return language if plugin in ("sarvam.STT", "sarvam.TTS") else f"{iso_code(language)}-IN"
        unset = (name in taken and options.get(name, "{iso}") == "{iso}" for name in ARGUMENTS["language"])
        if plugin not in DETECTING and any(unset):
            fix = "give the case one, or set the plugin's own under options"
            raise Fault(Kind.INVALID_REQUEST, f"the plugin cannot detect a language; {fix}", sent=False)
        return DETECTING.get(plugin)

    @cached_property
    def _session(self) -> "aiohttp.ClientSession":
        import aiohttp

        async def refuse(_: object, __: object, redirect: "aiohttp.TraceRequestRedirectParams") -> None:
            """The key and the audio go only where the suite says."""
            redirect.response.close()
            raise refusal(redirect.response.status)

        async def check_host(_: object, __: object, start: "aiohttp.TraceRequestStartParams") -> None:
            stated = type(start.url)(self.settings.base_url or start.url)
            if (start.url.host, start.url.port) != (stated.host, stated.port):
                raise Fault(
                    Kind.INVALID_REQUEST, "the plugin ignores base_url, so nothing was sent", sent=False
                )

        guard = aiohttp.TraceConfig()
        guard.on_request_redirect.append(refuse)
        guard.on_request_start.append(check_host)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=tls_context(), keepalive_timeout=PLUGIN_TIMEOUT_SECONDS),
            trust_env=not is_loopback(self._link.url),
            trace_configs=[guard],
        )
        self._link.closing.push_async_callback(session.close)
        return session


def _no_retries() -> "agents.APIConnectOptions":
    """A plugin's own retries would hide failures, and spend outside the ledger."""
    from livekit import agents

    return agents.APIConnectOptions(max_retry=0, timeout=PLUGIN_TIMEOUT_SECONDS)


@contextmanager
def _plugin_faults() -> Iterator[None]:
    """Turns a plugin's errors into Faults. Its own words may quote the caller, so they go in the detail."""
    from livekit import agents

    try:
        yield
    except Fault:
        raise
    except Exception as error:
        if isinstance(error.__cause__, Fault):
            raise error.__cause__ from None
        if isinstance(error, agents.APIStatusError) and error.status_code >= 1000:
            raise closure(error.status_code, str(error)) from None
        if isinstance(error, agents.APIStatusError) and error.status_code > 0:
            raise refusal(error.status_code, None, str(error)) from None
        kind = Kind.TRANSPORT if isinstance(error, agents.APIConnectionError | OSError) else Kind.VENDOR
        kind = Kind.TIMEOUT if isinstance(error, agents.APITimeoutError) else kind
        raise Fault(kind, f"the plugin failed ({type(error).__name__})", detail=str(error)) from None


class PluginRecognizer(_Adapter["agents.stt.STT[str]", SttFields]):
    # What replay assumes. A plugin that takes only whole clips says so once it is built.
    streams = True
    confirms_end = False

    def __init__(self, settings: SttFields, link: Link) -> None:
        super().__init__(settings, link)
        # Frames carry their own rate, and the wait before an upload is not the plugin's.
        self._stated.pop("sample_rate", None)
        silence_ms = self._stated.pop("vad.silence_ms", None)
        self.streams = self._build("en-IN", None).capabilities.streaming
        if self.streams and silence_ms is not None:
            self._stated["vad.silence_ms"] = silence_ms
            self._build("en-IN", None)

    def encode(self, pcm: bytes) -> bytes:
        return pcm

    @asynccontextmanager
    async def open(self, request: StageRequest) -> AsyncIterator[SttStream]:
        if not self.streams:
            self._plugin(request.language)
            yield Upload(self.transcribe, request)
            return
        with _plugin_faults():
            stream = self._plugin(request.language).stream(conn_options=_no_retries())
        try:
            yield _Stream(stream, self, request)
        finally:
            with suppress(Exception):
                await stream.aclose()

    async def transcribe(self, pcm: bytes, request: StageRequest) -> str:
        with _plugin_faults():
            event = await self._plugin(request.language).recognize(
                [self.frame(pcm)], conn_options=_no_retries()
            )
            note_request_id(request, event.request_id)
            return (event.alternatives[0].text or "") if event.alternatives else ""

    def frame(self, pcm: bytes) -> "rtc.AudioFrame":
        from livekit import rtc

        return rtc.AudioFrame(pcm, self.settings.sample_rate, 1, len(pcm) // 2)


class _Stream:
    def __init__(
        self, stream: "agents.stt.RecognizeStream", recognizer: PluginRecognizer, request: StageRequest
    ) -> None:
        self._stream, self._recognizer, self._request = stream, recognizer, request
        self._flushed = self._answered = False

    async def send(self, frame: bytes) -> None:
        with _plugin_faults():
            self._stream.push_frame(self._recognizer.frame(frame))

    async def flush(self) -> None:
        self._flushed = True
        with _plugin_faults():
            self._stream.end_input()

    async def receive(self) -> list[Signal]:
        with _plugin_faults():
            event = await anext(self._stream, None)
        if event is None:
            # After the flush, plugins take any close for a good one, even with words still owed.
            return [Signal("finished" if self._flushed and self._answered else "closed")]
        note_request_id(self._request, event.request_id)
        text = event.alternatives[0].text.strip() if event.alternatives else ""
        match event.type.value:
            case "start_of_speech":
                return [Signal("start")]
            case "end_of_speech":
                return [Signal("end")]
            case "interim_transcript" | "preflight_transcript" if text:
                self._answered = False
                return [Signal("partial", text)]
            case "final_transcript":
                self._answered = True
                if text:
                    note_language(self._request, event.alternatives[0].language)
                return [Signal("transcript", text)]
        return []

    def raise_if_refused(self) -> None:
        """A plugin raises its refusals from the stream."""


class PluginVoice(_Adapter["agents.tts.TTS[str]", TtsFields]):
    def __init__(self, settings: TtsFields, link: Link) -> None:
        super().__init__(settings, link)
        # So that wrong options are refused before any turn is paid for.
        self._build("en-IN", None)

    def open(self, request: StageRequest) -> AbstractAsyncContextManager[Self]:
        self._plugin(request.language)
        return nullcontext(self)

    async def speak(self, text: str, request: StageRequest) -> AsyncGenerator[bytes, None]:
        size = 0
        with _plugin_faults():
            plugin = self._plugin(request.language)
            request.on_leaving()
            async with plugin.synthesize(text, conn_options=_no_retries()) as stream:
                async for event in stream:
                    frame = event.frame
                    header = b"" if size else wav_header(frame.sample_rate)
                    if (size := size + frame.data.nbytes) > MAX_REPLY_BYTES:
                        raise too_large(f"{MAX_REPLY_BYTES // 2**20} MiB")
                    yield header + frame.data[:: frame.num_channels].tobytes()


LIVEKIT = Vendor("livekit", "stated in the suite", simulated=False, warnings=_warnings)
_URL = "livekit://{plugin}"

STT = {"livekit": Provider(LIVEKIT, PluginRecognizer, OWN_DEFAULT, _URL)}
TTS = {
    "livekit": Provider(LIVEKIT, PluginVoice, OWN_DEFAULT, _URL, default_speaker=OWN_DEFAULT, codecs=("wav",))
}
