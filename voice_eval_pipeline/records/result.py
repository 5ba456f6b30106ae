"""One turn's scores, as a row of `case_records` and of a report's `results`."""

import hashlib
from typing import Literal, Self

from msgspec import UNSET, Struct, UnsetType

from voice_eval_pipeline.records.digests import keyed_text

Stage = Literal["stt", "llm", "tts"]
EndedBy = Literal["agent", "transfer", "caller", "no_answer", "max_turns"]
ENDED_BY_THE_AGENT = ("agent", "transfer")
CLEAN = "clean"
ONLY_VARIANT = "default"


class Record(Struct, gc=False):
    """Records hold no cycles, and a large run has millions: the collector need not track them."""


class Breakdown(Record):
    """Consecutive spans, in milliseconds, that add up to `speech_end_to_audible`."""

    endpointing: float
    transcript: float
    llm: float
    tts: float
    handoff: float

    @property
    def total(self) -> float:
        return self.endpointing + self.transcript + self.llm + self.tts + self.handoff


class EditCounts(Struct, frozen=True, gc=False):
    substitutions: int
    deletions: int
    insertions: int
    reference_length: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    @property
    def rate(self) -> float:
        """Errors per reference token. An empty reference scores 0 if nothing was heard, else 1."""
        if not self.reference_length:
            return float(self.errors > 0)
        return self.errors / self.reference_length


class Edits(Record):
    """The counts behind the error rate of the same name."""

    raw_wer: EditCounts
    raw_cer: EditCounts
    normalized_wer: EditCounts
    normalized_cer: EditCounts
    indic_wer: EditCounts
    indic_cer: EditCounts


class EntityCounts(Record):
    expected: int
    # Positions in the case's `entities`, so that a redacted report can hold them.
    missed: list[int]

    @property
    def recall(self) -> float:
        """A case without entities has lost none."""
        return 1 - len(self.missed) / self.expected if self.expected else 1.0


class Expectations(Record):
    """By their places, such as `says[0]` or `suite.no_tool`, so that a redacted report can hold them."""

    expected: int
    failed: list[str]
    # The judge gave no verdict, or the reply could not be transcribed. The run is then incomplete.
    unchecked: list[str]
    # The judge's reasoning by place, which may quote the reply.
    detail: dict[str, str] | UnsetType = UNSET
    # By place, the name that the suite gives each of those that did not hold.
    names: dict[str, str] | None = None

    @property
    def held(self) -> bool | None:
        return not (self.failed or self.unchecked)

    def label(self, place: str) -> str:
        """The name that the suite gives the expectation, or else its place."""
        return (self.names or {}).get(place, place)


class ConversationResult(Expectations, kw_only=True):
    """A whole conversation against its case's `greeting` and `outcome`."""

    # Null when a turn failed, so that the conversation has no outcome.
    ended_by: EndedBy | None
    turns: int
    # The attempts that the simulated caller's own faults spoilt.
    void_attempts: int

    @property
    def held(self) -> bool | None:
        return super().held if self.ended_by or self.failed else None


class Text(Record):
    """A caller's or the agent's words: a digest, and the words only when they are included on purpose."""

    sha256: str
    characters: int
    redacted: bool
    text: str | UnsetType = UNSET
    # Names the key that `sha256` was made with. Empty for a plain digest.
    key_id: str = ""

    def __post_init__(self) -> None:
        # Also when it is read, so that no plain digest of an earlier release is written again.
        self.sha256, self.key_id = keyed_text(self.sha256, self.key_id)

    @classmethod
    def digest(cls, words: str) -> Self:
        return cls(hashlib.sha256(words.encode()).hexdigest(), len(words), redacted=True)


class CallSpeech(Record):
    """Who spoke when, as starts and ends in milliseconds since the call began."""

    caller: list[float]
    agent: list[list[float]]
    # 1 where any sound was taken for speech, as in earlier releases, and 2 where only a voice was.
    hearing: int = 1


class BillableUnits(Record):
    """A turn's usage, under the names that a report has."""

    audio_seconds: int = 0
    llm_prompt_tokens: int = 0
    llm_completion_tokens: int = 0
    tts_characters: int = 0
    tts_bytes: int = 0
    llm_cached_tokens: int = 0
    # The spoken reply, when it is transcribed to see whether it is intelligible.
    reply_audio_seconds: int = 0
    # This turn's share of what a call is billed for.
    call_seconds: int = 0


