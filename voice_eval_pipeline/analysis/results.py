"""From a measured turn to its scores."""

from voice_eval_pipeline.budget.rates import Rates
from voice_eval_pipeline.metrics.timeline import measure_latencies
from voice_eval_pipeline.records.result import Cost, Flag, Quality, Result, TurnError, Usage
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.scoring.scripts import in_wrong_script
from voice_eval_pipeline.scoring.transcripts import TranscriptScores
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import voice_language
from voice_eval_pipeline.suite.pipeline import Pipeline

# Raised whenever a score's definition changes, so that stored records are scored again.
SCORING_VERSION = 1
NOTHING_HEARD = TurnError("EmptyResponseError", "nothing was heard in the clip", None, "stt")
# In these modes the transcript is meant to be in Latin letters.
LATIN_MODES = ("translate", "translit")


def score_turn(
    measured: Measured, scores: TranscriptScores, case: Case, pipeline: Pipeline, rates: Rates
) -> Result:
    turn, spoken, key = measured.turn, measured.spoken, measured.turn.key
    transcript = spoken.transcript
    # Decided here and not at capture, since references may be corrected afterwards.
    error = turn.error or (NOTHING_HEARD if not transcript and normalize(case.reference) else None)
    result = Result(
        case_id=key.case_id,
        repetition=key.repetition,
        variant=key.variant,
        condition=key.condition,
        language=case.language,
        tags=case.sorted_tags,
        status="failed" if error else "passed",
        attempts=turn.attempts,
        error=error,
        attempt_errors=turn.attempt_errors,
        request_ids=turn.request_ids,
    )
    if error or turn.usage is None:
        return result
    edits = result.edits = scores.edits
    result.entities = scores.entities
    result.quality = Quality(
        configured_entity_recall=round(result.entities.recall, 6),
        **{name: round(getattr(edits, name).rate, 6) for name in edits.__struct_fields__},
    )
    voice = voice_language(case, pipeline.tts)
    if spoken.heard_response is not None:
        heard = count_edits(spoken.response or transcript, spoken.heard_response, voice)
        result.quality.reply_wer = round(heard.indic_wer.rate, 6)
        result.quality.reply_cer = round(heard.indic_cer.rate, 6)
    result.transcript, result.response, result.billable_units = turn.transcript, turn.response, turn.usage
    result.latency_ms, result.breakdown_ms = measure_latencies(turn.events, turn.sound)
    result.cost = _cost(turn.usage, rates, exact=turn.usage_exact)
    result.flags = _flags(measured, case, pipeline, voice)
    return result


def _cost(usage: Usage, rates: Rates, *, exact: bool) -> Cost:
    charges = rates.charges(usage)
    return Cost(
        total_inr=round(charges.total, 6),
        stt_inr=round(charges.stt, 6),
        llm_input_inr=round(charges.llm_input, 6),
        llm_output_inr=round(charges.llm_output, 6),
        tts_inr=round(charges.tts, 6),
        estimated=not exact,
        llm_usage_exact=exact,
        billable_audio_seconds=usage.audio_seconds,
        llm_prompt_tokens=usage.llm_prompt_tokens,
        llm_completion_tokens=usage.llm_completion_tokens,
        tts_characters=usage.tts_characters,
    )


def _flags(measured: Measured, case: Case, pipeline: Pipeline, voice: str) -> list[Flag]:
    spoken, sound = measured.spoken, measured.turn.sound
    kinds = {event.kind for event in measured.turn.events}
    written = "en-IN" if pipeline.stt.mode in LATIN_MODES else case.language
    # Without a voice to speak it, a reply is expected in the caller's own script.
    answered = voice if pipeline.tts and (case.language != "unknown" or case.tts_language) else case.language
    raised: dict[Flag, bool] = {
        "transcript_wrong_script": in_wrong_script(spoken.transcript, written)
        and not in_wrong_script(case.reference, written),
        "transcript_overdue": "stt_overdue" in kinds,
        "reply_wrong_script": in_wrong_script(spoken.response or "", answered),
        "reply_truncated": "llm_truncated" in kinds,
        "reply_silent": sound is not None and sound.lead_silence_ms is None,
        "reply_clipped": sound is not None and sound.clipped,
    }
    return [flag for flag, is_raised in raised.items() if is_raised]
