"""Which caller holds a job: a real one in a live run, and otherwise one that needs no vendor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from voice_eval_pipeline.budget.usage import Meter
from voice_eval_pipeline.callers.caller import AdaptiveCaller, Caller, Improviser, Job, improvised
from voice_eval_pipeline.callers.improviser import LlmImproviser
from voice_eval_pipeline.providers.settings import StageSettings
from voice_eval_pipeline.scoring.entities import holds
from voice_eval_pipeline.suite.fixture import Entry, Fixture
from voice_eval_pipeline.suite.model import Suite

if TYPE_CHECKING:
    from voice_eval_pipeline.providers.clients import Address


@dataclass(frozen=True)
class Callers:
    """Makes the caller for each attempt. It is pickled to reach other processes."""

    suite: Suite
    addresses: Mapping[StageSettings, "Address"] = field(default_factory=dict)
    # In a simulated or mock run of a suite with an adaptive caller.
    fixture: Fixture | None = None

    def __post_init__(self) -> None:
        # The first match in a language loads its tables. In mid-call, that would make every open call late.
        for language in {case.tts_language or case.language for case in self.suite.cases if case.is_adaptive}:
            holds(["date of birth"], "कब 4,500 rupees", language, self.suite.scoring.equivalents)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process builds it anew, and so loads those tables too."""
        return Callers, (self.suite, self.addresses, self.fixture)

    @property
    def keys(self) -> set[str]:
        return {address.key for address in self.addresses.values() if address.key}

    def for_attempt(self, job: Job, meter: Meter) -> Caller:
        """`meter` counts what the caller itself uses."""
        case, suite = job.case, self.suite
        if not case.is_adaptive:
            return Caller(job.script)
        if self.fixture and self.fixture.redacted:
            return _RecordedCaller(job, self.fixture.conversation(job.key))
        improviser: Improviser | None = None
        if case.goal and self.fixture:
            improviser = _RecordedImproviser(self.fixture.conversation(job.key))
        elif case.goal and (llm := suite.caller.llm):
            improviser = LlmImproviser(llm, self.addresses[llm], case, meter, suite.execution.timeout_seconds)
        language, equivalents = case.tts_language or case.language, suite.scoring.equivalents
        return AdaptiveCaller(
            job, lambda phrase, reply: holds(phrase, reply, language, equivalents), improviser
        )


@dataclass(frozen=True)
class _RecordedImproviser:
    """Says what the fixture has for the caller in each turn, and leaves where it has nothing."""

    recorded: Entry

    async def improvise(self, dialogue: Sequence[str]) -> tuple[str, bool]:
        turns = self.recorded.turns[len(dialogue) // 2 :]
        # A conversation that was stopped at max_turns had more to say.
        more = "…" if self.recorded.ended_by == "max_turns" else ""
        return (turns[0].caller_text or "" if turns else more), False


class _RecordedCaller(Caller):
    """Makes the choices that a fixture without words recorded, since there is no reply to choose by."""

    def __init__(self, job: Job, recorded: Entry) -> None:
        answers = {said.answer: said for said in job.answers}
        later = (answers.get(turn.answer) or improvised(turn.caller_text or "") for turn in recorded.turns)
        super().__init__(
            [*job.script, *(said for said in list(later)[len(job.script) :] if said.stated.is_said)]
        )
        self.ended_by = recorded.ended_by or "caller"
