"""What the rest of the project needs of whatever answers a caller.

The runner, the store, the analysis, the reports and Dagster know an agent only through this.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, NamedTuple

from voice_eval_pipeline.agents.clips import Clips
from voice_eval_pipeline.agents.log import Attempt, Job
from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.result import Usage
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.fixture import Entry
from voice_eval_pipeline.suite.model import Suite

# What its turns can be scored on: the caller's words as it heard them, the timings of three stages in a row,
# or how it takes turns in a call.
Gives = Literal["transcript", "stages", "call"]


class Charges(NamedTuple):
    """In rupees, under the headings that reports have. An agent that is priced whole uses `whole` alone."""

    stt: float = 0.0
    llm_input: float = 0.0
    llm_output: float = 0.0
    tts: float = 0.0
    whole: float = 0.0
    # Transcribing the spoken reply is the benchmark's cost, not the agent's.
    checking: float = 0.0

    @property
    def total(self) -> float:
        return self.spend - self.checking

    @property
    def spend(self) -> float:
        return sum(self)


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
    """One worker's line to the agent. It holds one conversation at a time, and is used on one event loop."""

    async def prepare(self, job: Job) -> None:  # noqa: B027
        """Before a job's first attempt, and before any money is reserved. May raise a Fault."""

    @abstractmethod
    async def converse(self, attempt: Attempt) -> None:
        """Holds the conversation, within the suite's time-out. A Fault fails the turn that was under way."""

    async def finish(self, attempt: Attempt) -> None:  # noqa: B027
        """Off the clock, however the conversation ended: closes its connections, and examines its replies."""

    async def aclose(self) -> None:  # noqa: B027
        """The worker has no more to do, or is being stopped."""


class Agent(ABC):
    """One for a suite and all its variants. It is cheap to build, and contacts no one until it is served."""

    # How `projected_usage` reckons, for the plan.
    projection_method: str

    def __init__(self, file: SuiteFile) -> None:
        self.file = file

    # What is under test.

    @property
    @abstractmethod
    def vendor(self) -> str:
        """Whose pool and turn rate a live run shares with other suites."""

    @property
    @abstractmethod
    def endpoints(self) -> list[str]:
        """Where a live run's audio and text go."""

    @abstractmethod
    def gives(self, variant: str) -> frozenset[Gives]:
        """A default gate that needs anything else has no meaning, and is skipped."""

    @abstractmethod
    def describe(self, variant: str) -> dict[str, str]:
        """Its parts in a few words each, by title, with no private text."""

    @abstractmethod
    def config(self) -> dict[str, Any]:
        """Its sections of a report's `config`."""

    @abstractmethod
    def sent(self) -> Sequence[object]:
        """For the fingerprint: every setting that reaches the agent, without later ones at their defaults."""

    def sent_for(self, case: Case) -> object:
        """For the fingerprint: what those settings add to one case."""
        return None

    def languages(self, variant: str, case: Case) -> Languages:
        return Languages(case.language, case.language, case.language)

    def warnings(self) -> Iterable[str]:
        return ()

    def why_uncheckable(self, variant: str, key: str, item: Any) -> str | None:
        """Why a run of this variant would not show whether an expectation holds. None if it would."""
        return "this agent's replies cannot be checked; remove it"

    def _in_variant(self, variant: str) -> str:
        """The end of a message that says where to change the suite."""
        return f" in the variant {variant}" if self.file.suite.variants else ""

    # What it costs.

    @abstractmethod
    def charges(self, variant: str, usage: Usage) -> Charges: ...

    @property
    @abstractmethod
    def rates(self) -> object:
        """All that `charges` depends on. Stored turns are priced again when it changes."""

    @abstractmethod
    def projected_usage(self, variant: str, case: Case, seconds: Sequence[float]) -> Usage:
        """A generous estimate of one attempt. `seconds` is the length of each turn's audio."""

    def ceiling_usage(self, variant: str, case: Case, seconds: Sequence[float]) -> Usage:
        """The most that one attempt can use, unless a vendor exceeds what it was asked for."""
        return self.projected_usage(variant, case, seconds)

    @property
    def costs_money(self) -> bool:
        one_of_each = Usage(**dict.fromkeys(Usage.__struct_fields__, 1))
        return any(self.charges(variant, one_of_each).spend for variant in self.file.variants)

    def price_snapshot(self) -> dict[str, Any]:
        """A report's `pricing`."""
        return self.file.suite.pricing.model_dump(mode="json")

    # Measuring it.

    @property
    def turns_per_minute(self) -> float | None:
        return self.file.suite.execution.max_turns_per_minute

    @property
    def least_start_gap_seconds(self) -> float:
        """Between one worker's first conversation and the next worker's."""
        return 0.0

    @abstractmethod
    def serve(self, clips: Clips) -> AbstractContextManager[Callable[[], Session]]:
        """Reads its keys, starts what must run on this machine, and gives a maker of sessions.

        The maker is pickled when workers are spread over processes.
        """

    def probes(self, case: Case) -> Iterable[Probe]:
        """For `voice-eval check`: what would show each distinct part to work. `case` has one short turn."""
        distinct = {repr(v.model_dump(exclude={"name"})): v for v in reversed(self.file.variants.values())}
        for variant in (v for v in self.file.variants.values() if v in distinct.values()):
            name = ", ".join(" ".join(part) for part in self.describe(variant.name).items())
            suite = self.file.suite.model_copy(update={"variants": (variant,), "cases": [case]})
            yield Probe(f"{name} ({variant.name})" if len(distinct) > 1 else name, suite)

    def replay(self, attempt: Attempt, entries: Sequence[Entry]) -> None:
        """`converse` and `finish` from a fixture's entry for each turn, without sockets or waiting."""
        raise VoiceEvalError("this agent cannot be replayed")

    def record(self, measured: Measured, *, include_text: bool) -> Entry:
        """The fixture's entry whose replay gives this turn again."""
        raise VoiceEvalError("this agent cannot be recorded")

    def audio_suffix(self, variant: str) -> str:
        """Of the audio that a turn keeps."""
        return "wav"
