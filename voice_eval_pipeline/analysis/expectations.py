"""Which expectations a turn has, whether they can be checked, and whether its reply met them."""

import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import msgspec

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.fields import Section
from voice_eval_pipeline.records.result import Expectations
from voice_eval_pipeline.records.turn import Measured, ToolCall, TurnKey
from voice_eval_pipeline.scoring.entities import match_entities
from voice_eval_pipeline.suite.case import CaseTurn
from voice_eval_pipeline.suite.expectations import Expect, ExpectedTool
from voice_eval_pipeline.suite.model import Suite

OF_WORDS = ("says", "never_says", "judge")
# Whether the judge found a sentence true of a turn's reply.
Verdicts = Mapping[tuple[TurnKey, str], bool]
_NO_JUDGE = "there is no judge to ask; add the suite's judge section"
_Expecting = TypeVar("_Expecting", Suite, CaseTurn)


class Expectation(NamedTuple):
    # Such as `says[0]`, or `suite.says[0]` for one that the suite gives every turn.
    place: str
    key: str
    # An entity, a sentence, a tool or a truth value, as the key has it.
    item: Any

    @property
    def stated(self) -> tuple[str, object]:
        """As plain data, for a digest."""
        return self.place, self.item.model_dump() if isinstance(self.item, Section) else self.item


def expectations_of(turn: CaseTurn, suite: Suite) -> list[Expectation]:
    """The turn's own, then the suite's. On tools and on hanging up, the turn's word replaces the suite's."""
    own = turn.expect
    # A backchannel is owed no reply.
    if not suite.expect or turn.backchannel_after_ms is not None:
        return list(_listed(own, "")) if own else []
    replaced = ["tool", "no_tool"] if own and (own.tool or own.no_tool is not None) else []
    replaced += ["hangs_up"] if own and own.hangs_up is not None else []
    return [
        *_listed(own, ""),
        *(each for each in _listed(suite.expect, "suite.") if each.key not in replaced),
    ]


def has_expectations(suite: Suite, key: str | None = None) -> bool:
    """Of this key, or of any."""
    turns = (turn for case in suite.cases for turn in case.conversation if turn.expect or suite.expect)
    return any(key in (None, each.key) for turn in turns for each in expectations_of(turn, suite))


def _listed(expect: Expect | None, prefix: str) -> Iterator[Expectation]:
    if expect is None:
        return
    for key in OF_WORDS:
        for number, item in enumerate(getattr(expect, key)):
            yield Expectation(f"{prefix}{key}[{number}]", key, item)
    for key, item in (
        ("tool", expect.tool),
        ("no_tool", expect.no_tool or None),
        ("hangs_up", expect.hangs_up),
    ):
        if item is not None:
            yield Expectation(prefix + key, key, item)


def without_words(suite: Suite) -> Suite:
    """With only the expectations that a recording without text can be held to."""

    def kept(owner: _Expecting) -> _Expecting:
        if not (expect := owner.expect):
            return owner
        tool = expect.tool and ExpectedTool(name=expect.tool.name)
        wordless = expect.model_copy(update=dict.fromkeys(OF_WORDS, ()) | {"tool": tool})
        return owner.model_copy(update={"expect": wordless})

    cases = tuple(
        case.model_copy(update={"turns": tuple(map(kept, case.turns))}) if case.turns else kept(case)
        for case in suite.cases
    )
    return kept(suite).model_copy(update={"cases": cases})


def uncheckable(agent: Agent) -> list[str]:
    """A problem for each expectation that no run could check, or that no agent could meet."""
    suite, problems = agent.file.suite, []
    for case in suite.cases:
        for number, turn in case.numbered:
            for each in expectations_of(turn, suite):
                is_shared = each.place.startswith("suite.")
                where = "" if is_shared else f"{case.place(number)}, "
                found: list[str | None] = [_NO_JUDGE] if each.key == "judge" and not suite.judge else []
                found += (agent.why_uncheckable(name, each.key, each.item) for name in agent.file.variants)
                found.append(_unmeetable(each, turn, case.language, is_last=turn is case.conversation[-1]))
                if problem := next(filter(None, found), None):
                    problems.append(f"{where}expect.{each.place.removeprefix('suite.')}: {problem}")
    return list(dict.fromkeys(problems))


def _unmeetable(expectation: Expectation, turn: CaseTurn, language: str, *, is_last: bool) -> str | None:
    _, key, item = expectation
    if key in OF_WORDS and turn.backchannel_after_ms is not None:
        return "a backchannel is owed no reply; move it to another turn"
    if key == "hangs_up" and item and not is_last:
        return "the turns after a hang-up could not be spoken; put it on the case's last turn"
    if key in ("says", "never_says") and any(
        match_entities([[s]], s, language).missed for s in item.spellings
    ):
        return "holds no word or number, so it could never be found in a reply"
    return None


def check_reply(
    measured: Measured, turn: CaseTurn, suite: Suite, language: str, verdicts: Verdicts
) -> Expectations | None:
    """None for a turn without expectations. `language` is the reply's."""
    if not (turn.expect or suite.expect):
        return None
    spoken, words, expected = measured.spoken, reply_words(measured), expectations_of(turn, suite)
    if turn.has_reference and not turn.reference and words == "" and not spoken.tool_calls:
        # A clip without speech is owed no reply, so the suite's expectations wait for one.
        expected = list(_listed(turn.expect, ""))
    if not expected:
        return None

    def holds(key: str, item: Any) -> bool | None:
        if key == "hangs_up":
            return item is any(event.kind == "agent_hung_up" for event in measured.turn.events)
        if key == "tool":
            return any(_is_call_of(item, call) for call in spoken.tool_calls)
        if key == "no_tool":
            return not spoken.tool_calls
        if words is None:
            return None
        if not words:
            # Silence meets nothing. A tool call is a reply, though, and it has said nothing forbidden.
            return key == "never_says" and bool(spoken.tool_calls)
        if key == "judge":
            return verdicts.get((spoken.key, item))
        is_said = not match_entities([item.spellings], words, language, suite.scoring.equivalents).missed
        return is_said == (key == "says")

    held = {place: holds(key, item) for place, key, item in expected}
    return Expectations(
        expected=len(held),
        failed=[place for place, result in held.items() if result is False],
        unchecked=[place for place, result in held.items() if result is None],
    )


def reply_words(measured: Measured) -> str | None:
    """None for a reply that could not be transcribed. A pipeline that heard nothing has said nothing."""
    if measured.spoken.response is None:
        return "" if measured.turn.transcript else None
    return measured.spoken.response.strip()


def _is_call_of(tool: ExpectedTool, call: ToolCall) -> bool:
    try:
        arguments = msgspec.json.decode(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        # No tool would have run.
        return False
    return call.name == tool.name and _includes(arguments, tool.arguments)


def _includes(given: Any, wanted: Any) -> bool:
    """Objects may have more keys than are wanted, at any depth. Lists are compared item by item."""
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(k in given and _includes(given[k], wanted[k]) for k in wanted)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_includes, given, wanted))
    if isinstance(given, str) and isinstance(wanted, str):
        return unicodedata.normalize("NFC", given) == unicodedata.normalize("NFC", wanted)
    if isinstance(given, str) or isinstance(wanted, str):
        # An account number is typed without quotes and sent as text. 007 is still not 7.
        return str(given) == str(wanted) and None not in (given, wanted)
    return isinstance(given, bool) == isinstance(wanted, bool) and bool(given == wanted)
