"""From a measured turn to its scores."""

from voice_eval_pipeline.budget.rates import Rates
from voice_eval_pipeline.metrics.figures import FLAGS, LATENCIES, QUALITIES
from voice_eval_pipeline.metrics.metric import Observed
from voice_eval_pipeline.metrics.timeline import Timeline
from voice_eval_pipeline.records.result import Cost, Result, TurnError, Usage
from voice_eval_pipeline.records.turn import Measured
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.scoring.transcripts import TranscriptScores
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import voice_language
from voice_eval_pipeline.suite.pipeline import Pipeline

NOTHING_HEARD = TurnError("EmptyResponseError", "nothing was heard in the clip", None, "stt")
# In these modes the transcript is meant to be in Latin letters.
LATIN_MODES = ("translate", "translit")


def score_turn(
    measured: Measured, scores: TranscriptScores, case: Case, pipeline: Pipeline, rates: Rates
) -> Result:
    turn, spoken, key = measured.turn, measured.spoken, measured.turn.key
    transcript, said = spoken.transcript, case.turn(key.turn)
    # Decided here and not at capture, since references may be corrected afterwards.
    error = turn.error or (NOTHING_HEARD if not transcript and normalize(said.reference) else None)
    result = Result(
        case_id=key.case_id,
        repetition=key.repetition,
        turn=key.turn,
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
    if said.audio and said.has_reference:
        result.edits, result.entities = scores.edits, scores.entities
    result.transcript, result.response, result.billable_units = turn.transcript, turn.response, turn.usage
    result.cost = _cost(turn.usage, rates, exact=turn.usage_exact)
    voice = voice_language(case, pipeline.tts)
    written = "en-IN" if pipeline.stt.mode in LATIN_MODES else case.language
    # Without a voice to speak it, a reply is expected in the caller's own script.
    answered = voice if pipeline.tts and (case.language != "unknown" or case.tts_language) else case.language
    reply_edits = None
    if spoken.heard_response is not None and (reply := spoken.response or transcript):
        reply_edits = count_edits(reply, spoken.heard_response, voice)
    timeline = Timeline(turn.events, turn.sound)
    apply_metrics(Observed(turn, spoken, timeline, result, said.reference, written, answered, reply_edits))
    return result


def apply_metrics(observed: Observed) -> None:
    """Fills in its row."""
    row, timeline = observed.row, observed.timeline
    values = ((metric.name, metric.compute(observed) if metric.compute else None) for metric in QUALITIES)
    row.quality = {name: None if value is None else round(float(value), 6) for name, value in values}
    row.latency_ms = {metric.name: metric.compute(timeline) for metric in LATENCIES}
    row.breakdown_ms = timeline.breakdown()
    checked = {flag.name: raised for flag in FLAGS if (raised := flag.compute(observed)) is not None}
    row.flags, row.flags_checked = [name for name, raised in checked.items() if raised], list(checked)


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
