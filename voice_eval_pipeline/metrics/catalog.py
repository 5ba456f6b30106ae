"""Every metric, in the order in which reports show them.

To add one, add a declaration. Rows, the Parquet schema, aggregates, gates, regression limits, verdicts,
history, pages and the JSON Schemas all follow from this list.
"""

from collections.abc import Callable
from functools import partial

from voice_eval_pipeline.faults import Kind
from voice_eval_pipeline.metrics.fillers import is_filler
from voice_eval_pipeline.metrics.metric import (
    ErrorRate,
    Flag,
    Latency,
    Metric,
    Need,
    Pooled,
    Quality,
    TurnFacts,
)
from voice_eval_pipeline.metrics.reply_text import is_too_short_for, is_unspeakable, repeats_itself
from voice_eval_pipeline.metrics.timeline import Timeline, span
from voice_eval_pipeline.records.turn import EventKind
from voice_eval_pipeline.scoring.scripts import in_wrong_script

# Every call has this figure and nothing else does, so a default gate that goes with it holds only in calls.
_IN_CALLS = "greeting_rate"
# Other earlier errors are the simulated caller's, or stopped a run that was then resumed.
_RETRIED = (Kind.SERVER, Kind.TRANSPORT, Kind.TIMEOUT)


def _rate(name: str) -> Callable[[TurnFacts], float | None]:
    return lambda o: getattr(o.row.edits, name).rate if o.row.edits else None


def _transcript_in_wrong_script(o: TurnFacts) -> bool | None:
    if o.row.edits is None:
        return None
    is_wrong = partial(in_wrong_script, language=o.transcript_language, either_script=o.either_script)
    return is_wrong(o.spoken.transcript) and not is_wrong(o.reference)


def _reply_in_wrong_script(o: TurnFacts) -> bool | None:
    reply = o.spoken.response
    return in_wrong_script(reply, o.reply_language, either_script=o.either_script) if reply else None


def _reply_only_filler(o: TurnFacts) -> bool | None:
    """None where the caller or a hang-up left the agent no time to go on."""
    is_tested = o.timeline.exchange and o.timeline.exchange.was_waited_out
    return is_filler(o.spoken.response) if is_tested and o.spoken.response else None


def _reply_too_short(o: TurnFacts) -> bool | None:
    lead_ms = o.turn.sound.lead_silence_ms if o.turn.sound else None
    if not o.voice_pace or lead_ms is None or not (length_ms := o.timeline.reply_length):
        return None
    # Without an LLM, the voice speaks the caller's words.
    text = o.spoken.response or o.spoken.transcript or o.spoken.said
    return is_too_short_for(text, length_ms - lead_ms, o.voice_pace)


def _was_retried(o: TurnFacts) -> bool | None:
    """None for a repaired turn, whose failure has already been reported."""
    return None if o.turn.repaired else any(error.type in _RETRIED for error in o.turn.attempt_errors)


def _turns_to_outcome(o: TurnFacts) -> float | None:
    return o.row.conversation.turns if o.row.conversation and o.row.conversation.held else None


def _marked(event: EventKind, tested_by: EventKind) -> Callable[[TurnFacts], bool | None]:
    """Whether a turn has this event. None for one whose events show that it was not put to the test."""
    return lambda o: event in o.timeline.last if tested_by in o.timeline.last else None


def _of_tool_calls(event: EventKind) -> Callable[[TurnFacts], bool | None]:
    return lambda o: event in o.timeline.last if o.spoken.tool_calls else None


def _was_greeted(o: TurnFacts) -> bool | None:
    call = o.timeline.call
    return call.greeting is not None if call and "call_start" in o.timeline.last else None


def _in_call(name: str) -> Callable[[Timeline], float | None]:
    return lambda t: getattr(t.call, name, None)


def _call_flag(name: str, needs: Need = "call") -> Flag:
    return Flag(
        name,
        name.replace("_", " "),
        lambda o: getattr(o.timeline.call, name, None),
        headline=True,
        disqualifies=name == "no_response",
        gate=0,
        by_ear=True,
        needs=needs,
    )


