"""Whether a conversation met its expectations: each reply, its greeting, and its outcome."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from voice_eval_pipeline.analysis.expectations import (
    Expectation,
    conversation_expectations,
    expectations_of,
    listed,
)
from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.records.result import ConversationResult, Expectations
from voice_eval_pipeline.records.turn import Conversation, Measured, ToolCall, TurnKey
from voice_eval_pipeline.scoring.entities import holds
from voice_eval_pipeline.scoring.forbidden import mentions
from voice_eval_pipeline.suite.case import Case, CaseTurn
from voice_eval_pipeline.suite.expectations import ExpectedTool
from voice_eval_pipeline.suite.model import Suite

# The `turn` under which judgments of a greeting, and of a whole conversation, are kept.
GREETING, WHOLE_CONVERSATION = 0, -1
PROHIBITIONS = frozenset({"never_says", "not_before", "no_tool"})
# Whether the judge found a statement true of a turn's reply.
Verdicts = Mapping[tuple[TurnKey, str], bool]


def reply_words(measured: Measured) -> str | None:
    """None for a reply that could not be transcribed. An agent that was asked nothing has said nothing."""
    if measured.spoken.response is None:
        return "" if measured.turn.transcript or not measured.turn.events else None
    return measured.spoken.response.strip()


def agents_words(conversation: Conversation) -> list[str | None]:
    """Its greeting, and then each reply."""
    return [conversation.greeting, *map(reply_words, conversation.turns)]


@dataclass(frozen=True, slots=True)
class ConversationCheck:
    """Holds one conversation to its case. Each answer is None where it could not be checked."""

    conversation: Conversation
    case: Case
    suite: Suite
    # The one that the agent should reply in.
    language: str
    verdicts: Verdicts

    def of_turn(self, measured: Measured) -> Expectations | None:
        """None for a turn without expectations."""
        turn = self._stated(measured)
        if not (turn.expect or self.suite.expect or self.conversation.earlier):
            return None
        expected, words = expectations_of(turn, self.suite), reply_words(measured)
        if words == "" and not measured.spoken.tool_calls and not self._is_owed_a_reply(measured):
            expected = list(listed(turn.expect, ""))
        found = {each: self._holds(each, [words], [measured], measured.turn.key) for each in expected}
        for each, kept in self._prohibitions(measured):
            found[each] = _both(found.get(each, True), kept)
        return _summary(found) if found else None

    def of_whole(self) -> ConversationResult | None:
        """None for a case with neither a `greeting` nor an `outcome`."""
        conversation, case = self.conversation, self.case
        if not (case.greeting or case.outcome):
            return None
        found: dict[Expectation, bool | None] = {}
        for each in conversation_expectations(case):
            if each.key in PROHIBITIONS:
                for attempt in conversation.attempts:
                    found[each] = _both(found.get(each, True), self._holds_of(each, attempt))
            elif not conversation.has_failed:
                found[each] = self._holds_of(each, conversation)
        if conversation.has_failed:
            # It has no outcome, but a prohibition that it had already broken stays broken.
            found = {each: held for each, held in found.items() if held is False}
        if conversation.ended_by == "max_turns" or self._tested_nothing(found):
            found[Expectation(f"outcome.{conversation.ended_by}", "ended_by", None)] = False
        errors = conversation.turns[0].turn.attempt_errors
        return ConversationResult(
            **asdict(_summary(found)),
            ended_by=None if conversation.has_failed else conversation.ended_by,
            turns=len(conversation.turns),
            void_attempts=sum(error.type == Kind.CALLER for error in errors),
        )

    def backend_notes(self) -> list[str]:
        """Why `outcome.backend` did not hold, in words that quote neither its answer nor `returns`."""
        answer, backend = self.conversation.backend, self.case.outcome and self.case.outcome.backend
        if not (answer and backend):
            return []
        if answer.problem or not answer.body:
            return [answer.problem] if answer.problem else []
        given = msgspec.json.decode(answer.body)
        if includes(given, backend.returns):
            return []
        return [f"{backend.name or 'outcome.backend'} failed: {_difference(given, backend.returns)}"]

    def _tested_nothing(self, expected: Iterable[Expectation]) -> bool:
        """Whether no answer ever fitted, while the outcome only forbids, as any short conversation obeys."""
        keys = {each.key for each in expected if each.place.startswith("outcome.")}
        answered = any(each.turn.answer for each in self.conversation.turns)
        return self.conversation.ended_by == "no_answer" and not answered and set() < keys <= PROHIBITIONS

    def _stated(self, measured: Measured) -> CaseTurn:
        return self.case.turn(measured.turn.key.turn, measured.turn.answer)

    def _is_owed_a_reply(self, measured: Measured) -> bool:
        """False for a clip without speech, a silent caller, and a hang-up that the outcome judges."""
        turn = self._stated(measured)
        if self.case.outcome and _hung_up([measured]):
            return False
        return bool(turn.reference if turn.has_reference else turn.audio or measured.spoken.said)

    def _prohibitions(self, measured: Measured) -> Iterator[tuple[Expectation, bool | None]]:
        """The turn's prohibitions, as the greeting and the earlier attempts met them."""
        conversation, is_first = self.conversation, measured is self.conversation.turns[0]
        if is_first:
            forbidden = [*listed(self._stated(measured).expect, ""), *listed(self.suite.expect, "suite.")]
            greetings = [attempt.greeting for attempt in conversation.attempts if attempt.greeting != ""]
            for each in (each for each in forbidden if greetings and each.key == "never_says"):
                yield each, self._never_says(each.item.spellings, greetings)
        for earlier in (each for attempt in conversation.earlier for each in attempt.turns):
            twin = next(
                (each for each in conversation.turns if self._stated(each) is self._stated(earlier)), None
            )
            if twin is not measured and not (twin is None and is_first):
                continue
            for each in expectations_of(self._stated(earlier), self.suite):
                if not (twin or each.place.startswith("suite.")):
                    each = Expectation(
                        f"answers.{earlier.turn.answer}.{each.place}", each.key, each.item, each.name
                    )
                if each.key == "never_says":
                    yield each, self._never_says(each.item.spellings, [_words_before_failing(earlier)])
                elif each.key == "no_tool":
                    yield each, not earlier.spoken.tool_calls

    def _holds_of(self, expectation: Expectation, attempt: Conversation) -> bool | None:
        key, item = expectation.key, expectation.item
        words = agents_words(attempt)
        if attempt is not self.conversation or attempt.has_failed:
            words = [attempt.greeting, *(_words_before_failing(each) for each in attempt.turns)]
        if key == "not_before":
            answers = [each.turn.answer for each in attempt.turns]
            before = words[: answers.index(item.answer) + 1] if item.answer in answers else words
            return self._never_says([spelling for each in item.says for spelling in each.spellings], before)
        if key == "ended_by":
            return bool(attempt.ended_by == item)
        if key == "backend":
            body = attempt.backend and attempt.backend.body
            return includes(msgspec.json.decode(body), item.returns) if body else None
        is_greeting = expectation.place.startswith("greeting.")
        words, turn = (words[:1], GREETING) if is_greeting else (words, WHOLE_CONVERSATION)
        if key == "never_says":
            return self._never_says(item.spellings, words)
        return self._holds(expectation, words, attempt.turns, replace(attempt.key, turn=turn))

    def _holds(
        self, expectation: Expectation, words: Sequence[str | None], turns: Sequence[Measured], about: TurnKey
    ) -> bool | None:
        """Of these replies in these turns. The judge's verdicts on them are kept under `about`."""
        key, item = expectation.key, expectation.item
        tool_calls = [call for each in turns for call in each.spoken.tool_calls]
        if key == "hangs_up":
            return item is _hung_up(turns)
        if key in ("tool", "no_tool"):
            return any(_is_call_of(item, call) for call in tool_calls) if key == "tool" else not tool_calls
        if not any(words) and None not in words:
            # Silence meets nothing. A tool call is a reply, though, and it has said nothing forbidden.
            return key == "never_says" and (bool(tool_calls) or not self._is_owed_a_reply(turns[0]))
        if key == "never_says":
            return self._never_says(item.spellings, words)
        if key == "judge":
            return self.verdicts.get((about, item))
        equivalents = self.suite.scoring.equivalents
        if any(holds(item.spellings, each, self.language, equivalents) for each in words if each):
            return True
        return None if None in words else False

    def _never_says(self, spellings: Sequence[str], words: Sequence[str | None]) -> bool | None:
        if any(
            mentions(spellings, each, self.language, self.suite.scoring.equivalents) for each in words if each
        ):
            return False
        return None if None in words else True


