"""From a measured turn to its scores."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import starmap
from typing import Any

import msgspec

from voice_eval_pipeline.agents.interface import Agent, Languages
from voice_eval_pipeline.analysis.outcomes import ConversationCheck, Verdicts
from voice_eval_pipeline.budget.usage import OWN_UNITS, Rates, charges
from voice_eval_pipeline.metrics.figures import FLAGS, LATENCIES, QUALITIES
from voice_eval_pipeline.metrics.metric import Metric, TurnFacts
from voice_eval_pipeline.metrics.timeline import Timeline
from voice_eval_pipeline.metrics.turn_taking import Exchange
from voice_eval_pipeline.records.result import NOTHING_HEARD, BillableUnits, Cost, Result, TurnError
from voice_eval_pipeline.records.turn import Conversation, Measured, Usage
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.scoring.memo import Memo
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.scoring.transcripts import TranscriptScores
from voice_eval_pipeline.suite.case import Case, CaseTurn

# A run holds all its rows in memory, so they share what is alike. No list of a row is changed in place.
_NOTHING: list[Any] = []
_rounded = Memo[Any, Any](lambda value: None if value is None else round(float(value), 6)).__getitem__


def error_of(measured: Measured, said: CaseTurn) -> TurnError | None:
    """Hearing nothing is judged here and not at capture, since references may be corrected afterwards."""
    if measured.turn.transcript and not measured.spoken.transcript and normalize(said.reference):
        return measured.turn.error or NOTHING_HEARD
    return measured.turn.error


def score_conversations(
    conversations: Iterable[tuple[Conversation, Iterator[TranscriptScores]]],
    cases: Mapping[str, Case],
    agent: Agent,
    verdicts: Verdicts,
) -> list[Result]:
    """A row for each turn. Each turn takes the next scores from the iterator beside its conversation."""
    turns = []
    for conversation, scores in conversations:
        case = cases[conversation.key.case_id]
        languages = agent.languages(conversation.key.variant, case)
        check = ConversationCheck(conversation, case, agent.file.suite, languages.reply, verdicts)
        turns += [(measured, next(scores), check, languages) for measured in conversation.turns]
    rows = [_row(measured, check) for measured, _, check, _ in turns]
    completed = [
        (row, agent, measured, *rest)
        for row, (measured, *rest) in zip(rows, turns, strict=True)
        if not row.error and measured.turn.usage is not None
    ]
    _apply_metrics(list(starmap(_facts, completed)))
    return rows


def _row(measured: Measured, check: ConversationCheck) -> Result:
    """What is known of a turn whether it completed or failed."""
    turn, spoken, key, case = measured.turn, measured.spoken, measured.turn.key, check.case
    error = error_of(measured, case.turn(key.turn, turn.answer))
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
        attempt_errors=turn.attempt_errors or _NOTHING,
        request_ids=turn.request_ids,
        notes=turn.notes or _NOTHING,
        lateness_ms=None if turn.loop_lag_ms is None else max(turn.loop_lag_ms, turn.pacing_error_ms or 0),
    )
    if measured is check.conversation.turns[0]:
        result.conversation = check.of_whole()
        if check.conversation.backend:
            result.notes = [*turn.notes, *check.backend_notes()]
    if exchange := Exchange.from_events(turn.events):
        result.speech_ms = exchange.speech
    return result


def _facts(
    result: Result,
    agent: Agent,
    measured: Measured,
    scores: TranscriptScores,
    check: ConversationCheck,
    languages: Languages,
) -> TurnFacts:
    """Adds a completed turn's counts, cost and expectations to its row, and gathers what metrics read."""
    turn, spoken, key, case = measured.turn, measured.spoken, measured.turn.key, check.case
    said, usage = case.turn(key.turn, turn.answer), turn.usage or {}
    if turn.transcript and said.has_reference:
        result.edits, result.entities = scores.edits, scores.entities
    result.transcript, result.response = turn.transcript, turn.response
    result.billable_units = units = msgspec.convert(usage, BillableUnits)
    result.cost = _cost(usage, units, agent.rates[key.variant], exact=turn.usage_exact)
    written, answered, voice = languages
    result.expectations = check.of_turn(measured)
    reply_edits = None
    if spoken.heard_response is not None and (reply := spoken.response or said.text or spoken.transcript):
        reply_edits = count_edits(
            reply, spoken.heard_response, voice, (), agent.file.suite.scoring.equivalents
        )
    timeline = Timeline(turn.events, turn.sound)
    return TurnFacts(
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


def _apply_metrics(turns: Sequence[TurnFacts]) -> None:
    """Fills in their rows. Each metric is computed for all turns before the next, which is quicker."""
    timelines = [turn.timeline for turn in turns]
    qualities = [
        list(map(_rounded, map(metric.compute, turns))) if metric.compute else [None] * len(turns)
        for metric in QUALITIES
    ]
    latencies = [list(map(metric.compute, timelines)) for metric in LATENCIES]
    flags = [list(map(flag.compute, turns)) for flag in FLAGS]
    for turn, quality, latency_ms, breakdown_ms, raised in zip(
        turns,
        _by_name(QUALITIES, qualities),
        _by_name(LATENCIES, latencies),
        [timeline.breakdown() for timeline in timelines],
        zip(*flags, strict=True),
        strict=True,
    ):
        row = turn.row
        row.quality, row.latency_ms, row.breakdown_ms = quality, latency_ms, breakdown_ms
        row.flags, row.flags_checked = _flag_names(raised)


def _by_name(metrics: tuple[Metric, ...], columns: Sequence[Sequence[Any]]) -> Iterator[dict[str, Any]]:
    """For each turn, its values in these metrics' columns."""
    blank = _blank(metrics)
    for values in zip(*columns, strict=True):
        (named := blank.copy()).update(zip(blank, values, strict=True))
        yield named


@cache
def _blank(metrics: tuple[Metric, ...]) -> dict[str, Any]:
    """An object's own dictionary, whose copies share its keys (PEP 412) and so take a third of the memory."""
    blank = type("Blank", (), {})()
    for metric in metrics:
        setattr(blank, metric.name, None)
    named: dict[str, Any] = vars(blank)
    return named


@lru_cache(maxsize=1024)
def _flag_names(raised: tuple[bool | None, ...]) -> tuple[list[str], list[str]]:
    """Those that were raised, and those that were checked. Rows share the lists."""
    checked = {flag.name: each for flag, each in zip(FLAGS, raised, strict=True) if each is not None}
    return [name for name, each in checked.items() if each], list(checked)


def _cost(usage: Usage, units: BillableUnits, rates: Rates, *, exact: bool) -> Cost:
    """What the agent itself cost, under the headings that a report has."""
    inr = charges(usage, rates)
    return Cost(
        total_inr=_rounded(sum([amount for unit, amount in inr.items() if not unit.startswith(OWN_UNITS)])),
        stt_inr=_rounded(inr["audio_seconds"]),
        llm_input_inr=_rounded(inr["llm_prompt_tokens"] + inr["llm_cached_tokens"]),
        llm_output_inr=_rounded(inr["llm_completion_tokens"]),
        tts_inr=_rounded(inr["tts_characters"]),
        estimated=not exact,
        llm_usage_exact=exact,
        billable_audio_seconds=units.audio_seconds,
        llm_prompt_tokens=units.llm_prompt_tokens,
        llm_completion_tokens=units.llm_completion_tokens,
        tts_characters=units.tts_characters,
    )