class Cost(Record, kw_only=True):
    total_inr: float
    stt_inr: float
    llm_input_inr: float
    llm_output_inr: float
    tts_inr: float
    currency: str = "INR"
    estimated: bool
    llm_usage_exact: bool
    billable_audio_seconds: int
    llm_prompt_tokens: int
    llm_completion_tokens: int
    tts_characters: int


class TurnError(Record):
    """`message` is this project's wording. The vendor's may quote the caller, so `detail` is private text."""

    type: str
    message: str
    status_code: int | None = None
    stage: Stage | None = None
    detail: str | UnsetType = UNSET


NOTHING_HEARD = TurnError("EmptyResponseError", "nothing was heard in the clip", None, "stt")


class RequestIds(Record):
    stt: str | None = None
    llm: str | None = None
    tts: str | None = None


class CallerFacts(Record):
    """How the simulated caller came to say a turn."""

    improvised: bool = False
    synthetic_voice: bool = False
    # How long it took to hear the last reply and decide. This is in none of the agent's figures.
    decision_ms: float | None = None
    # What it improvised, and only when transcripts are included.
    text: str | UnsetType = UNSET


class Result(Record, kw_only=True):
    """One repetition of one case. A failed turn has an `error` and no scores."""

    case_id: str
    repetition: int
    # Counted from 1. Null, and left out of a report, in a case without `turns`.
    turn: int | UnsetType | None = UNSET
    # The id of the answer that the caller chose.
    answer: str | None = None
    # Present only in a suite that lists variants or conditions.
    variant: str | UnsetType = UNSET
    condition: str | UnsetType = UNSET
    language: str
    tags: list[str]
    status: Literal["passed", "failed"]
    attempts: int
    # Present in a report only when the turn had failed, and was measured again on request.
    repaired: bool | UnsetType | None = UNSET
    error: TurnError | None = None
    attempt_errors: list[TurnError] = []
    transcript: Text | None = None
    response: Text | None = None
    # Each as `name(arguments)`, and only when transcripts are included.
    tool_calls: list[str] | UnsetType = UNSET
    # Null for a turn that has none or that failed.
    expectations: Expectations | None = None
    # On the first turn of a conversation whose case has a `greeting` or an `outcome`.
    conversation: ConversationResult | None = None
    # Null unless the caller chose, improvised or synthesised what it said.
    caller: CallerFacts | None = None
    # True when the agent's speech in this turn could not be transcribed. The run is then incomplete.
    untranscribed: bool | None = None
    # By metric name, as `latency_ms` is. Null where a metric does not apply to the turn.
    quality: dict[str, float | None] | None = None
    edits: Edits | None = None
    entities: EntityCounts | None = None
    flags: list[str] = []
    # The flags that the turn could have raised. Null in a row of the first release.
    flags_checked: list[str] | None = None
    latency_ms: dict[str, float | None] | None = None
    breakdown_ms: Breakdown | None = None
    # The worst that the measuring process itself was late during the turn. Null without a clock.
    lateness_ms: float | None = None
    # In a call, also for the turn at which it failed.
    speech_ms: CallSpeech | None = None
    billable_units: BillableUnits | None = None
    cost: Cost | None = None
    # What failed nothing, and is among the report's warnings.
    notes: list[str] = []
    retained_audio: str | None = None
    request_ids: RequestIds | None = None

    @property
    def is_complete(self) -> bool:
        return self.status == "passed" and not (self.has_unchecked or self.untranscribed)

    @property
    def checks(self) -> list[Expectations]:
        """The turn's expectations and its conversation's, as far as the row has them."""
        return list(filter(None, (self.expectations, self.conversation)))

    @property
    def has_unchecked(self) -> bool:
        turn, whole = self.expectations, self.conversation
        return bool((turn and turn.unchecked) or (whole and whole.unchecked))

    def value(self, metric: str) -> float | None:
        """Of a metric in `quality` or `latency_ms`."""
        return (self.quality or {}).get(metric, (self.latency_ms or {}).get(metric))
