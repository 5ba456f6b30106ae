"""From a measured turn to its scores."""

from collections.abc import Iterator

import msgspec

from voice_eval_pipeline.agents.interface import Agent, Languages
from voice_eval_pipeline.analysis.outcomes import ConversationCheck, Verdicts
from voice_eval_pipeline.budget.usage import OWN_UNITS, Rates, charges
from voice_eval_pipeline.metrics.figures import FLAGS, LATENCIES, QUALITIES
from voice_eval_pipeline.metrics.metric import TurnFacts
from voice_eval_pipeline.metrics.timeline import Timeline
from voice_eval_pipeline.metrics.turn_taking import Exchange
from voice_eval_pipeline.records.result import NOTHING_HEARD, BillableUnits, Cost, Result, TurnError
from voice_eval_pipeline.records.turn import Conversation, Measured, Usage
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.scoring.transcripts import TranscriptScores
from voice_eval_pipeline.suite.case import Case, CaseTurn


def error_of(measured: Measured, said: CaseTurn) -> TurnError | None:
    """Hearing nothing is judged here and not at capture, since references may be corrected afterwards."""
    if measured.turn.transcript and not measured.spoken.transcript and normalize(said.reference):
        return measured.turn.error or NOTHING_HEARD
    return measured.turn.error


def score_conversation(
    conversation: Conversation,
    scores: Iterator[TranscriptScores],
    case: Case,
    agent: Agent,
    verdicts: Verdicts,
) -> list[Result]:
    """A row for each of its turns. It takes one of `scores` for each."""
    languages = agent.languages(conversation.key.variant, case)
    check = ConversationCheck(conversation, case, agent.file.suite, languages.reply, verdicts)
    return [_score_turn(measured, next(scores), check, agent, languages) for measured in conversation.turns]


def _score_turn(
    measured: Measured, scores: TranscriptScores, check: ConversationCheck, agent: Agent, languages: Languages
) -> Result:
    turn, spoken, key, case = measured.turn, measured.spoken, measured.turn.key, check.case
    transcript, said = spoken.transcript, case.turn(key.turn, turn.answer)
    error = error_of(measured, said)
    result = Result(
        case_id=key.case_id,
        repetition=key.repetition,
        turn=key.turn,
        answer=turn.answer,
        caller=turn.caller,
        untranscribed=spoken.untranscribed or None,
        variant=key.variant,
        condition=key.condition,
        language=case.language,
        tags=case.sorted_tags,
        status="failed" if error else "passed",
        attempts=turn.attempts,
        repaired=turn.repaired,
        error=error,
        attempt_errors=turn.attempt_errors,
        request_ids=turn.request_ids,
        notes=turn.notes,
        lateness_ms=None if turn.loop_lag_ms is None else max(turn.loop_lag_ms, turn.pacing_error_ms or 0),
    )
    if measured is check.conversation.turns[0]:
        result.conversation = check.of_whole()
        if check.conversation.backend:
            result.notes = [*turn.notes, *check.backend_notes()]
    if exchange := Exchange.from_events(turn.events):
        result.speech_ms = exchange.speech
    if error or turn.usage is None:
        return result
    if turn.transcript and said.has_reference:
        result.edits, result.entities = scores.edits, scores.entities
    result.transcript, result.response = turn.transcript, turn.response
    result.billable_units = units = msgspec.convert(turn.usage, BillableUnits)
    result.cost = _cost(turn.usage, units, agent.rates[key.variant], exact=turn.usage_exact)
    written, answered, voice = languages
    result.expectations = check.of_turn(measured)
    reply_edits = None
    if spoken.heard_response is not None and (reply := spoken.response or said.text or transcript):
        reply_edits = count_edits(
            reply, spoken.heard_response, voice, (), agent.file.suite.scoring.equivalents
        )
    timeline = Timeline(turn.events, turn.sound)
    apply_metrics(
        TurnFacts(
            turn,
            spoken,
            timeline,
            result,
            said.reference,
            written,
            answered,
            case.either_script,
            reply_edits,
            agent.voice_pace(key.variant),
        )
    )
    return result


def apply_metrics(observed: TurnFacts) -> None:
    """Fills in its row."""
    row, timeline = observed.row, observed.timeline
    values = ((metric.name, metric.compute(observed) if metric.compute else None) for metric in QUALITIES)
    row.quality = {name: None if value is None else round(float(value), 6) for name, value in values}
    row.latency_ms = {metric.name: metric.compute(timeline) for metric in LATENCIES}
    row.breakdown_ms = timeline.breakdown()
    checked = {flag.name: raised for flag in FLAGS if (raised := flag.compute(observed)) is not None}
    row.flags, row.flags_checked = [name for name, raised in checked.items() if raised], list(checked)


def _cost(usage: Usage, units: BillableUnits, rates: Rates, *, exact: bool) -> Cost:
    """What the agent itself cost, under the headings that a report has."""
    inr = charges(usage, rates)
    return Cost(
        total_inr=round(sum(amount for unit, amount in inr.items() if not unit.startswith(OWN_UNITS)), 6),
        stt_inr=round(inr["audio_seconds"], 6),
        llm_input_inr=round(inr["llm_prompt_tokens"] + inr["llm_cached_tokens"], 6),
        llm_output_inr=round(inr["llm_completion_tokens"], 6),
        tts_inr=round(inr["tts_characters"], 6),
        estimated=not exact,
        llm_usage_exact=exact,
        billable_audio_seconds=units.audio_seconds,
        llm_prompt_tokens=units.llm_prompt_tokens,
        llm_completion_tokens=units.llm_completion_tokens,
        tts_characters=units.tts_characters,
    )
