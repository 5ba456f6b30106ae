"""One turn's scores, as a row of `case_records` and of a report's `results`.

The fields of `Quality` and `Latencies` are the project's metrics. Aggregates, gates, history, pages and the
Parquet schema all derive from them, so a new metric is a field here and the line that computes it.
"""

import hashlib
from typing import Annotated, Literal, Self

from msgspec import UNSET, Meta, Struct, UnsetType

Stage = Literal["stt", "llm", "tts"]
Flag = Literal[
    "transcript_wrong_script",
    "transcript_overdue",
    "reply_wrong_script",
    "reply_truncated",
    "reply_silent",
    "reply_clipped",
]
CLEAN = "clean"
ONLY_VARIANT = "default"


class Record(Struct, gc=False):
    """Records hold no cycles, and a large run has millions: the collector need not track them."""


class Quality(Record):
    raw_wer: Annotated[float, Meta(title="raw WER")]
    raw_cer: Annotated[float, Meta(title="raw CER")]
    normalized_wer: Annotated[float, Meta(title="normalized WER")]
    normalized_cer: Annotated[float, Meta(title="normalized CER")]
    configured_entity_recall: Annotated[float, Meta(title="configured entity recall")]
    indic_wer: Annotated[float | None, Meta(title="Indic WER")] = None
    indic_cer: Annotated[float | None, Meta(title="Indic CER")] = None
    reply_wer: Annotated[float | None, Meta(title="spoken reply WER")] = None
    reply_cer: Annotated[float | None, Meta(title="spoken reply CER")] = None


class Latencies(Record):
    """Milliseconds; null where the stage is off or the boundary was not observed."""

    speech_end_to_audible: Annotated[float | None, Meta(title="speech end to audible")] = None
    eos_to_first_audio: Annotated[float | None, Meta(title="EOS to first audio")] = None
    endpointing: Annotated[float | None, Meta(title="endpointing")] = None
    stt_connection: Annotated[float | None, Meta(title="STT connection")] = None
    vad_start: Annotated[float | None, Meta(title="VAD start")] = None
    vad_end: Annotated[float | None, Meta(title="VAD end")] = None
    stt_first_partial: Annotated[float | None, Meta(title="STT first partial")] = None
    stt_finalization_after_speech_end: Annotated[float | None, Meta(title="STT finalization")] = None
    stt_total: Annotated[float | None, Meta(title="STT total")] = None
    llm_time_to_first_token: Annotated[float | None, Meta(title="LLM first token")] = None
    llm_time_to_first_sentence: Annotated[float | None, Meta(title="LLM first sentence")] = None
    llm_total: Annotated[float | None, Meta(title="LLM total")] = None
    tts_time_to_first_byte: Annotated[float | None, Meta(title="TTS first byte")] = None
    tts_time_to_first_audible: Annotated[float | None, Meta(title="TTS first audible")] = None
    tts_playback_stall: Annotated[float | None, Meta(title="playback stalls")] = None
    tts_total: Annotated[float | None, Meta(title="TTS total")] = None
    total_turn: Annotated[float | None, Meta(title="total turn")] = None
    excluded_wait: Annotated[float | None, Meta(title="excluded wait")] = None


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


class Text(Record):
    """A caller's or the agent's words: a digest, and the words only when they are included on purpose."""

    sha256: str
    characters: int
    redacted: bool
    text: str | UnsetType = UNSET

    @classmethod
    def digest(cls, words: str) -> Self:
        return cls(hashlib.sha256(words.encode()).hexdigest(), len(words), redacted=True)


class Usage(Record):
    """What an attempt is billed for."""

    audio_seconds: int = 0
    llm_prompt_tokens: int = 0
    llm_completion_tokens: int = 0
    tts_characters: int = 0
    tts_bytes: int = 0
    llm_cached_tokens: int = 0
    # The spoken reply, when it is transcribed to see whether it is intelligible.
    reply_audio_seconds: int = 0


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


class RequestIds(Record):
    stt: str | None = None
    llm: str | None = None
    tts: str | None = None


class Result(Record, kw_only=True):
    """One repetition of one case. A failed turn has an `error` and no scores."""

    case_id: str
    repetition: int
    # Counted from 1. Null, and left out of a report, in a case without `turns`.
    turn: int | UnsetType | None = UNSET
    # Present only in a suite that lists variants or conditions.
    variant: str | UnsetType = UNSET
    condition: str | UnsetType = UNSET
    language: str
    tags: list[str]
    status: Literal["passed", "failed"]
    attempts: int
    error: TurnError | None = None
    attempt_errors: list[TurnError] = []
    transcript: Text | None = None
    response: Text | None = None
    quality: Quality | None = None
    edits: Edits | None = None
    entities: EntityCounts | None = None
    flags: list[Flag] = []
    latency_ms: Latencies | None = None
    breakdown_ms: Breakdown | None = None
    billable_units: Usage | None = None
    cost: Cost | None = None
    retained_audio: str | None = None
    request_ids: RequestIds | None = None
