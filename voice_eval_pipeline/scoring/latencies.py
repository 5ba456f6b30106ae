"""A turn's latencies, from its events.

Time that went only on making sure that nothing more was coming, or on topping up a reservation, is the
instrument's own. It is reported as `excluded_wait` and left out of every interval that spans it.
"""

from collections.abc import Sequence

from voice_eval_pipeline.records.result import Breakdown, Latencies
from voice_eval_pipeline.records.turn import Event, ReplySound


def _span(start: float | None, end: float | None, less: float = 0) -> float | None:
    """A negative interval reads 0."""
    return None if start is None or end is None else round(max(0.0, end - start - less), 3)


def measure_latencies(
    events: Sequence[Event], sound: ReplySound | None
) -> tuple[Latencies, Breakdown | None]:
    """For a turn that succeeded. `events` are in time order."""
    last = {event.kind: event.at_ms for event in events}
    first = {event.kind: event.at_ms for event in reversed(events)}
    words = max((e.at_ms for e in events if e.kind == "stt_transcript" and e.value), default=None)
    paused = sum(event.value or 0 for event in events if event.kind == "pause") if "pause" in last else 0

    done = last["stt_done"]
    eos = last.get("vad_end")
    if eos is None or (words is not None and eos < last.get("vad_start", 0) < words):
        # The last words came in a segment that no END_SPEECH closed, so speech ended with the clip.
        eos = min(last.get("audio_end", done), done)
    ready = max(eos, last.get("stt_transcript", 0))
    excluded = done - ready + paused

    speech_end, llm, tts = last.get("speech_end"), last.get("llm_request"), last.get("tts_request")
    audible, stalled = _playback(events, sound) if sound else (None, None)
    breakdown = None
    if speech_end is not None and tts is not None and audible is not None:
        noticed = max(speech_end, eos)
        thinking = last["llm_done"] - llm if llm is not None else 0
        spans = noticed - speech_end, ready - noticed, thinking, audible - tts, tts - done - thinking - paused
        breakdown = Breakdown(*(round(max(0.0, span), 3) for span in spans))

    latencies = Latencies(
        speech_end_to_audible=round(breakdown.total, 3) if breakdown else None,
        eos_to_first_audio=_span(eos, last.get("tts_first_byte"), excluded),
        endpointing=_span(speech_end, eos) if words is not None else None,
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
        total_turn=_span(0, last.get("tts_done", last.get("llm_done", done)), excluded),
        excluded_wait=_span(0, excluded),
    )
    return latencies, breakdown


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
