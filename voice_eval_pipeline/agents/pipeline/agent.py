"""A suite's `pipeline` as the agent under test."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, partial
from math import inf
from typing import Any

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.interface import Agent, Charges, Gives, Languages, Probe, Session
from voice_eval_pipeline.agents.log import Attempt
from voice_eval_pipeline.agents.pipeline import pricing
from voice_eval_pipeline.agents.pipeline.recording import entry_of
from voice_eval_pipeline.agents.pipeline.replay import replay
from voice_eval_pipeline.agents.prices import stale_prices
from voice_eval_pipeline.agents.servers import stage_servers
from voice_eval_pipeline.languages import LANGUAGES, UNKNOWN, language_name
from voice_eval_pipeline.providers.settings import DEFAULT_PROMPT, StageSettings, Tts, Vendor
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import FALLBACK_VOICE, voice_language
from voice_eval_pipeline.suite.fixture import Entry
from voice_eval_pipeline.suite.model import Intelligibility
from voice_eval_pipeline.suite.pipeline import Pipeline

# In these modes the transcript is meant to be in Latin letters.
LATIN_MODES = ("translate", "translit")


class PipelineAgent(Agent):
    projection_method = pricing.METHOD

    @property
    def _vendor(self) -> Vendor:
        """The one whose limits are the tightest."""
        vendors = [stage.facts.vendor for stage in self.file.stages]
        return min(vendors, key=lambda vendor: (vendor.turns_per_minute or inf, vendor.prices == "free"))

    @property
    def vendor(self) -> str:
        return self._vendor.name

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
        return {stage.stage.upper(): stage.title for stage in stages}

    def config(self) -> dict[str, Any]:
        return {"pipeline": self.file.pipeline.model_dump(mode="json")}

    def sent(self) -> Sequence[object]:
        check = self.file.suite.intelligibility
        return (
            {name: self._sent_by(pipeline) for name, pipeline in self.file.pipelines.items()},
            self._sent_to(check.stt) if check else None,
        )

    def sent_for(self, case: Case) -> object:
        def voice(tts: Tts | None) -> str:
            # A voice that the suite does not choose follows from the rest, and counts as it always has.
            return case.tts_language or (tts.language if tts else None) or voice_language(case, None)

        return [(self.file.recognition_language(case, p), voice(p.tts)) for p in self.file.pipelines.values()]

    def languages(self, variant: str, case: Case) -> Languages:
        pipeline = self.file.pipelines[variant]
        voice = voice_language(case, pipeline.tts)
        # Without a voice to speak it, a reply is expected in the caller's own script.
        voiced = pipeline.tts and (case.language != UNKNOWN or case.tts_language)
        written = "en-IN" if pipeline.stt.mode in LATIN_MODES else case.language
        return Languages(written, voice if voiced else case.language, voice)

    def warnings(self) -> Iterator[str]:
        file = self.file
        yield from stale_prices(file, datetime.now(UTC).date())
        live = file.suite.mode == "live"
        # Cases of one language and one choice of voice are all alike here.
        cases = {(case.language, case.tts_language): case for case in file.suite.cases}.values()
        for pipeline in file.pipelines.values():
            voices = {voice_language(case, pipeline.tts) for case in cases}
            for stage in file.stages_of(pipeline):
                yield from stage.warnings(voices if stage is pipeline.tts else file.languages, live=live)
            if pipeline.tts:
                yield from filter(None, (_voice_warning(case, pipeline, pipeline.tts) for case in cases))
        if check := file.suite.intelligibility:
            yield from check.stt.warnings(file.languages, live=live)

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        llm, where = self.file.pipelines[variant].llm, self._in_variant(variant)
        if key == "hangs_up":
            return "only an agent on a call can hang up; remove it"
        if not llm:
            return f"there is no LLM to reply; switch pipeline.llm on{where}"
        if key == "tool" and all(tool.name != item.name for tool in llm.tools or ()):
            return f"{item.name} is not offered to the LLM; add it to pipeline.llm.tools{where}"
        return None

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
        return self._vendor.turns_per_minute if suite.mode == "live" else None

    @property
    def least_start_gap_seconds(self) -> float:
        at_vendor = (stage for stage in self.file.stages if stage.endpoint == stage.facts.default_url)
        gaps = (stage.facts.vendor.socket_gap_seconds for stage in at_vendor if not stage.facts.over_http)
        return max(gaps, default=0.0) if self.file.suite.mode == "live" else 0.0

    @contextmanager
    def serve(self, clips: Clips) -> Iterator[Callable[[], Session]]:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.agents.pipeline.live import PipelineSession

        with stage_servers(self.file) as (addresses, _):
            yield partial(PipelineSession, self.file, addresses, clips)

    def probes(self, case: Case) -> Iterator[Probe]:
        """Each stage alone, so that one that fails hides no other."""
        file, tried = self.file, list[object]()
        for name, variant in file.variants.items():
            whole, check = variant.pipeline, file.suite.intelligibility
            bare = Pipeline(stt=whole.stt, llm=None, tts=None)
            voice = voice_language(case, whole.tts)
            # Typed, so that each stage's check stands on no other's.
            typed = Case(id=case.id, language=case.language, tts_language=voice, text=_greeting(voice))
            parts: list[tuple[StageSettings | None, Pipeline, Case, Intelligibility | None]] = [
                (whole.stt if file.has_audio else None, bare, case, None),
                (whole.llm, bare.model_copy(update={"llm": whole.llm}), typed, None),
                (whole.tts, speaking := bare.model_copy(update={"tts": whole.tts}), typed, None),
                (check.stt if check and whole.tts else None, speaking, typed, check),
            ]
            for stage, pipeline, said, listener in parts:
                if stage and (stage, listener) not in tried:
                    tried.append((stage, listener))
                    only = (variant.model_copy(update={"pipeline": pipeline}),)
                    update = {"variants": only, "cases": [said], "intelligibility": listener}
                    title = f"{stage.stage.upper()} {stage.title}"
                    title += (
                        " (intelligibility)" if listener else f" ({name})" if len(file.variants) > 1 else ""
                    )
                    yield Probe(title, file.suite.model_copy(update=update), is_public=bool(pipeline.tts))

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


def _voice_warning(case: Case, pipeline: Pipeline, tts: Tts) -> str | None:
    voice, chosen = voice_language(case, tts), case.tts_language or tts.language
    if case.language == UNKNOWN and not chosen:
        return (
            f"a case without a language is answered in the one that STT detects, or else in {FALLBACK_VOICE}"
        )
    if voice != case.language and not chosen:
        return f"{case.language} has no voice, so it is answered in {FALLBACK_VOICE}; set tts_language"
    # A prompt of the suite's own may ask for any language.
    follows_caller = not pipeline.llm or pipeline.llm.system_prompt == DEFAULT_PROMPT
    written = "en-IN" if pipeline.stt.mode in LATIN_MODES else case.language
    if (
        follows_caller
        and written in LANGUAGES
        and LANGUAGES[written].scripts[0] not in LANGUAGES[voice].scripts
    ):
        return (
            f"replies to {case.language} will be in the script of {language_name(written)}, but the voice is "
            f"set to {voice}; change tts_language, or ask for {language_name(voice)} in the system_prompt"
        )
    return None


def _greeting(language: str) -> str:
    """With a word in the language's own script, without which a voice may refuse it."""
    own_names = (name for name in LANGUAGES[language].other_names if not name.isascii())
    return f"Hello, {next(own_names, language_name(language))}."
