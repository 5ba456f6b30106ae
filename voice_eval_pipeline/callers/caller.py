"""A caller, who is asked for each next utterance: from a script, by the agent's words, or improvised."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from voice_eval_pipeline.faults import Fault, Kind
from voice_eval_pipeline.languages import LANGUAGES, language_name
from voice_eval_pipeline.records.result import EndedBy, TurnError
from voice_eval_pipeline.records.turn import Conversation, TurnKey
from voice_eval_pipeline.suite.case import Case, CaseTurn, Place

# The most that an improvising caller says in one turn, which bounds what its voice can cost.
MAX_IMPROVISED_CHARACTERS = 300

# Waits until the agent has finished its last reply, or its greeting, and returns the words.
Listen = Callable[[], Awaitable[str]]
# Whether any of these spellings of a phrase is in a reply.
Matcher = Callable[[Sequence[str], str], bool]


class Utterance(Struct, frozen=True, gc=False):
    """One thing that a caller says or does."""

    stated: CaseTurn
    place: Place = None
    # Of its recording; 0 without any.
    seconds: float = 0.0
    # None when it holds no speech.
    speech_end_ms: float | None = None
    is_improvised: bool = False

    @property
    def answer(self) -> str | None:
        return self.place if isinstance(self.place, str) else None

    @property
    def words(self) -> str:
        return self.stated.text or self.stated.reference or self.stated.dtmf


# The turn of a caller who found nothing to say at all.
NOTHING = Utterance(CaseTurn.model_construct(), is_improvised=True)


def improvised(text: str) -> Utterance:
    return Utterance(CaseTurn.model_construct(text=text), is_improvised=True)


def hello(language: str) -> str:
    """A few words to try an agent with. One is in the language's script, which a voice may insist on."""
    if language not in LANGUAGES:
        return "Hello."
    own_names = (name for name in LANGUAGES[language].other_names if not name.isascii())
    return f"Hello, {next(own_names, language_name(language))}."


class Job(Struct, frozen=True, gc=False):
    """One repetition of one case, for one variant on one line: the unit of retry, budget and resume."""

    key: TurnKey
    case: Case
    # What the caller says first, whatever the agent replies.
    script: Sequence[Utterance]
    answers: Sequence[Utterance] = ()
    # The error of each attempt that came before, and those of the attempts in which the agent said anything.
    earlier_errors: Sequence[TurnError] = ()
    earlier: Sequence[Conversation] = ()
    # True when it had failed for good, and is held again on request.
    is_repair: bool = False

    @property
    def utterances(self) -> Sequence[Utterance]:
        """All that the suite has for the caller to say."""
        return [*self.script, *self.answers] if self.answers else self.script

    @property
    def min_turns(self) -> int:
        return len(self.script) or 1

    def turn_key(self, number: int) -> TurnKey:
        """Of the turn with this number, counted from 1."""
        return self.key if self.case.is_single_turn else replace(self.key, turn=number)

    def longest_conversations(self) -> Iterator[Sequence[Utterance]]:
        """For each thing that the caller could say again and again, the conversation in which it does."""
        if not self.case.is_adaptive:
            yield self.script
        endless = [*self.answers, *([improvised("क" * MAX_IMPROVISED_CHARACTERS)] if self.case.goal else [])]
        yield from ([*self.script, *[said] * (self.case.max_turns - len(self.script))] for said in endless)


class Improviser(Protocol):
    async def improvise(self, dialogue: Sequence[str]) -> tuple[str, bool]:
        """What the caller says next, and whether it then leaves.

        `dialogue` alternates between the two sides. It starts with the greeting, and ends with the agent.
        """


class Caller:
    """Says its script in order, whatever the agent replies. It serves one attempt."""

    # How it ended the conversation, once it has nothing more to say.
    ended_by: EndedBy = "caller"

    def __init__(self, script: Sequence[Utterance]) -> None:
        self._script = iter(script)

    async def next(self, listen: Listen) -> Utterance | None:
        """What to say next, or None to end the conversation. It is asked as soon as it has spoken."""
        return next(self._script, None)


class AdaptiveCaller(Caller):
    """After its script, it says the first answer that fits the agent's last reply, or else improvises."""

    def __init__(self, job: Job, is_in: Matcher, improviser: Improviser | None) -> None:
        super().__init__(job.script)
        self._job, self._is_in, self._improviser = job, is_in, improviser
        self._dialogue: list[str] = []
        self._is_leaving = False

    async def next(self, listen: Listen) -> Utterance | None:
        if self._is_leaving:
            return None
        said = await super().next(listen)
        # An improviser needs the whole dialogue. An interruption cannot wait for the reply to end, though.
        listens = not said or (self._improviser and said.stated.after_ms is None)
        self._dialogue.append(await listen() if listens else "")
        if not (said := said or await self._choose()):
            return None
        if len(self._dialogue) // 2 >= self._job.case.max_turns:
            self.ended_by = "max_turns"
            return None
        self._dialogue.append(said.words)
        return said

    async def _choose(self) -> Utterance | None:
        for said, answer in zip(self._job.answers, self._job.case.answers, strict=True):
            if not answer.when or any(
                self._is_in(each.spellings, self._dialogue[-1]) for each in answer.when
            ):
                return said
        if not self._improviser:
            self.ended_by = "no_answer"
            return None
        text, self._is_leaving = await self._improviser.improvise(self._dialogue)
        return improvised(text) if text else None


def callers_fault(part: str, fault: Fault) -> Fault:
    """A failure of the caller's own recogniser, LLM or voice. It voids the attempt."""
    kind = fault.kind if fault.stops_run else Kind.CALLER
    message = f"the caller's {part} failed, not the agent: {fault.message}"
    return Fault(kind, message, fault.status_code, fault.detail, is_callers=True)
