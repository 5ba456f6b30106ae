"""One conversation as `review` shows it: both sides' words, what was expected, and when each thing failed."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from voice_eval_pipeline.analysis.expectations import Expectation
from voice_eval_pipeline.audio.speech_spans import Span
from voice_eval_pipeline.metrics.metric import Metric, Quality
from voice_eval_pipeline.metrics.timeline import Timeline
from voice_eval_pipeline.records.result import Expectations, Result
from voice_eval_pipeline.records.turn import Conversation, EventKind, Measured, Turn
from voice_eval_pipeline.reports.display import clip
from voice_eval_pipeline.reports.pages.alignment import Alignment
from voice_eval_pipeline.reports.pages.calls import timed_turn
from voice_eval_pipeline.reports.pages.timeline import TimedTurn, end_of
from voice_eval_pipeline.suite.case import Case, CaseTurn
from voice_eval_pipeline.suite.expectations import Entity

# Between two turns that were each measured on a clock of their own.
TURN_GAP_MS = 500

# The metrics that are about the caller's speech, or about how the agent behaved during it.
_OF_THE_CALLER = ("barge_in_stop", "did_not_yield", "false_stop", "transcript_wrong_script")
_EVENTS: dict[str, tuple[EventKind, ...]] = {
    "reply_choppy": ("agent_dropout",),
    "reply_cut_off": ("speech_unplayed", "speech_cleared"),
}


@dataclass(frozen=True, slots=True)
class Check:
    """An expectation, and whether it held."""

    place: str
    # Its name, or else its place.
    label: str
    status: Literal["held", "failed", "unchecked"]
    # None where the suite no longer states it as it did.
    expectation: Expectation | None
    reasoning: str = ""

    def __str__(self) -> str:
        what = self.label if self.label != self.place else clip(self.wanted, 120) or self.place
        return f"{'Could not check' if self.status == 'unchecked' else 'Expected'}: {what}"

    @property
    def is_of_greeting(self) -> bool:
        return self.place.startswith("greeting.")

    @property
    def forbidden(self) -> list[str]:
        """The spellings that a prohibition forbids. Empty for any other expectation."""
        match self.expectation:
            case Expectation(key="never_says", item=entity):
                return list(entity.spellings)
            case Expectation(key="not_before", item=rule):
                return [spelling for entity in rule.says for spelling in entity.spellings]
        return []

    @property
    def wanted(self) -> str:
        """What was expected, as the rest of a sentence about the agent."""
        if self.expectation is None:
            return ""
        item = self.expectation.item
        match self.expectation.key:
            case "says":
                return f"says {_quoted([item])}"
            case "never_says":
                return f"never says {_quoted([item])}"
            case "not_before":
                return f"does not say {_quoted(item.says)} before the answer {item.answer}"
            case "tool":
                return f"calls {item.name} {_as_json(item.arguments) if item.arguments else ''}"
            case "no_tool":
                return "calls no tool"
            case "hangs_up":
                return "hangs up" if item else "stays on the line"
            case "ended_by":
                return f"ends with ended_by {item}"
            case "backend":
                return f"the backend holds {_as_json(item.returns)}"
        return str(item)


@dataclass(frozen=True, slots=True)
class OtherReply:
    """The same turn in the baseline, or of another variant."""

    title: str
    row: Result
    # None once the text has expired.
    measured: Measured | None


@dataclass(slots=True)
class ShownTurn:
    row: Result
    # None once the text has expired.
    measured: Measured | None
    # None for an improvised turn, and for one that the suite no longer has.
    stated: CaseTurn | None
    checks: list[Check]
    others: list[OtherReply]
    # None for a turn that a call never reached, or whose events are not at hand.
    timing: TimedTurn | None = None
    alignment: Alignment | None = None
    missed_entities: list[str] = field(default_factory=list)
    # The name of a file beside the page, for a reply that could not be made part of the recording.
    reply_audio: str | None = None

    @property
    def said(self) -> str:
        stated = self.stated and (self.stated.reference or self.stated.text or self.stated.dtmf)
        return (self.measured and self.measured.spoken.said) or stated or ""

    @property
    def reply(self) -> list[Span]:
        """The agent's speech that began in this turn."""
        timing = self.timing
        return [span for span in timing.agent if span.start_ms > timing.caller.start_ms] if timing else []

    @property
    def reply_ms(self) -> float | None:
        """When the reply began, or without one, when the caller began to wait for it."""
        if self.timing is None:
            return None
        return self.reply[0].start_ms if self.reply else self.timing.caller.end_ms

    def is_like(self, other: OtherReply) -> bool:
        """Whether the other heard and replied the same, as far as the words are at hand."""
        mine, theirs = (
            each
            and (
                each.spoken.transcript,
                each.spoken.response,
                [c.name + c.arguments for c in each.spoken.tool_calls],
            )
            for each in (self.measured, other.measured)
        )
        return self.row.status == other.row.status and (mine == theirs or not theirs)

    def moment_of(self, metric: Metric) -> float | None:
        """When a listener hears what the metric measures."""
        if self.timing is None:
            return None
        (start, end), name = self.timing.caller, metric.name
        if name == "greeting":
            return 0
        if name == "longest_silence":
            speech = [Span(end, end), *(span for span in self.timing.agent if span.end_ms > end)]
            gaps = [(after.start_ms - before.end_ms, before.end_ms) for before, after in pairwise(speech)]
            return max(gaps, default=(0, end))[1]
        events = self.measured.turn.events if self.measured else ()
        if times := [event.at_ms for event in events if event.kind in _EVENTS.get(name, ())]:
            return times[0]
        if name == "cut_in" or (name.startswith(("reply_", "tool_")) and name != "reply_time"):
            return self.reply_ms
        return start if name in _OF_THE_CALLER or isinstance(metric, Quality) else end

    def moment_of_check(self, check: Check) -> float | None:
        return self.reply[-1].end_ms if self.reply and check.place.endswith("hangs_up") else self.reply_ms


