"""What the rest of the project needs of an agent under test.

The runner, the store, the analysis, the reports and Dagster know an agent only through this.
"""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import product
from math import inf
from typing import Any, NamedTuple, get_args

from voice_eval_pipeline.agents.attempt import Attempt
from voice_eval_pipeline.agents.servers import Servers
from voice_eval_pipeline.budget.usage import Rate, Rates, charges, stage_rates, stale_prices
from voice_eval_pipeline.callers.caller import Job, Utterance
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.callers.improviser import improvising_usage
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.metrics.metric import Need
from voice_eval_pipeline.providers.settings import StageSettings, Stt
from voice_eval_pipeline.providers.stages import StagePrice, Vendor
from voice_eval_pipeline.records.turn import Conversation, TurnKey, Usage
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import Entry
from voice_eval_pipeline.suite.model import Suite

# A fixture's entry for a turn.
EntryOf = Callable[[TurnKey], Entry]


class Languages(NamedTuple):
    """Whose script a transcript and a reply should be in, and the language in which the reply is spoken."""

    transcript: str
    reply: str
    voice: str


class Probe(NamedTuple):
    """A suite of one variant and one turn, which tries one part of an agent."""

    name: str
    suite: Suite
    # True when it sends none of the user's text or audio, so that a vendor's error can quote none.
    is_public: bool = False


class Session(ABC):
    """One worker's way to the agent. It holds one conversation at a time, and is used on one event loop."""

    async def prepare(self, job: Job) -> None:  # noqa: B027
        """Gets ready for a job, before any money is reserved. May raise a Fault."""

    @abstractmethod
    async def converse(self, attempt: Attempt) -> None:
        """Holds the conversation with `attempt.caller`. A Fault fails the turn that was under way."""

    async def finish(self, attempt: Attempt) -> None:  # noqa: B027
        """Closes its connections and examines its replies, however it ended. This is not timed."""

    async def aclose(self) -> None:  # noqa: B027
        """Releases what it holds, once the worker has no more to do or is being stopped."""