METRICS: tuple[Metric, ...] = (
    ErrorRate("raw_wer", "raw WER", _rate("raw_wer")),
    ErrorRate("raw_cer", "raw CER", _rate("raw_cer")),
    ErrorRate(
        "normalized_wer",
        "normalized WER",
        _rate("normalized_wer"),
        headline=True,
        gate=0.25,
    ),
    ErrorRate("normalized_cer", "normalized CER", _rate("normalized_cer"), gate=0.15),
    Quality(
        "configured_entity_recall",
        "configured entity recall",
        lambda o: o.row.entities.recall if o.row.entities else None,
        higher_is_better=True,
        normalized=True,
        against=("entities",),
        gate=0.95,
        needs="stt",
    ),
    ErrorRate("indic_wer", "Indic WER", _rate("indic_wer"), normalized=True, headline=True),
    ErrorRate("indic_cer", "Indic CER", _rate("indic_cer"), normalized=True),
    Pooled(
        "entity_recall",
        "entity recall",
        "entities.found",
        weights="entities.expected",
        against=("entities",),
        higher_is_better=True,
        normalized=True,
        headline=True,
        needs="entities",
    ),
    Quality(
        "reply_wer",
        "spoken reply WER",
        lambda o: o.reply_edits.indic_wer.rate if o.reply_edits else None,
        normalized=True,
        needs="intelligibility",
    ),
    Quality(
        "reply_cer",
        "spoken reply CER",
        lambda o: o.reply_edits.indic_cer.rate if o.reply_edits else None,
        normalized=True,
        needs="intelligibility",
    ),
    *(
        Quality(
            name,
            title,
            None,
            percentiles=False,
            higher_is_better=True,
            headline=True,
            needs="judge",
            against=("reference", "context"),
        )
        for name, title in (("intent_accuracy", "intent accuracy"), ("entity_score", "entity score"))
    ),
    Quality(
        "expectation_pass_rate",
        "expectation pass rate",
        lambda o: o.row.expectations.held if o.row.expectations else None,
        percentiles=False,
        higher_is_better=True,
        normalized=True,
        against=("expect",),
        headline=True,
        gate=1.0,
        needs="expectations",
    ),
    Pooled(
        "expectation_case_pass_rate",
        "cases that held every time",
        "quality.expectation_pass_rate",
        statistic="every",
        higher_is_better=True,
        normalized=True,
        against=("expect",),
        headline=True,
        needs="expectations",
    ),
    Quality(
        "outcome_pass_rate",
        "outcome pass rate",
        lambda o: o.row.conversation.held if o.row.conversation else None,
        percentiles=False,
        higher_is_better=True,
        normalized=True,
        against=("outcome", "greeting"),
        headline=True,
        gate=1.0,
        needs="expectations",
    ),
    Pooled(
        "outcome_case_pass_rate",
        "cases that met their outcome every time",
        "quality.outcome_pass_rate",
        statistic="every",
        higher_is_better=True,
        normalized=True,
        against=("outcome", "greeting"),
        headline=True,
        needs="expectations",
    ),
    Quality(
        "turns_to_outcome",
        "turns to the outcome",
        _turns_to_outcome,
        least_change=1.0,
        against=("outcome", "greeting"),
        headline=True,
        needs="expectations",
    ),
    Quality(
        "greeting_rate",
        "greeting rate",
        _was_greeted,
        percentiles=False,
        higher_is_better=True,
        headline=True,
        by_ear=True,
        needs="call",
    ),
    Latency(
        "speech_end_to_audible",
        "speech end to audible",
        lambda t: t.heard_latency,
        headline=True,
        gate=3000.0,
        gate_with=_IN_CALLS,
        by_ear=True,
        needs="timed_wait",
    ),
    Latency(
        "longest_silence",
        "longest silence",
        _in_call("longest_silence"),
        headline=True,
        gate=4000.0,
        by_ear=True,
        needs="call",
    ),
    # Replies differ in length from night to night far more than waits do.
    Latency(
        "reply_length",
        "reply length",
        lambda t: t.reply_length,
        least_change=900.0,
        headline=True,
        by_ear=True,
        needs="spoken_reply",
    ),
    Latency(
        "barge_in_stop",
        "barge-in stop",
        _in_call("barge_in_stop"),
        least_change=150.0,
        headline=True,
        by_ear=True,
        needs="call",
    ),
    Latency(
        "reply_time",
        "reply time",
        lambda t: span(t.first.get("request_sent"), t.last.get("reply_received")),
        headline=True,
        # As for a call's longest silence, which a slower backend would fail even behind a filler.
        gate=4000.0,
        needs="text_backend",
    ),
    Latency(
        "greeting", "greeting", _in_call("greeting"), sampled_by="greeting_rate", by_ear=True, needs="call"
    ),
    Latency("idle_prompt", "idle prompt", _in_call("idle_prompt"), needs="silent_turn"),
    Latency(
        "eos_to_first_audio",
        "EOS to first audio",
        lambda t: span(t.eos, t.first_byte, t.excluded),
        headline=True,
        gate=2500.0,
        gate_with="llm_total_p95_ms",
        needs="stt_and_tts",
    ),
    Latency(
        "endpointing",
        "endpointing",
        lambda t: None if t.words is None else span(t.speech_end, t.endpoint),
        needs="stt",
    ),
    Latency("stt_connection", "STT connection", lambda t: span(0, t.last.get("stt_connected")), needs="stt"),
    Latency("vad_start", "VAD start", lambda t: span(0, t.first.get("vad_start")), needs="stt"),
    Latency("vad_end", "VAD end", lambda t: span(0, t.last.get("vad_end")), needs="stt"),
    Latency(
        "stt_first_partial", "STT first partial", lambda t: span(0, t.first.get("stt_partial")), needs="stt"
    ),
    Latency(
        "stt_finalization_after_speech_end", "STT finalization", lambda t: span(t.eos, t.words), needs="stt"
    ),
    Latency("stt_total", "STT total", lambda t: span(0, t.ready), needs="stt"),
    Latency(
        "llm_time_to_first_token",
        "LLM first token",
        lambda t: span(t.llm_request, t.first.get("llm_first_token")),
        needs="llm",
    ),
    Latency(
        "llm_time_to_first_sentence",
        "LLM first sentence",
        lambda t: span(t.llm_request, t.first.get("llm_first_sentence")),
        needs="llm",
    ),
    Latency("llm_total", "LLM total", lambda t: span(t.llm_request, t.last.get("llm_done")), needs="llm"),
    Latency(
        "tts_time_to_first_byte",
        "TTS first byte",
        lambda t: span(t.tts_request, t.first_byte),
        needs="tts",
    ),
    Latency(
        "tts_time_to_first_audible",
        "TTS first audible",
        lambda t: span(t.tts_request, t.audible),
        needs="tts",
    ),
    Latency("tts_playback_stall", "playback stalls", lambda t: span(0, t.stalled), needs="tts"),
    Latency("tts_total", "TTS total", lambda t: span(t.tts_request, t.last.get("tts_done")), needs="tts"),
    Latency("total_turn", "total turn", lambda t: span(0, t.over, t.excluded), needs="pipeline"),
    Latency(
        "excluded_wait",
        "excluded wait",
        lambda t: None if t.over is None else span(0, t.excluded),
        needs="pipeline",
    ),
    Flag("transcript_wrong_script", "transcript wrong script", _transcript_in_wrong_script, needs="stt"),
    Flag(
        "cut_in",
        "cut in",
        lambda o: o.timeline.cut_in,
        disqualifies=True,
        gate=0,
        gate_with=_IN_CALLS,
        by_ear=True,
        needs="timed_caller",
    ),
    *map(_call_flag, ("no_response", "did_not_yield")),
    _call_flag("false_stop", "backchannel"),
    *map(_call_flag, ("reply_choppy", "reply_cut_off", "reply_too_quiet")),
    Flag("transcript_overdue", "transcript overdue", _marked("stt_overdue", "stt_done"), needs="stt"),
    Flag(
        "reply_wrong_script",
        "reply wrong script",
        _reply_in_wrong_script,
        gate=0,
        gate_with=_IN_CALLS,
        needs="reply_words",
    ),
    Flag(
        "reply_repeats",
        "reply repeats",
        lambda o: repeats_itself(o.spoken.response) if o.spoken.response else None,
        gate=0,
        needs="reply_words",
    ),
    Flag("reply_only_filler", "reply only a filler", _reply_only_filler, gate=0, needs="call"),
    Flag(
        "reply_unspeakable",
        "reply unspeakable",
        # A call's text is the recogniser's, and not the agent's own.
        lambda o: is_unspeakable(o.spoken.response) if o.spoken.response and not o.timeline.call else None,
        gate=0,
        needs="written_reply",
    ),
    Flag("reply_truncated", "reply truncated", _marked("llm_truncated", "llm_done"), needs="llm"),
    Flag("tool_loop", "tool loop", _of_tool_calls("tool_limit"), gate=0, needs="written_reply"),
    Flag(
        "tool_not_offered",
        "tool not offered",
        _of_tool_calls("tool_not_offered"),
        gate=0,
        needs="written_reply",
    ),
    Flag(
        "reply_silent",
        "reply silent",
        lambda o: o.turn.sound.lead_silence_ms is None if o.turn.sound else None,
        gate=0,
        needs="tts",
    ),
    Flag("reply_too_short", "reply too short", _reply_too_short, gate=0, needs="tts"),
    Flag(
        "reply_clipped",
        "reply clipped",
        lambda o: o.turn.sound.clipped if o.turn.sound else None,
        needs="tts",
    ),
    Flag("retried", "retried", _was_retried),
    Pooled(
        "success_rate",
        "success rate",
        "passed",
        source="cohort",
        higher_is_better=True,
        least_change=0.01,
        headline=True,
        gate=0.99,
    ),
    Pooled("estimated_cost_inr", "estimated cost", "cost", statistic="sum", source="cohort", unit="INR"),
    Pooled(
        "cost_per_turn_inr",
        "cost per turn",
        "cost",
        source="cohort",
        unit="INR",
        least_change=0.15,
        headline=True,
    ),
)