@dataclass(slots=True)
class ShownConversation:
    turns: list[ShownTurn]
    # None once the text has expired.
    stored: Conversation | None
    # None where the suite no longer states it as it did.
    case: Case | None
    # Of the greeting and the outcome.
    checks: list[Check]
    # By a failed prohibition's place, the turn whose reply broke it. The greeting is turn 0.
    broken_in: dict[str, int] = field(default_factory=dict)
    # The name of a file beside the page.
    audio: str | None = None
    length_ms: float = 0
    notes: list[str] = field(default_factory=list)

    @property
    def first(self) -> Result:
        return self.turns[0].row

    @property
    def end_ms(self) -> float:
        """Of its last speech, or of the silence after a last turn that got no reply."""
        timed = [turn.timing for turn in self.turns if turn.timing]
        return end_of(timed) if timed else 0

    @property
    def greeting_ms(self) -> float | None:
        """None if the agent did not speak first."""
        if (timing := self.turns[0].timing) is None or not self.first.speech_ms:
            return None
        return next((span.start_ms for span in timing.agent if span.start_ms <= timing.caller.start_ms), None)

    def moment_of(self, check: Check) -> float | None:
        """Of a failed greeting or outcome. What the agent left undone is placed at its last reply."""
        number = self.broken_in.get(check.place, 0 if check.is_of_greeting else None)
        if number == 0:
            return (self.greeting_ms or 0) if self.turns[0].timing else None
        return self.turns[(number or 0) - 1].moment_of_check(check)

    def tool_result(self, turn: ShownTurn, tool: str) -> str | None:
        results = (self.case and turn.stated and turn.stated.tool_results) or {}
        return _as_json(results[tool]) if tool in results else None


def checks_of(
    found: Expectations | None, expected: Iterable[Expectation], reasonings: Mapping[str, str]
) -> list[Check]:
    """Those that did not hold come first. `reasonings` are the judge's, by statement."""
    if found is None:
        return []
    stated = {each.place: each for each in expected}
    checks = []
    for place in dict.fromkeys([*found.failed, *found.unchecked, *stated]):
        each = stated.get(place)
        reasoning = reasonings.get(each.item, "") if each and each.key == "judge" else ""
        label = (each and each.name) or found.label(place)
        if place in found.failed:
            checks.append(Check(place, label, "failed", each, reasoning))
        else:
            is_known = found.held is not None and place not in found.unchecked
            checks.append(Check(place, label, "held" if is_known else "unchecked", each, reasoning))
    return checks


def time_turns(turns: Sequence[ShownTurn], clips_ms: Sequence[float | None]) -> None:
    """Sets each turn's `timing`. `clips_ms` has the length of each caller's clip that is at hand.

    A call has one clock. Other turns are laid end to end, each with the wait that was measured in it.
    """
    is_call, start_ms = any(turn.row.speech_ms for turn in turns), 0.0
    for turn, clip_ms in zip(turns, clips_ms, strict=True):
        if is_call:
            turn.timing = timed_turn(turn.row)
        elif turn.measured:
            turn.timing = timing = _laid_out(turn.row, turn.measured.turn, start_ms, clip_ms)
            ends = (span.end_ms for span in (timing.caller, *timing.agent))
            start_ms = max(start_ms + (clip_ms or 0), *ends) + TURN_GAP_MS


def _laid_out(row: Result, turn: Turn, start_ms: float, clip_ms: float | None) -> TimedTurn:
    at = {event.kind: event.at_ms for event in turn.events}
    opened_ms = at.get("stt_connected", 0)
    if "speech_end" in at:
        end_ms = start_ms + at["speech_end"] - opened_ms
    else:
        end_ms = start_ms + (clip_ms or at.get("audio_end", opened_ms) - opened_ms)
    agent = []
    if (wait_ms := _wait_ms(row, turn)) is not None:
        lead_ms = (turn.sound and turn.sound.lead_silence_ms) or 0
        length_ms = max(0, (row.value("reply_length") or 0) - lead_ms)
        agent.append(Span(end_ms + wait_ms, end_ms + wait_ms + length_ms))
    return TimedTurn(row.turn or 1, Span(start_ms, end_ms), agent, is_unanswered=row.status == "failed")


def _wait_ms(row: Result, turn: Turn) -> float | None:
    """From the end of the caller's turn to the reply. None where there was no reply."""
    if row.status == "failed":
        return None
    for metric in ("speech_end_to_audible", "reply_time"):
        if (wait_ms := row.value(metric)) is not None:
            return wait_ms
    timeline = Timeline(turn.events, turn.sound)
    replied_ms = timeline.audible or timeline.first_byte or timeline.last.get("llm_done")
    asked_ms = timeline.speech_end or timeline.eos or 0
    return replied_ms and max(0, replied_ms - asked_ms - timeline.excluded)


def _quoted(entities: Iterable[Entity]) -> str:
    return " or ".join(f"“{spelling}”" for entity in entities for spelling in entity.spellings)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
