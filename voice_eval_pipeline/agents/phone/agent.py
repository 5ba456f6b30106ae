"""A suite's `agent` as the agent under test."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, lru_cache, partial
from math import ceil
from typing import Any, NamedTuple

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.interface import Agent, Charges, Gives, Languages, Session
from voice_eval_pipeline.agents.log import Attempt
from voice_eval_pipeline.agents.phone.carriers import read_credentials
from voice_eval_pipeline.agents.phone.replay import entry_of, replay
from voice_eval_pipeline.agents.phone.turns import most_call_seconds
from voice_eval_pipeline.agents.prices import in_rupees, stale_prices, stt_rate
from voice_eval_pipeline.agents.servers import stage_servers
from voice_eval_pipeline.audio.decoding import Sound, read_clip
from voice_eval_pipeline.providers.settings import Vendor
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Case, Clip
from voice_eval_pipeline.suite.fixture import Entry


class CallRates(NamedTuple):
    inr_per_minute: float
    increment_seconds: int
    stt_inr_per_hour: float


class PhoneAgent(Agent):
    projection_method = (
        "Every allowed attempt: a call in which each turn lasts all of execution.timeout_seconds, rounded up "
        "to the price's increment, and with agent.stt the transcription of as much speech."
    )

    @cached_property
    def _rate_limited(self) -> Vendor | None:
        """The vendor of `agent.stt`, if it limits how often it may be asked."""
        vendors = (stage.facts.vendor for stage in self.file.stages)
        return next((vendor for vendor in vendors if vendor.turns_per_minute), None)

    @property
    def vendor(self) -> str:
        return self._rate_limited.name if self._rate_limited else "phone"

    @property
    def endpoints(self) -> list[str]:
        listeners = {stage.endpoint or "local" for stage in self.file.stages}
        return sorted({agent.url for agent in self.file.agents.values()} | listeners)

    def gives(self, variant: str) -> frozenset[Gives]:
        return frozenset(["call"])

    def describe(self, variant: str) -> dict[str, str]:
        agent = self.file.agents[variant]
        return {"Agent": f"{agent.protocol} {agent.url}"}

    def config(self) -> dict[str, Any]:
        return {"agent": next(iter(self.file.agents.values())).model_dump(mode="json")}

    def sent(self) -> Sequence[object]:
        return ({name: self._sent_to(agent) for name, agent in self.file.agents.items()},)

    def sent_for(self, case: Case) -> object:
        return case.tts_language

    def languages(self, variant: str, case: Case) -> Languages:
        reply = case.tts_language or case.language
        return Languages(case.language, reply, reply)

    def warnings(self) -> Iterator[str]:
        yield from stale_prices(self.file, datetime.now(UTC).date())
        for stt in self.file.stages:
            yield from stt.warnings(self.file.languages, live=self.file.suite.mode == "live")

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        if key in ("tool", "no_tool"):
            return "a caller cannot see an agent's tools; expect what it says, or remove it"
        if key != "hangs_up" and not self.file.agents[variant].stt:
            return f"nothing transcribes the agent's replies; add agent.stt{self._in_variant(variant)}"
        return None

    @cached_property
    def rates(self) -> dict[str, CallRates]:
        prices = self.file.suite.pricing
        return {
            name: CallRates(
                in_rupees(agent.price.per_minute, agent.price.currency, prices),
                agent.increment_seconds,
                stt_rate(agent.stt, prices) if agent.stt else 0.0,
            )
            for name, agent in self.file.agents.items()
        }

    def charges(self, variant: str, usage: Usage) -> Charges:
        rates = self.rates[variant]
        return Charges(
            whole=usage.call_seconds * rates.inr_per_minute / 60,
            checking=usage.reply_audio_seconds * rates.stt_inr_per_hour / 3600,
        )

    def projected_usage(self, variant: str, case: Case, seconds: Sequence[float]) -> Usage:
        agent, timeout = self.file.agents[variant], self.file.suite.execution.timeout_seconds
        return Usage(
            call_seconds=most_call_seconds(agent, len(seconds), timeout),
            reply_audio_seconds=len(seconds) * ceil(timeout + 1) if agent.stt else 0,
        )

    @property
    def turns_per_minute(self) -> float | None:
        suite = self.file.suite
        if "max_turns_per_minute" in suite.execution.model_fields_set or suite.mode != "live":
            return suite.execution.max_turns_per_minute
        return self._rate_limited.turns_per_minute if self._rate_limited else None

    @contextmanager
    def serve(self, clips: Clips) -> Iterator[Callable[[], Session]]:
        # Imported only now that the projection has passed.
        from voice_eval_pipeline.agents.phone.live import PhoneSession

        live = self.file.suite.mode == "live"
        credentials = {name: read_credentials(agent, live=live) for name, agent in self.file.agents.items()}
        with stage_servers(self.file) as (addresses, simulator):
            yield partial(PhoneSession, self.file, credentials, addresses, simulator, clips)

    def replay(self, attempt: Attempt, entries: Sequence[Entry]) -> None:
        replay(attempt, entries, self.file, self._read)

    def record(self, measured: Measured, *, include_text: bool) -> Entry:
        return entry_of(measured, include_text)

    @cached_property
    def _read(self) -> Callable[[Clip, int], Sound]:
        @lru_cache(16)
        def read(clip: Clip, rate: int) -> Sound:
            return read_clip(self.file.resolve(clip.path), clip.stretch).at_rate(rate)

        return read

    def _sent_to(self, agent: PhoneSettings) -> dict[str, Any]:
        live = self.file.suite.mode == "live"
        unsent = {"price", "increment_seconds", "auth_env", "stt", *([] if live else ["url"])}
        sent = agent.model_dump(mode="json", exclude=unsent, exclude_defaults=True)
        if stt := agent.stt:
            sent["stt"] = stt.sent() | {"endpoint": stt.endpoint if live else None}
        return sent
