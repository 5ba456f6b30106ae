"""A suite's `pipeline` as the agent under test."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.interface import Agent, EntryOf, Languages, Probe, Session
from voice_eval_pipeline.agents.pipeline import pricing
from voice_eval_pipeline.agents.pipeline.fixtures import entry_of, replay
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.audio.reply import decode_reply
from voice_eval_pipeline.budget.usage import Rates, stage_rates
from voice_eval_pipeline.callers.caller import Utterance, hello
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.languages import LANGUAGES, UNKNOWN, language_name
from voice_eval_pipeline.metrics.metric import Need
from voice_eval_pipeline.providers.settings import StageSettings, Stt, Tts
from voice_eval_pipeline.providers.stages import DEFAULT_PROMPT
from voice_eval_pipeline.records.result import ENDED_BY_THE_AGENT
from voice_eval_pipeline.records.turn import Conversation, Usage
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import FALLBACK_VOICE, voice_language
from voice_eval_pipeline.suite.fixture import Entry
from voice_eval_pipeline.suite.model import Intelligibility
from voice_eval_pipeline.suite.pipeline import Pipeline

# In these modes the transcript is meant to be in Latin letters.
LATIN_MODES = ("translate", "translit")


class PipelineAgent(Agent):
    settings: dict[str, Pipeline]
    projection_method = pricing.METHOD

    def describe(self, variant: str) -> dict[str, str]:
        return {stage.stage.upper(): stage.title for stage in self.file.stages_of(self.settings[variant])}

    @property
    def stages(self) -> list[StageSettings]:
        return [stage for pipeline in self.settings.values() for stage in self.file.stages_of(pipeline)]

    @property
    def transcribers(self) -> dict[str, Stt]:
        check = self.file.suite.intelligibility
        return {variant: check.stt for variant, pipeline in self.settings.items() if check and pipeline.tts}

    def languages(self, variant: str, case: Case) -> Languages:
        pipeline = self.settings[variant]
        voice = voice_language(case, pipeline.tts)
        # Without a voice to speak it, a reply is expected in the caller's own script.
        voiced = pipeline.tts and (case.language != UNKNOWN or case.tts_language)
        written = "en-IN" if pipeline.stt.mode in LATIN_MODES else case.language
        return Languages(written, voice if voiced else case.tts_language or case.language, voice)

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        pipelines = self.settings.values()
        llms = [each.llm for each in pipelines if each.llm]
        voices = [each.tts for each in pipelines if each.tts]
        tools = {tool.name for llm in llms for tool in llm.tools or ()}
        answers = all(each.llm or each.tts for each in pipelines)
        if self.file.suite.intelligibility and not voices:
            yield "intelligibility: there is no spoken reply to transcribe; switch pipeline.tts on"
        for case in self.file.suite.cases:
            if (asked := case.tts_language) and (
                mute := next((v for v in voices if not v.speaks(asked)), None)
            ):
                yield f"case {case.id}, tts_language: {asked} has no voice on {mute.provider}; choose another"
            if case.is_adaptive and len(llms) < len(pipelines):
                yield f"case {case.id}: its caller answers the LLM's replies; switch pipeline.llm on"
            for key in filter(lambda key: getattr(case, key), ("parameters", "caller_number")):
                yield f"case {case.id}, {key}: a pipeline is never sent it; use context, or `agent`"
            if case.history and not llms:
                yield f"case {case.id}, history: only an LLM reads it; switch pipeline.llm on"
            for place, turn in ((case.name_of(place), turn) for place, turn in case.placed_turns):
                if turn.dtmf or turn.after_ms is not None:
                    yield f"{place}: only a call has keypad digits and interruptions; use `agent`"
                if turn.silence_ms:
                    yield f"{place}, silence_ms: only a call has a caller who keeps silent; use `agent`"
                if turn.text and not answers:
                    yield f"{place}, text: no stage would be sent it; switch pipeline.llm on"
                for name in sorted(turn.tool_results.keys() - tools) if turn.tool_results else ():
                    yield f"{place}, tool_results.{name}: is not in pipeline.llm.tools; add it there"

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        file = self.file
        live = file.suite.mode == "live"
        # Cases of one language and one choice of voice are all alike here.
        cases = {(case.language, case.tts_language): case for case in file.suite.cases}.values()
        for pipeline in self.settings.values():
            voices = {voice_language(case, pipeline.tts) for case in cases}
            for stage in file.stages_of(pipeline):
                yield from stage.warnings(voices if stage is pipeline.tts else file.languages, live=live)
            if pipeline.tts:
                yield from filter(None, (_voice_warning(case, pipeline, pipeline.tts) for case in cases))

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        llm, where = self.settings[variant].llm, self._in_variant(variant)
        if key in ("hangs_up", "backend") or (key == "ended_by" and item in ENDED_BY_THE_AGENT):
            return "only a deployed agent can hang up, or has a call's id for a backend; remove it"
        if not llm:
            return f"there is no LLM to reply; switch pipeline.llm on{where}"
        if key == "tool" and all(tool.name != item.name for tool in llm.tools or ()):
            return f"{item.name} is not offered to the LLM; add it to pipeline.llm.tools{where}"
        return None

    def offers(self, variant: str, cases: Sequence[Case]) -> set[Need]:
        pipeline = self.settings[variant]
        hears = any(turn.audio for case in cases for turn in case.all_turns)
        is_paced = hears and pipeline.stt.realtime_pacing
        met: dict[tuple[Need, ...], object] = {
            ("pipeline",): True,
            ("stt",): hears,
            ("llm", "written_reply", "reply_words"): pipeline.llm,
            ("tts", "spoken_reply"): pipeline.tts,
            ("stt_and_tts",): hears and pipeline.tts,
            ("timed_caller",): is_paced,
            ("timed_wait",): is_paced and pipeline.tts,
            ("intelligibility",): variant in self.transcribers,
        }
        return {need for needs, has in met.items() if has for need in needs}

    def voice_pace(self, variant: str) -> float | None:
        tts = self.settings[variant].tts
        return tts.pace if tts and self.file.suite.mode == "live" else None

    def own_rates(self, variant: str) -> Rates:
        by_stage = (stage_rates(stage, self.file.suite.pricing) for stage in self.settings[variant].stages)
        return {unit: rate for rates in by_stage for unit, rate in rates.items()}

    def projected_usage(self, variant: str, case: Case, turns: Sequence[Utterance]) -> Usage:
        return pricing.projected_usage(self.file, self.settings[variant], case, turns)

    def ceiling_usage(self, variant: str, case: Case, turns: Sequence[Utterance]) -> Usage:
        return pricing.ceiling_usage(self.file, self.settings[variant], case, turns)

    def price_snapshot(self) -> dict[str, Any]:
        return pricing.price_snapshot(self.file.suite.pricing, next(iter(self.rates.values())))

    def sessions(self, clips: Clips, servers: Servers) -> Callable[[], Session]:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.agents.pipeline.live import PipelineSession

        return partial(PipelineSession, self.file, self.settings, servers, clips)

    def probes(self, case: Case) -> Iterator[Probe]:
        """Each stage alone, so that one that fails hides no other."""
        file, tried = self.file, list[object]()
        for name, variant in file.variants.items():
            whole, check = variant.pipeline, file.suite.intelligibility
            bare = Pipeline(stt=whole.stt, llm=None, tts=None)
            voice = voice_language(case, whole.tts)
            # Typed, so that each stage's check stands on no other's.
            typed = Case(id=case.id, language=case.language, tts_language=voice, text=hello(voice))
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

    async def replay(self, attempt: Attempt, entry_of: EntryOf) -> None:
        await replay(attempt, entry_of, self.file.suite, self.settings[attempt.job.key.variant])

    def record(self, conversation: Conversation, *, include_text: bool) -> list[Entry]:
        return [entry_of(measured, include_text) for measured in conversation.turns]

    def audio_suffix(self, variant: str) -> str:
        tts = self.settings[variant].tts
        return tts.codec if tts else "bin"

    def playable(self, variant: str, audio: bytes) -> bytes:
        """As a WAV file, since a browser cannot play samples that have no header."""
        with suppress(Fault):
            if (tts := self.settings[variant].tts) and (
                reply := decode_reply([audio], tts.codec, tts.sample_rate)
            ):
                return reply.sound.wav()
        return audio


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
