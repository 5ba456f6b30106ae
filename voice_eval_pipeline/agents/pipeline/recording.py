"""A measured turn as a fixture's entry, whose replay gives the same timings for nothing."""

from collections.abc import Iterator
from itertools import islice, pairwise

from voice_eval_pipeline.agents.pipeline.turn import first_sentence_length
from voice_eval_pipeline.records.turn import Event, Measured, ToolCall, Turn, TurnText
from voice_eval_pipeline.suite import fixture
from voice_eval_pipeline.suite.fixture import Entry, LlmChunk, LlmScript, SttEvent, TtsChunk, TtsScript

# Stands in for each character of a private reply: its length sets the cost, and it belongs to no script.
FILLER = "_"


def entry_of(measured: Measured, include_text: bool) -> Entry:
    turn, spoken = measured.turn, measured.spoken
    failed = turn.error.stage or "stt" if turn.error else None
    error = fixture.ScriptedError(turn.error.message, turn.error.status_code) if turn.error else None
    if failed == "stt":
        return Entry(error=error)
    # A recogniser that takes an upload opens no socket.
    opened_ms = next((event.at_ms for event in turn.events if event.kind == "stt_connected"), 0.0)
    entry = Entry(round(opened_ms, 3), _recognition(turn, spoken, opened_ms, include_text))
    replies = list(_replies(turn, spoken, include_text))
    if failed == "llm":
        replies.append(LlmScript(error=error))
    elif failed == "tts" and not replies:
        # The voice failed before the reply was whole.
        replies.append(LlmScript([LlmChunk(0, FILLER)]))
    speeches = [TtsScript(error=error)] if failed == "tts" else list(_speeches(turn))
    if speeches and include_text:
        speeches[0].heard = spoken.heard_response
    entry.llm = replies if len(replies) > 1 else next(iter(replies), None)
    entry.tts = speeches if len(speeches) > 1 else next(iter(speeches), None)
    return entry


def _recognition(turn: Turn, spoken: TurnText, opened_ms: float, include_text: bool) -> list[SttEvent]:
    segments, events = iter(spoken.segments), []
    uploaded = all(event.kind != "stt_connected" for event in turn.events)
    for event in turn.events:
        at_ms = _since(opened_ms, event.at_ms)
        match event.kind:
            case "vad_start":
                events.append(SttEvent(at_ms, "events", "START_SPEECH"))
            case "vad_end":
                events.append(SttEvent(at_ms, "events", "END_SPEECH"))
            case "audio_end" if uploaded:
                # An upload may go before the clip's end, where a replay would otherwise start the clock.
                events.append(SttEvent(at_ms, "events", "END_SPEECH"))
            case "stt_partial":
                events.append(SttEvent(at_ms, "partial"))
            case "stt_transcript":
                events.append(SttEvent(at_ms, "data", transcript=next(segments)))
    if not include_text and (worded := [event for event in events if event.transcript]):
        worded[-1].redacted = True
        for each in worded:
            each.transcript = ""
    return events


def _requests(turn: Turn, done: str) -> list[list[Event]]:
    """The events of each request that got as far as `done`. Other stages' are among them."""
    numbers = sorted(event.request or 0 for event in turn.events if event.kind == done)
    return [[event for event in turn.events if (event.request or 0) == number] for number in numbers]


def _replies(turn: Turn, spoken: TurnText, include_text: bool) -> Iterator[LlmScript]:
    requests, rest, calls = _requests(turn, "llm_done"), spoken.response or "", iter(spoken.tool_calls)
    for place, events in enumerate(requests):
        length = next(event.value for event in events if event.kind == "llm_done")
        text = rest if length is None else rest[: int(length)]
        # The texts of a turn's requests are joined by a space.
        rest = rest[len(text) + 1 :] if text else rest
        made = islice(calls, sum(event.kind == "tool_call" for event in events))
        yield LlmScript(
            _chunks(text, events, include_text),
            _share_of_usage(turn, place, len(requests)),
            tool_calls=[_scripted(call, include_text) for call in made],
        )


def _chunks(text: str, events: list[Event], include_text: bool) -> list[LlmChunk]:
    """The reply, cut where its time of arrival mattered."""
    at: dict[str, float] = {event.kind: event.at_ms for event in events}
    sentences = [(event.at_ms, int(event.value or 0)) for event in events if event.kind == "llm_sentence"]
    if not include_text:
        ends = {end - 1 for _, end in sentences}
        text = "".join("!" if place in ends else FILLER for place in range(len(text)))
    # A full stop is known to end a sentence only with the space after it.
    cuts = [(at_ms, end + (text[end - 1 : end] == ".")) for at_ms, end in sentences]
    if text:
        cuts += (at["llm_first_token"], 1), (at["llm_first_sentence"], first_sentence_length(text))
    chunks = [
        LlmChunk(_since(at["llm_request"], at_ms), text[start:end])
        for (_, start), (at_ms, end) in pairwise([(0.0, 0), *sorted(cuts), (at["llm_done"], len(text))])
    ]
    chunks[-1].finish_reason = "length" if "llm_truncated" in at else None
    return chunks


def _share_of_usage(turn: Turn, place: int, requests: int) -> fixture.TokenUsage | None:
    """Only a turn's total is stored, so its requests share it evenly."""
    if not (turn.usage and turn.usage_exact):
        return None
    totals = [turn.usage.get(f"llm_{kind}_tokens", 0) for kind in ("prompt", "completion", "cached")]
    prompt, completion, cached = (total // requests + (place < total % requests) for total in totals)
    return fixture.TokenUsage(prompt, completion, fixture.TokenDetails(cached))


def _scripted(call: ToolCall, include_text: bool) -> fixture.ScriptedCall:
    return (
        fixture.ScriptedCall(call.name, call.arguments) if include_text else fixture.ScriptedCall(call.name)
    )


def _speeches(turn: Turn) -> Iterator[TtsScript]:
    lead_ms = turn.sound.lead_silence_ms if turn.sound else 0
    for events in _requests(turn, "tts_done"):
        by_kind: dict[str, Event] = {event.kind: event for event in events}
        start, first = by_kind["tts_request"].at_ms, by_kind["tts_first_byte"]
        size = int(first.value or (turn.usage or {}).get("tts_bytes", 0))
        audio = [(event.at_ms, event.value or 0) for event in events if event.kind == "tts_audio"]
        length_ms = sum(ms for _, ms in audio)
        chunks = [
            TtsChunk(_since(start, arrived), int((size - 1) * ms / length_ms), round(ms, 3))
            for arrived, ms in audio
        ]
        # The first byte may be a header, which holds no sound.
        header = TtsChunk(_since(start, first.at_ms), size - sum(chunk.bytes for chunk in chunks), 0)
        last = TtsChunk(_since(start, by_kind["tts_done"].at_ms), 0, 0)
        yield TtsScript([header, *chunks, last], length_ms + 1 if lead_ms is None else lead_ms)
        lead_ms = lead_ms and max(0.0, lead_ms - length_ms)


def _since(start_ms: float, at_ms: float) -> float:
    return round(max(0.0, at_ms - start_ms), 3)
