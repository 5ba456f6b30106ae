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
from voice_eval_pipeline.budget.usage import Rate, Rates, in_rupees
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.calls.lines.carriers import read_credentials
from voice_eval_pipeline.providers.settings import Stt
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
    pool = "phone"

    def describe(self, variant: str) -> dict[str, str]:
        agent = self.settings[variant]
        return {"Agent": f"{agent.protocol} {masked_urls(agent.url)}"}

    @property
    def transcribers(self) -> dict[str, Stt]:
        return {variant: agent.stt for variant, agent in self.settings.items() if agent.stt}

    @property
    def endpoints(self) -> list[str]:
        return sorted({*super().endpoints, *(agent.url for agent in self.settings.values())})

    def problems(self) -> Iterator[str]:
        yield from super().problems()
        suite = self.file.suite
        waits = max(agent.greeting_wait_ms + agent.reply_wait_ms for agent in self.settings.values()) / 1000
        if waits >= suite.execution.timeout_seconds:
            yield f"execution.timeout_seconds: must outlast the {waits:g} s that a caller may wait; raise it"
        for case in suite.cases:
            for key in filter(lambda key: getattr(case, key), ("history", "context")):
                yield f"case {case.id}, {key}: a call carries only sound; use agent.parameters, or turns"
            for number, turn in case.numbered:
                if (turn.silence_ms or 0) >= suite.execution.timeout_seconds * 1000:
                    yield f"{case.place(number)}, silence_ms: outlasts execution.timeout_seconds; raise that"
                for key in filter(lambda key: getattr(turn, key), ("text", "tool_results")):
                    yield f"{case.place(number)}, {key}: a call carries only audio and dtmf; remove it"

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        if key in ("tool", "no_tool"):
            return "a caller cannot see an agent's tools; expect what it says, or remove it"
        if key != "hangs_up" and variant not in self.transcribers:
            return f"nothing transcribes the agent's replies; add agent.stt{self._in_variant(variant)}"
        return None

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
        }

    def sessions(self, clips: Clips, servers: Servers) -> Callable[[], Session]:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.agents.phone.live import PhoneSession

        live = self.file.suite.mode == "live"
        credentials = {name: read_credentials(agent, live=live) for name, agent in self.settings.items()}
        return partial(PhoneSession, self.file, self.settings, credentials, servers, clips)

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