class Agent(ABC):
    """The agent of a suite, with all its variants. It is cheap to build, and contacts no one by itself."""

    # How `projected_usage` reckons, for the plan.
    projection_method: str
    # Whose pool it shares with other suites when none of its stages has a vendor.
    pool = "agent"
    # Whether it may speak before the caller has.
    greets = False

    def __init__(self, file: SuiteFile) -> None:
        self.file = file
        # By variant. Each kind of agent narrows the type.
        self.settings: dict[str, Any] = {name: each.under_test for name, each in file.variants.items()}

    # What is under test.

    @abstractmethod
    def describe(self, variant: str) -> dict[str, str]:
        """Its parts in a few words each, by title, with no private text."""

    @property
    def stages(self) -> list[StageSettings]:
        """The vendors' stages that the agent itself calls."""
        return []

    @property
    def caller_stages(self) -> list[StageSettings]:
        """Those that the simulated caller calls during a conversation."""
        llm = self.file.suite.caller.llm
        return [llm] if llm and self.file.suite.mode == "live" and self.file.improvises else []

    @property
    def transcribers(self) -> dict[str, Stt]:
        """By variant, the recogniser that its spoken replies are sent to afterwards."""
        return {}

    @property
    def endpoints(self) -> list[str]:
        """Where a live run's audio and text go."""
        return sorted({stage.endpoint or "local" for stage in self._all_stages})

    def languages(self, variant: str, case: Case) -> Languages:
        reply = case.tts_language or case.language
        return Languages(case.language, reply, reply)

    def problems(self) -> Iterator[str]:
        """What the suite asks for that this agent could not do. Each names the place and the fix."""
        suite, stages = self.file.suite, self._all_stages
        for name in sorted({stage.provider for stage in stages if not stage.facts.vendor.simulated}):
            if suite.mode == "simulated":
                yield f"mode: the {name} provider has no wire protocol to simulate; use live or mock"
        currencies = {price.currency for price in (*self.prices, *(stage.price for stage in stages)) if price}
        for currency in sorted(currencies - {"INR", *suite.pricing.exchange_rates}):
            fix = f"add {currency} with inr and retrieved_at"
            yield f"pricing.exchange_rates: a price is in {currency}; {fix}"
        if suite.caller.llm and suite.caller.llm.tools:
            yield "caller.llm.tools: the caller's only tool is hang_up; remove them"
        if self.file.improvises and not suite.caller.llm:
            yield "caller.llm: is required, since a case has a goal; add it, with the keys of pipeline.llm"
        for case in suite.cases if not self.greets else ():
            if case.answers and not (case.turns or case.goal or any(not each.when for each in case.answers)):
                yield f"case {case.id}, answers: this agent has no greeting to answer; add a first turn"

    def warnings(self) -> Iterator[str]:
        suite = self.file.suite
        yield from stale_prices(suite.pricing, self._all_stages, self.prices, datetime.now(UTC).date())
        for stt in self.transcribers.values():
            yield from stt.warnings(self.file.languages, live=suite.mode == "live")

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        """Why a run of this variant would not show whether an expectation holds. None if it would."""
        return "this agent's replies cannot be checked; remove it"

    def offers(self, variant: str, cases: Sequence[Case]) -> set[Need]:
        """Which of the metrics' needs this variant can meet in these cases. By default, any of them."""
        return set(get_args(Need))

    def voice_pace(self, variant: str) -> float | None:
        """How fast a real voice is asked to speak its written replies. None where none is."""
        return None

    def _in_variant(self, variant: str) -> str:
        """The end of a message that says where to change the suite."""
        return f" in the variant {variant}" if self.file.suite.variants else ""

    @property
    def _all_stages(self) -> list[StageSettings]:
        return [*self.stages, *self.caller_stages, *self.transcribers.values()]

    # What it costs.

    @property
    def prices(self) -> list[StagePrice]:
        """Those that the suite states for the agent as a whole."""
        return []

    @abstractmethod
    def own_rates(self, variant: str) -> Rates:
        """The rate of each unit that the agent itself uses."""

    @cached_property
    def rates(self) -> dict[str, dict[str, Rate]]:
        """By variant and unit, with those of the units that the benchmark uses."""
        pricing, caller = self.file.suite.pricing, self.file.suite.caller
        rates = {variant: dict(self.own_rates(variant)) for variant in self.settings}
        for variant, stt in self.transcribers.items():
            rates[variant]["reply_audio_seconds"] = stage_rates(stt, pricing)["audio_seconds"]
        for stage, variant in product(filter(None, (caller.llm, caller.tts)), rates):
            if stage in self.caller_stages:
                rates[variant] |= {
                    f"caller_{unit}": each for unit, each in stage_rates(stage, pricing).items()
                }
        return rates

    def spend_inr(self, variant: str, *usages: Usage) -> float:
        return sum(sum(charges(usage, self.rates[variant]).values()) for usage in usages)

    def usage_of(self, job: Job, *, at_most: bool = False) -> Usage:
        """What one attempt at a job is likely to use, or the most that it can, with what its caller uses."""
        estimate, case = self.ceiling_usage if at_most else self.projected_usage, job.case
        if not case.is_adaptive:
            return estimate(job.key.variant, case, job.script)
        usage = Counter[str]()
        for turns in job.longest_conversations():
            usage |= Counter(estimate(job.key.variant, case, turns))
        if case.goal and (llm := self.file.suite.caller.llm):
            usage.update(improvising_usage(llm, case))
        return usage

    @abstractmethod
    def projected_usage(self, variant: str, case: Case, turns: Sequence[Utterance]) -> Usage:
        """A generous estimate of one attempt in which the caller says these."""

    def ceiling_usage(self, variant: str, case: Case, turns: Sequence[Utterance]) -> Usage:
        """The most that such an attempt can use, unless a vendor exceeds what it was asked for."""
        return self.projected_usage(variant, case, turns)

    @property
    def costs_money(self) -> bool:
        return any(rate.inr for rates in self.rates.values() for rate in rates.values())

    def price_snapshot(self) -> dict[str, Any]:
        """A report's `pricing`."""
        return self.file.suite.pricing.model_dump(mode="json")

    # Measuring it.

    @property
    def vendor(self) -> str:
        """Whose pool and turn rate a live run shares with other suites."""
        return self._strictest_vendor.name if self._strictest_vendor else self.pool

    @property
    def turns_per_minute(self) -> float | None:
        suite, vendor = self.file.suite, self._strictest_vendor
        if "max_turns_per_minute" in suite.execution.model_fields_set:
            return suite.execution.max_turns_per_minute
        return vendor.turns_per_minute if vendor and suite.mode == "live" else None

    @property
    def least_start_gap_seconds(self) -> float:
        """Between one worker's first conversation and the next worker's."""
        at_vendor = (stage for stage in self.stages if stage.endpoint == stage.facts.default_url)
        gaps = (stage.facts.vendor.socket_gap_seconds for stage in at_vendor if not stage.facts.over_http)
        return max(gaps, default=0.0) if self.file.suite.mode == "live" else 0.0

    @cached_property
    def _strictest_vendor(self) -> Vendor | None:
        vendors = (stage.facts.vendor for stage in self._all_stages)
        return min(
            vendors, key=lambda each: (each.turns_per_minute or inf, each.prices == "free"), default=None
        )

    @abstractmethod
    def sessions(self, clips: Clips, servers: Servers) -> Callable[[], Session]:
        """Reads its keys, and gives a maker of sessions. The maker is pickled to reach other processes."""

    def probes(self, case: Case) -> Iterable[Probe]:
        """For `voice-eval check`: what would show each distinct part to work. `case` has one short turn."""
        first = {repr(settings): name for name, settings in reversed(self.settings.items())}
        distinct = [variant for name, variant in self.file.variants.items() if name in first.values()]
        for variant in distinct:
            name = ", ".join(" ".join(part) for part in self.describe(variant.name).items())
            suite = self.file.suite.model_copy(update={"variants": (variant,), "cases": [case]})
            yield Probe(f"{name} ({variant.name})" if len(distinct) > 1 else name, suite)

    async def replay(self, attempt: Attempt, entry_of: EntryOf) -> None:
        """Holds the conversation as the fixture has it. It opens no socket, and never waits."""
        raise VoiceEvalError("this agent cannot be replayed")

    def record(self, conversation: Conversation, *, include_text: bool) -> list[Entry]:
        """For each turn, the fixture's entry whose replay gives that turn again."""
        raise VoiceEvalError("this agent cannot be recorded")

    def audio_suffix(self, variant: str) -> str:
        """Of the audio that a turn keeps."""
        return "wav"

    def playable(self, variant: str, audio: bytes) -> bytes:
        """That audio as a file that a browser plays."""
        return audio
