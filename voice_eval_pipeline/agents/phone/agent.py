"""A deployed agent that answers the phone, as the agent under test."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from math import ceil
from typing import Any

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.interface import Agent, EntryOf, Session
from voice_eval_pipeline.agents.phone.conversation import ReadClip, max_call_seconds
from voice_eval_pipeline.agents.phone.fixtures import entries_of, replay
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.audio.decoding import Sound, read_clip
from voice_eval_pipeline.audio.reply import UNDECODABLE_CODECS
from voice_eval_pipeline.budget.usage import Rate, Rates, in_rupees
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.callers.voice import CallerVoice
from voice_eval_pipeline.calls.lines.dial import read_credentials
from voice_eval_pipeline.languages import UNKNOWN
from voice_eval_pipeline.metrics.metric import Need
from voice_eval_pipeline.providers.settings import StageSettings, Stt
from voice_eval_pipeline.providers.stages import StagePrice
from voice_eval_pipeline.records.digests import masked_urls
from voice_eval_pipeline.records.turn import Conversation, Usage
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Case, Clip
from voice_eval_pipeline.suite.fixture import Entry


class PhoneAgent(Agent):
    settings: dict[str, PhoneSettings]
    projection_method = (
        "Every allowed attempt: a call in which each turn lasts all of execution.timeout_seconds, rounded up "
        "to the price's increment, and with agent.stt the transcription of as much speech."
    )
    pool, greets = "phone", True

    def describe(self, variant: str) -> dict[str, str]:
        agent = self.settings[variant]
        return {"Agent": f"{agent.protocol} {masked_urls(agent.shown_address)}"}

    @property
    def transcribers(self) -> dict[str, Stt]:
        return {variant: agent.stt for variant, agent in self.settings.items() if agent.stt}

    @property
    def caller_stages(self) -> list[StageSettings]:
        suite, stages = self.file.suite, super().caller_stages
        if suite.caller.tts and suite.mode == "live" and self._has_typed_turns:
            stages.append(suite.caller.tts)
        return [*stages, *self.transcribers.values()] if any(c.is_adaptive for c in suite.cases) else stages

    @cached_property
    def _has_typed_turns(self) -> bool:
        return self.file.improvises or any(
            turn.text for case in self.file.suite.cases for turn in case.all_turns
        )

    @property
    def endpoints(self) -> list[str]:
        return sorted({*super().endpoints, *(agent.shown_address for agent in self.settings.values())})

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        suite = self.file.suite
        waits = max(agent.greeting_wait_ms + agent.reply_wait_ms for agent in self.settings.values()) / 1000
        if waits >= suite.execution.timeout_seconds:
            yield f"execution.timeout_seconds: must outlast the {waits:g} s that a caller may wait; raise it"
        for case in suite.cases:
            for agent in self.settings.values() if case.parameters or case.caller_number else ():
                found = agent.call_problems(case.parameters, case.caller_number)
                yield from (f"case {case.id}, {problem}" for problem in found)
            for key in filter(lambda key: getattr(case, key), ("history", "context")):
                yield f"case {case.id}, {key}: a call carries only sound; use agent.parameters, or turns"
            for place, turn in case.placed_turns:
                if (turn.silence_ms or 0) >= suite.execution.timeout_seconds * 1000:
                    yield f"{case.name_of(place)}, silence_ms: outlasts execution.timeout_seconds; raise that"
                if turn.tool_results:
                    yield f"{case.name_of(place)}, tool_results: a call carries only sound; remove it"
            if case.goal or any(turn.text for turn in case.all_turns):
                yield from self._voice_problems(case)

    def _voice_problems(self, case: Case) -> Iterator[str]:
        tts = self.file.suite.caller.tts
        if not tts:
            yield f"case {case.id}: has typed words for a call; add caller.tts, with pipeline.tts's keys"
        elif tts.codec in UNDECODABLE_CODECS:
            yield f"caller.tts.codec: {tts.codec} cannot be played into a call; use wav"
        elif (language := tts.language or case.language) == UNKNOWN or not tts.speaks(language):
            yield f"case {case.id}, language: caller.tts has no voice for {language}; name one that it has"

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        if key in ("tool", "no_tool"):
            return "a caller cannot see an agent's tools; expect what it says, or remove it"
        if key not in ("hangs_up", "ended_by", "backend") and variant not in self.transcribers:
            return f"nothing transcribes the agent's replies; add agent.stt{self._in_variant(variant)}"
        return None

    def offers(self, variant: str, cases: Sequence[Case]) -> set[Need]:
        needs: set[Need] = {"call", "timed_caller", "timed_wait", "spoken_reply"}
        return needs | {"reply_words"} if variant in self.transcribers else needs

    @property
    def prices(self) -> list[StagePrice]:
        return [agent.price for agent in self.settings.values()]

    def own_rates(self, variant: str) -> Rates:
        price = self.settings[variant].price
        return {
            "call_seconds": Rate(in_rupees(price.per_minute, price.currency, self.file.suite.pricing), 60)
        }

    def projected_usage(self, variant: str, case: Case, turns: Sequence[Utterance]) -> Usage:
        agent, timeout = self.settings[variant], self.file.suite.execution.timeout_seconds
        return {
            "call_seconds": max_call_seconds(agent, len(turns), timeout),
            "reply_audio_seconds": len(turns) * ceil(timeout + 1) if agent.stt else 0,
            # As on the first night, before any typed turn has been kept.
            "caller_tts_characters": sum(len(turn.text) for turn in case.all_turns)
            + sum(len(said.stated.text) for said in turns if said.is_improvised),
        }

    def sessions(self, clips: Clips, servers: Servers) -> Callable[[], Session]:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.agents.phone.live import PhoneSession

        suite, voice = self.file.suite, None
        credentials = {
            name: read_credentials(agent, suite.cases, live=suite.mode == "live")
            for name, agent in self.settings.items()
        }
        if (tts := suite.caller.tts) and tts in self.caller_stages:
            voice = CallerVoice(tts, servers.addresses[tts], clips.voices, suite.execution.timeout_seconds)
        return partial(PhoneSession, self.file, self.settings, credentials, servers, clips, voice)

    async def replay(self, attempt: Attempt, entry_of: EntryOf) -> None:
        await replay(attempt, entry_of, self.file, self.settings[attempt.job.key.variant], self._read)

    def record(self, conversation: Conversation, *, include_text: bool) -> list[Entry]:
        return entries_of(conversation, include_text)

    @cached_property
    def _read(self) -> ReadClip:
        @lru_cache(16)
        def read(clip: Clip, rate: int) -> Sound:
            return read_clip(self.file.resolve(clip.path), clip.stretch).at_rate(rate)

        return read
