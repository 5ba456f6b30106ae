"""What happened in one attempt at a turn. Live calls and replay both write it, so they cannot disagree."""

import re
from collections.abc import Sequence

from voice_eval_pipeline.budget.projection import estimated_tokens
from voice_eval_pipeline.faults import MOST_DETAIL_CHARACTERS, Fault, Kind
from voice_eval_pipeline.measure.job import Job
from voice_eval_pipeline.providers.protocols import Signal, Tokens
from voice_eval_pipeline.providers.settings import Llm
from voice_eval_pipeline.records.result import RequestIds, Stage, Text, TurnError, Usage
from voice_eval_pipeline.records.turn import Event, EventKind, Measured, ReplySound, Spoken, Turn

_EVENT_BY_SIGNAL: dict[str, EventKind] = {"start": "vad_start", "end": "vad_end", "partial": "stt_partial"}
# A full stop counts only before a space, and not after an initial or a short title, as in "Rs. 7.5".
# A word's start is spelt out, because to \b every Indic vowel sign ends a word.
_ABBREVIATIONS = (r"\w", "Rs|Mr|Ms|Dr|रु|रू|डॉ|ரூ|రూ|ರೂ|രൂ|રૂ|ਰੁ", "Mrs")
_NOT_ABBREVIATED = "".join(rf"(?<!(?<![^\s.(])(?:{words}))" for words in _ABBREVIATIONS)
_SENTENCE_END = re.compile(rf"[।॥?!۔؟᱾꯫]|{_NOT_ABBREVIATED}\.(?=\s)|(?<=\S)\n")


class TurnLog:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.stage: Stage = "stt"
        self.fault: Fault | None = None
        self.events: list[Event] = []
        self.spoken = Spoken(job.key, [])
        # A call counts at its worst from the moment it is sent, until its reply says what it really used.
        self.usage = Usage()
        self.usage_exact = True
        self.sound: ReplySound | None = None
        self.request_ids: RequestIds | None = None
        self.loop_lag_ms: float | None = None
        self.pacing_error_ms: float | None = None

    def mark(self, kind: EventKind, at_ms: float, value: float | None = None) -> None:
        self.events.append(Event(kind, at_ms, value))

    def hear(self, signal: Signal, at_ms: float) -> None:
        """Partial transcripts are timed, and their text is dropped."""
        if signal.kind == "transcript":
            self.spoken.segments.append(signal.text)
            self.mark("stt_transcript", at_ms, len(signal.text))
        elif kind := _EVENT_BY_SIGNAL.get(signal.kind):
            self.mark(kind, at_ms)

    @property
    def user_message(self) -> str:
        context = self.job.case.context
        return f"{context}\n\n{self.spoken.transcript}" if context else self.spoken.transcript

    def read_reply(
        self, llm: Llm, pieces: Sequence[tuple[float, str]], finish_reason: str | None, tokens: Tokens | None
    ) -> str:
        """`pieces` are the reply's non-empty deltas with their times."""
        reply = "".join(text for _, text in pieces)
        if tokens is None or not (tokens.prompt or tokens.completion):
            prompt = estimated_tokens(llm.system_prompt, self.job.case.context, self.spoken.transcript)
            tokens, self.usage_exact = Tokens(prompt, estimated_tokens(reply)), False
        usage = self.usage
        usage.llm_prompt_tokens, usage.llm_completion_tokens, usage.llm_cached_tokens = tokens
        if not reply.strip():
            spent = "; max_tokens went on reasoning" if finish_reason == "length" else ""
            raise Fault(Kind.EMPTY, f"the reply has no text{spent}")
        self.mark("llm_first_token", pieces[0][0])
        self.mark("llm_first_sentence", _first_sentence_at(reply, pieces))
        if finish_reason == "length":
            self.mark("llm_truncated", pieces[-1][0])
        self.spoken.response = reply
        return reply

    def play(self, arrivals: Sequence[float], durations: Sequence[float], sound: ReplySound) -> None:
        self.sound = sound
        self.events += (Event("tts_audio", at, ms) for at, ms in zip(arrivals, durations, strict=True) if ms)

    @property
    def error(self) -> TurnError | None:
        return self.fault.recorded(self.stage) if self.fault else None

    def measured(self, earlier_errors: list[TurnError]) -> Measured:
        """`earlier_errors` are those of the attempts before this one."""
        spoken, error = self.spoken, self.error
        if self.fault and self.fault.detail:
            spoken.error_detail = self.fault.detail[:MOST_DETAIL_CHARACTERS]
        self.events.sort(key=lambda event: event.at_ms)
        turn = Turn(
            key=self.job.key,
            attempts=len(earlier_errors) + 1,
            finished=not (self.fault and self.fault.stops_run),
            error=error,
            attempt_errors=[*earlier_errors, error] if error else earlier_errors,
            events=self.events,
            usage=self.usage,
            usage_exact=self.usage_exact,
            transcript=Text.digest(spoken.transcript),
            response=None if spoken.response is None else Text.digest(spoken.response),
            sound=self.sound,
            request_ids=self.request_ids,
            loop_lag_ms=self.loop_lag_ms,
            pacing_error_ms=self.pacing_error_ms,
        )
        return Measured(turn, spoken)


def not_attempted(job: Job, cause: TurnError, earlier: Sequence[TurnError] = ()) -> Measured:
    """A requested turn still counts as failed when the run stopped before it, or before its retry."""
    message = f"not {'retried' if earlier else 'attempted'}: {cause.message}"
    error = TurnError(cause.type, message, cause.status_code, cause.stage)
    turn = Turn(key=job.key, attempts=len(earlier), finished=False, error=error, attempt_errors=[*earlier])
    return Measured(turn, Spoken(job.key))


def timed_out(stage: Stage, seconds: float) -> Fault:
    return Fault(Kind.TIMEOUT, f"the turn's {seconds:g} s ran out in the {stage} stage")


def no_audio() -> Fault:
    return Fault(Kind.EMPTY, "the reply has no audio")


def first_sentence_length(reply: str) -> int:
    """A reply without a sentence mark is one sentence."""
    mark = _SENTENCE_END.search(reply)
    return mark.end() if mark else len(reply)


def _first_sentence_at(reply: str, pieces: Sequence[tuple[float, str]]) -> float:
    remaining = first_sentence_length(reply)
    for at_ms, text in pieces:
        remaining -= len(text)
        if remaining <= 0:
            return at_ms
    return pieces[-1][0]
