"""A turn's latencies, from its events.

Time that went only on making sure that nothing more was coming, or on topping up a reservation, is the
instrument's own. It is reported as `excluded_wait` and left out of every interval that spans it.
"""

from collections.abc import Mapping, Sequence

from voice_eval_pipeline.records.result import Breakdown, Latencies
from voice_eval_pipeline.records.turn import Event, EventKind, ReplySound


def _rounded(ms: float) -> float:
    """To the microsecond. A negative interval reads 0."""
    return round(ms * 1000) / 1000 if ms > 0 else 0.0


def _span(start: float | None, end: float | None, less: float = 0) -> float | None:
    return None if start is None or end is None else _rounded(end - start - less)


def measure_latencies(
    events: Sequence[Event], sound: ReplySound | None
) -> tuple[Latencies, Breakdown | None]:
    """For a turn that succeeded. `events` are in time order."""
    last = {event.kind: event.at_ms for event in events}
    first = {event.kind: event.at_ms for event in reversed(events)}
    done = last["stt_done"]
    over = last.get("tts_done", last.get("llm_done", done))
    paused = (
        sum(e.value or 0 for e in events if e.kind == "pause" and e.at_ms <= over) if "pause" in last else 0
    )

    eos, words, ready = _recognition(events, last)
    excluded = done - ready + paused
    endpoint, heard = eos, ready
    if words is not None and words < eos and "vad_start" not in last and "vad_end" not in last:
        # Without VAD signals, the transcript is the sign that speech is over. The clip's silence is no wait.
        endpoint = heard = words

    speech_end, llm, tts = last.get("speech_end"), last.get("llm_request"), last.get("tts_request")
    audible, stalled = _playback(events, sound) if sound else (None, None)
    breakdown = None
    if speech_end is not None and tts is not None and audible is not None:
        noticed = max(speech_end, endpoint)
        thinking = last["llm_done"] - llm if llm is not None else 0
        spans = noticed - speech_end, heard - noticed, thinking, audible - tts, tts - done - thinking - paused
        breakdown = Breakdown(*map(_rounded, spans))

    latencies = Latencies(
        speech_end_to_audible=round(breakdown.total, 3) if breakdown else None,
        eos_to_first_audio=_span(eos, last.get("tts_first_byte"), excluded),
        endpointing=_span(speech_end, endpoint) if words is not None else None,
        stt_connection=_span(0, last.get("stt_connected")),
        vad_start=_span(0, first.get("vad_start")),
        vad_end=_span(0, last.get("vad_end")),
        stt_first_partial=_span(0, first.get("stt_partial")),
        stt_finalization_after_speech_end=_span(eos, words),
        stt_total=_span(0, ready),
        llm_time_to_first_token=_span(llm, last.get("llm_first_token")),
        llm_time_to_first_sentence=_span(llm, last.get("llm_first_sentence")),
        llm_total=_span(llm, last.get("llm_done")),
        tts_time_to_first_byte=_span(tts, last.get("tts_first_byte")),
        tts_time_to_first_audible=_span(tts, audible),
        tts_playback_stall=_span(0, stalled),
        tts_total=_span(tts, last.get("tts_done")),
        total_turn=_span(0, over, excluded),
        excluded_wait=_span(0, excluded),
    )
    return latencies, breakdown


def _recognition(
    events: Sequence[Event], last: Mapping[EventKind, float]
) -> tuple[float, float | None, float]:
    """When the recogniser saw speech end, when the last words came, and when the reply could have begun."""
    transcripts = [event for event in events if event.kind == "stt_transcript"]
    worded = [event.at_ms for event in transcripts if event.value]
    words, eos = worded[-1] if worded else None, last.get("vad_end")
    if eos is None or (words and eos < words and (eos < last.get("vad_start", 0) < words or eos in worded)):
        # The last words came in a segment that no END_SPEECH closed, so speech ended with the clip.
        eos = min(last.get("audio_end", last["stt_done"]), last["stt_done"])
    if transcripts and not transcripts[-1].value:
        # Each END_SPEECH is owed one. An empty transcript beyond those only says that no more is coming.
        owed = sum(event.kind == "vad_end" for event in events)
        transcripts = transcripts[: max(1, owed)]
    return eos, words, max(eos, words or 0, transcripts[-1].at_ms if transcripts else 0)


def _playback(events: Sequence[Event], sound: ReplySound) -> tuple[float | None, float]:
    """When sound is first heard, and how long a player that starts at the first PCM then waits for more."""
    audible, runs_dry_at, played, stalled = None, None, 0.0, 0.0
    for event in events:
        if event.kind != "tts_audio" or not event.value:
            continue
        starts = event.at_ms if runs_dry_at is None else max(event.at_ms, runs_dry_at)
        stalled += 0 if runs_dry_at is None else starts - runs_dry_at
        lead = sound.lead_silence_ms
        if audible is None and lead is not None and lead < played + event.value - 1e-6:
            audible = starts + max(0.0, lead - played)
        played, runs_dry_at = played + event.value, starts + event.value
    return audible, stalled
