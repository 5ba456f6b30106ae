"""A measured turn: timestamped events, from which every latency, score and cost is derived."""

from typing import Literal, Self

from msgspec import Struct

from voice_eval_pipeline.records.report import Mode
from voice_eval_pipeline.records.result import (
    CLEAN,
    ONLY_VARIANT,
    CallerFacts,
    EndedBy,
    Record,
    RequestIds,
    Result,
    Text,
    TurnError,
)

# How many of each unit, such as `tts_characters`, were paid for.
Usage = dict[str, int]

EventKind = Literal[
    "stt_connected",
    # When the caller's last word left the microphone.
    "speech_end",
    "audio_end",
    "vad_start",
    "vad_end",
    "stt_partial",
    # Value: its characters.
    "stt_transcript",
    "stt_overdue",
    "stt_done",
    # Value: milliseconds that the instrument itself took before the next call.
    "pause",
    "llm_request",
    "llm_first_token",
    "llm_first_sentence",
    # A sentence was known to be whole. Value: where it ends in this request's text.
    "llm_sentence",
    "llm_truncated",
    "tool_call",
    "tool_not_offered",
    # The LLM was still calling tools after the last round that it was allowed.
    "tool_limit",
    # Value: the characters of this request's text.
    "llm_done",
    "tts_request",
    # Value: the bytes that came of this request in all.
    "tts_first_byte",
    # Value: milliseconds of sound that arrived.
    "tts_audio",
    "tts_done",
    # A text backend was asked, and had answered.
    "request_sent",
    "reply_received",
    # The rest are a call's, on the call's clock. Only its first turn has this one.
    "call_start",
    "speech_start",
    "backchannel_start",
    # The caller kept silent from here, where the last speech ended.
    "silence_start",
    # Only a voice was taken for speech, and its sound was checked. Earlier releases took any sound.
    "voice_checked",
    # The last moment at which a reply may start.
    "reply_due",
    # Value: milliseconds for which it was heard.
    "agent_speech",
    # Value: the dBFS of the speech that starts here.
    "agent_level",
    # Value: milliseconds for which the sound was lost.
    "agent_dropout",
    # The agent queued new audio behind what it was saying, after the caller had spoken.
    "agent_queued",
    "agent_cleared",
    # Value: milliseconds of speech, of the next 3 s, that a `clear` or a hang-up threw away.
    "speech_cleared",
    "speech_unplayed",
    # The agent is known to stop without a `clear`, so its silence alone counts as a yield.
    "yields_by_silence",
    "agent_hung_up",
    # An answering caller had heard the reply out, and began to decide what to say.
    "heard_out",
    # The caller spoke again, or the call ended.
    "turn_end",
]


class TurnKey(Struct, frozen=True, order=True, gc=False, omit_defaults=True):
    case_id: str
    repetition: int
    variant: str
    condition: str
    # Counted from 1, in a case that has `turns`. Without it, this is also the key of the whole conversation.
    turn: int | None = None

    @classmethod
    def of(cls, row: Result) -> Self:
        variant, condition = row.variant or ONLY_VARIANT, row.condition or CLEAN
        return cls(row.case_id, row.repetition, variant, condition, row.turn or None)


class Event(Record):
    kind: EventKind
    # From just before the STT connection is opened, on the monotonic clock.
    at_ms: float
    value: float | None = None
    # Which of the turn's requests to that stage, from 0.
    request: int | None = None


class ReplySound(Record):
    """What the synthesised audio holds, where its codec can be decoded."""

    # Null when nothing in it is audible.
    lead_silence_ms: float | None
    clipped: bool = False


class Turn(Record, kw_only=True):
    """One row of `raw_stage_timings`: the last attempt's events, and every attempt's error. No text."""

    key: TurnKey
    attempts: int
    # The id of the answer that the caller chose.
    answer: str | None = None
    caller: CallerFacts | None = None
    # False when the run stopped before this turn had a fair try, so that a resumed run takes it up.
    finished: bool = True
    # True when it had failed, and was measured again on request.
    repaired: bool = False
    error: TurnError | None = None
    attempt_errors: list[TurnError] = []
    events: list[Event] = []
    usage: Usage | None = None
    usage_exact: bool = True
    transcript: Text | None = None
    response: Text | None = None
    sound: ReplySound | None = None
    request_ids: RequestIds | None = None
    # The instrument's own lateness during the turn; null in a replay.
    loop_lag_ms: float | None = None
    pacing_error_ms: float | None = None
    # What failed no turn, but belongs among the report's warnings.
    notes: list[str] = []


class ToolCall(Record):
    id: str
    name: str
    # JSON, as the model wrote it, which need not be valid.
    arguments: str


class TurnText(Record, omit_defaults=True):
    """A turn's private text."""

    key: TurnKey
    # One for each `stt_transcript` event.
    segments: list[str] = []
    response: str | None = None
    # What a recogniser made of a reply that was spoken from a known text.
    heard_response: str | None = None
    error_detail: str | None = None
    tool_calls: list[ToolCall] = []
    # What the caller typed, keyed in or improvised, or the reference of its recording.
    said: str = ""
    # True when the agent's speech could not be transcribed.
    untranscribed: bool = False

    @property
    def transcript(self) -> str:
        return " ".join(filter(None, self.segments))


class Measured(Record):
    turn: Turn
    spoken: TurnText


class BackendAnswer(Record):
    """What the team's own system said after a conversation."""

    # A digest of the address that was asked.
    source: str
    # Its JSON. None if it could not be asked, which `problem` explains without quoting anything.
    body: str | None = None
    problem: str | None = None


class Conversation(Record, omit_defaults=True):
    """One repetition of one case, as it happened. All of it is private."""

    key: TurnKey
    turns: list[Measured] = []
    # The words of the agent's greeting. None while they have not been transcribed.
    greeting: str | None = ""
    ended_by: EndedBy = "caller"
    # The id that the agent was given for it.
    call_id: str | None = None
    backend: BackendAnswer | None = None
    # Earlier attempts in which the agent said anything, since what it said stands.
    earlier: list["Conversation"] = []

    @property
    def is_finished(self) -> bool:
        """False when the run stopped before it had a fair try."""
        return self.turns[0].turn.finished

    @property
    def has_failed(self) -> bool:
        return any(measured.turn.error for measured in self.turns)

    @property
    def attempts(self) -> list["Conversation"]:
        """Those that are stored: the earlier ones, and then this one."""
        return [*self.earlier, self]

    @property
    def speech_keys(self) -> list["SpeechKey"]:
        """Of its greeting, and then of each reply."""
        attempt = self.turns[0].turn.attempts
        return [SpeechKey(self.key, attempt, number) for number in range(len(self.turns) + 1)]


class SpeechKey(Struct, frozen=True, gc=False):
    """Names one reply of the agent's, as audio and as its transcript."""

    conversation: TurnKey
    attempt: int
    # Counted from 1. The greeting is 0.
    turn: int


class Transcript(Record):
    """What a recogniser made of one reply, or why it failed."""

    # A digest of the recogniser's settings and the language.
    transcriber: str
    text: str | None = None
    billed_seconds: int = 0
    problem: TurnError | None = None
    # What other recognisers made of it before, so that going back to one costs nothing.
    earlier: list["Transcript"] = []


class CaptureHeader(Record, kw_only=True):
    """Written before a language's first turn, so that no turn is ever on disk without it."""

    batch: str
    language: str
    mode: Mode
    fingerprint: str
    started_at: str
    endpoints: list[str]