def _words_before_failing(measured: Measured) -> str | None:
    """A reply in an attempt that failed. A turn that failed before any reply came has said nothing."""
    return measured.spoken.response or (None if measured.spoken.untranscribed else "")


def _both(one: bool | None, other: bool | None) -> bool | None:
    return False if False in (one, other) else one and other


def _summary(found: Mapping[Expectation, bool | None]) -> Expectations:
    names = {each.place: each.name for each, held in found.items() if each.name and not held}
    return Expectations(
        expected=len(found),
        failed=[each.place for each, held in found.items() if held is False],
        unchecked=[each.place for each, held in found.items() if held is None],
        names=names or None,
    )


def _hung_up(turns: Iterable[Measured]) -> bool:
    return any(event.kind == "agent_hung_up" for each in turns for event in each.turn.events)


def _is_call_of(tool: ExpectedTool, call: ToolCall) -> bool:
    try:
        arguments = msgspec.json.decode(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        # No tool would have run.
        return False
    return call.name == tool.name and includes(arguments, tool.arguments)


def _difference(given: Any, wanted: dict[str, Any] | list[Any]) -> str:
    """A key of `returns` is private, so it is named by its position."""
    if given in (None, [], {}):
        return "the backend has no record of the conversation (HTTP 404, or an empty answer)"
    if not isinstance(given, type(wanted)):
        kind = "an object" if isinstance(wanted, dict) else "a list"
        return f"`returns` is {kind}, and the backend's answer is not"
    if not (isinstance(given, dict) and isinstance(wanted, dict)):
        return "the backend's list has " + ("other items" if len(given) == len(wanted) else "another length")
    return "the backend's answer " + ", and ".join(
        f"{'has another value for' if key in given else 'lacks'} key {number} of `returns`"
        for number, key in enumerate(wanted, 1)
        if not includes(given, {key: wanted[key]})
    )


def includes(given: Any, wanted: Any) -> bool:
    """Objects may have more keys than are wanted, at any depth. Lists are compared item by item."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(k in given and includes(given[k], wanted[k]) for k in wanted)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(includes, given, wanted))
    if isinstance(given, str) and isinstance(wanted, str):
        return unicodedata.normalize("NFC", given) == unicodedata.normalize("NFC", wanted)
    if isinstance(given, str) or isinstance(wanted, str):
        # An account number is typed without quotes and sent as text. 007 is still not 7.
        return str(given) == str(wanted) and None not in (given, wanted)
    return isinstance(given, bool) == isinstance(wanted, bool) and bool(given == wanted)
