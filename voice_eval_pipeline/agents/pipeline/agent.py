"""A suite's `pipeline` as the agent under test."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.interface import Agent, Charges, Gives, Languages, Session
from voice_eval_pipeline.agents.log import Attempt
from voice_eval_pipeline.agents.pipeline import pricing
from voice_eval_pipeline.agents.pipeline.recording import entry_of
from voice_eval_pipeline.agents.pipeline.replay import replay
from voice_eval_pipeline.languages import UNKNOWN, iso_code
from voice_eval_pipeline.providers.registry import LOCAL, SARVAM, SUCCESSORS
from voice_eval_pipeline.providers.settings import StageSettings, Tts
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import FALLBACK_VOICE, voice_language
from voice_eval_pipeline.suite.fixture import Entry
from voice_eval_pipeline.suite.pipeline import Pipeline

SARVAM_TURNS_PER_MINUTE = 30.0
# Sarvam refuses sockets that are opened closer together than this.
SARVAM_SOCKET_GAP_SECONDS = 0.3
SIMULATED_KEY = "simulated"
# In these modes the transcript is meant to be in Latin letters.
LATIN_MODES = ("translate", "translit")


class PipelineAgent(Agent):
    projection_method = pricing.METHOD

    @cached_property
    def vendor(self) -> str:
        """Sarvam's limits are the tightest, so it goes first."""
        vendors = [stage.facts.vendor for stage in self.file.stages]
        return min(vendors, key=lambda vendor: (vendor != SARVAM, vendor.prices == "free")).name

    @property
    def endpoints(self) -> list[str]:
        return sorted({stage.endpoint or "local" for stage in self.file.stages})

    def gives(self, variant: str) -> frozenset[Gives]:
        pipeline = self.file.pipelines[variant]
        if not self.file.has_audio:
            return frozenset()
        return frozenset(["transcript", "stages"] if pipeline.llm and pipeline.tts else ["transcript"])

    def describe(self, variant: str) -> dict[str, str]:
        stages = self.file.stages_of(self.file.pipelines[variant])
        return {stage.stage.upper(): f"{stage.provider} {stage.model}" for stage in stages}

    def config(self) -> dict[str, Any]:
        return {"pipeline": self.file.pipeline.model_dump(mode="json")}

    def sent(self) -> Sequence[object]:
        check = self.file.suite.intelligibility
        return (
            {name: self._sent_by(pipeline) for name, pipeline in self.file.pipelines.items()},
            self._sent_to(check.stt) if check else None,
        )

    def sent_for(self, case: Case) -> object:
        file = self.file
        return [
            (file.recognition_language(case, p), voice_language(case, p.tts)) for p in file.pipelines.values()
        ]

    def languages(self, variant: str, case: Case) -> Languages:
        pipeline = self.file.pipelines[variant]
        voice = voice_language(case, pipeline.tts)
        # Without a voice to speak it, a reply is expected in the caller's own script.
        voiced = pipeline.tts and (case.language != UNKNOWN or case.tts_language)
        written = "en-IN" if pipeline.stt.mode in LATIN_MODES else case.language
        return Languages(written, voice if voiced else case.language, voice)

    def warnings(self) -> Iterator[str]:
        file = self.file
        yield from pricing.stale_prices(file, datetime.now(UTC).date())
        if file.suite.mode == "live":
            for stage in file.stages:
                if stage.facts.vendor == SARVAM and stage.model in SUCCESSORS:
                    yield f"the vendor has retired {stage.model}; its successor is {SUCCESSORS[stage.model]}"
        for tts in filter(None, (pipeline.tts for pipeline in file.pipelines.values())):
            yield from self._voice_warnings(tts)

    @cached_property
    def rates(self) -> dict[str, pricing.Rates]:
        return {name: pricing.rates_for(self.file, each) for name, each in self.file.pipelines.items()}

    def charges(self, variant: str, usage: Usage) -> Charges:
        return self.rates[variant].charges(usage)

    def projected_usage(self, variant: str, case: Case, seconds: Sequence[float]) -> Usage:
        return pricing.projected_usage(self.file, self.file.pipelines[variant], case, seconds)

    def ceiling_usage(self, variant: str, case: Case, seconds: Sequence[float]) -> Usage:
        return pricing.ceiling_usage(self.file, self.file.pipelines[variant], case, seconds)

    def price_snapshot(self) -> dict[str, Any]:
        return pricing.price_snapshot(self.file)

    @property
    def turns_per_minute(self) -> float | None:
        suite = self.file.suite
        if "max_turns_per_minute" in suite.execution.model_fields_set:
            return suite.execution.max_turns_per_minute
        return SARVAM_TURNS_PER_MINUTE if suite.mode == "live" and self.vendor == SARVAM.name else None

    @property
    def least_start_gap_seconds(self) -> float:
        at_sarvam = any(url.startswith("wss://api.sarvam.ai") for url in self.endpoints)
        return SARVAM_SOCKET_GAP_SECONDS if at_sarvam and self.file.suite.mode == "live" else 0.0

    @contextmanager
    def serve(self, clips: Clips) -> Iterator[Callable[[], Session]]:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.agents.pipeline.live import PipelineSession
        from voice_eval_pipeline.providers.clients import Address, read_key
        from voice_eval_pipeline.providers.loopback import child_server

        file = self.file
        with ExitStack() as servers:
            if file.suite.mode == "simulated":
                url = servers.enter_context(child_server("voice_eval_pipeline.simulator", file.simulation))
                addresses = dict.fromkeys(file.stages, Address(url, SIMULATED_KEY))
            else:
                addresses = {s: Address(s.endpoint, read_key(s)) for s in file.stages if s.endpoint}
            if local := [stage for stage in file.stages if stage not in addresses]:
                models = sorted({_local_model(stage) for stage in local})
                url = servers.enter_context(child_server("voice_eval_pipeline.providers.local", models))
                addresses |= dict.fromkeys(local, Address(url))
            yield partial(PipelineSession, file, addresses, clips)

    def replay(self, attempt: Attempt, entries: Sequence[Entry]) -> None:
        replay(attempt, entries, self.file.suite, self.file.pipelines[attempt.job.key.variant])

    def record(self, measured: Measured, *, include_text: bool) -> Entry:
        return entry_of(measured, include_text)

    def audio_suffix(self, variant: str) -> str:
        tts = self.file.pipelines[variant].tts
        return tts.codec if tts else "bin"

    def _sent_by(self, pipeline: Pipeline) -> list[dict[str, Any]]:
        own = pipeline.model_dump(include={"overlap", "max_tool_rounds"}, exclude_defaults=True)
        return [*map(self._sent_to, pipeline.stages), *([own] if own else [])]

    def _sent_to(self, stage: StageSettings) -> dict[str, Any]:
        return stage.sent() | {"endpoint": stage.endpoint if self.file.suite.mode == "live" else None}

    def _voice_warnings(self, tts: Tts) -> Iterator[str]:
        for language, cases in self.file.cases_by_language.items():
            unchosen = [case for case in cases if not (case.tts_language or tts.language)]
            if unchosen and voice_language(unchosen[0], tts) != language:
                yield f"{language} has no voice, so it is answered in {FALLBACK_VOICE}; set tts_language"
        if tts.facts.vendor == LOCAL:
            voices = {voice_language(case, tts) for case in self.file.suite.cases}
            if foreign := sorted(code for code in voices if iso_code(code) != tts.speaker.partition("_")[0]):
                yield f"the voice {tts.speaker} cannot speak {', '.join(foreign)}; those timings mean little"


def _local_model(stage: StageSettings) -> tuple[str, ...]:
    return stage.stage, stage.model, *([stage.speaker] if isinstance(stage, Tts) else [])
