"""`voice-eval recordings`: the turn-taking of real calls, from their two-channel recordings alone."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from heapq import nlargest
from itertools import chain
from pathlib import Path

import msgspec

from voice_eval_pipeline.analysis.tally import Tally
from voice_eval_pipeline.audio.decoding import UnreadableAudio
from voice_eval_pipeline.audio.speech_spans import speech_by_channel
from voice_eval_pipeline.errors import MAX_PROBLEMS_SHOWN, InvalidInput
from voice_eval_pipeline.metrics.figures import FIGURES, FLAGS, LATENCIES
from voice_eval_pipeline.metrics.turn_taking import Exchange, TurnTaking, measure_turn, recorded_exchanges
from voice_eval_pipeline.records.recordings import RECORDINGS_SCHEMA, RecordedTurn, RecordingsSummary
from voice_eval_pipeline.reports.display import clip
from voice_eval_pipeline.reports.pages.calls import MAX_CALLS, badness, render_recordings
from voice_eval_pipeline.store.files import atomic_writer, write_atomically
from voice_eval_pipeline.store.outputs import REPORT_HTML, REPORT_JSON, OwnFiles

# What is taken from a folder. A file that is named is read whatever it is called.
AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".opus", ".m4a", ".mp4", ".aac", ".webm", ".amr", ".wma")
_LATENCIES, _FLAGS = (
    [metric for metric in kind if metric.name in TurnTaking.__dataclass_fields__]
    for kind in (LATENCIES, FLAGS)
)


def report_recordings(paths: Sequence[Path], caller_channel: int, out: Path) -> RecordingsSummary:
    """Rows are written as they are found, so memory holds one call. Raises InvalidInput if none is read."""
    if missing := [f"{path} does not exist; correct the path" for path in paths if not path.exists()]:
        raise InvalidInput("recordings", missing)
    own = OwnFiles(out, "recordings")
    own.require([REPORT_JSON, REPORT_HTML])
    calls = _Calls(caller_channel)
    turns = chain.from_iterable(map(calls.measure, _recordings(paths)))
    first = next(turns, None)
    if first is None:
        nothing = (
            "the caller speaks in none of them; check --caller-channel" if calls.count else "none was found"
        )
        raise InvalidInput("recordings", calls.problems or nothing)
    with own.writing(REPORT_JSON, REPORT_HTML), atomic_writer(out / REPORT_JSON) as file:
        file.write(b'{"schema_version":"%s","results":[\n' % RECORDINGS_SCHEMA.encode())
        file.write(msgspec.json.encode(first))
        for turn in turns:
            file.write(b",\n" + msgspec.json.encode(turn))
        summary = calls.summary()
        file.write(b'\n],"summary":%s}\n' % msgspec.json.format(msgspec.json.encode(summary)))
        write_atomically(out / REPORT_HTML, render_recordings(summary, calls.worst).encode())
    return summary


def _recordings(paths: Sequence[Path]) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InvalidInput(error.filename, f"cannot be listed: {error.strerror}")

    for path in dict.fromkeys(paths):
        if not path.is_dir():
            yield path
            continue
        for folder, subfolders, names in os.walk(path, onerror=refuse):
            subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
            found = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
            yield from (each for each in found if each.suffix.lower() in AUDIO_SUFFIXES)


class _Calls:
    def __init__(self, caller_channel: int) -> None:
        self._caller_channel = caller_channel
        self.count = self._turn_count = self._unreadable = self._one_sided = 0
        self._seconds = 0.0
        self._tallies = {metric.name: Tally(metric) for metric in (*_LATENCIES, *_FLAGS)}
        self.worst: list[list[RecordedTurn]] = []
        self.problems: list[str] = []

    def measure(self, path: Path) -> list[RecordedTurn]:
        name = clip(path.as_posix(), 4096)
        try:
            sides, length_ms = speech_by_channel(path)
            if len(sides) != 2:
                raise UnreadableAudio(f"needs a channel for each side, and has {len(sides)}")
            if sides[0] and sides[0] == sides[1]:
                raise UnreadableAudio("has the same speech on both channels; export the sides apart")
        except UnreadableAudio as error:
            self._unreadable += 1
            self.problems = [*self.problems, f"{name} {error}"][:MAX_PROBLEMS_SHOWN]
            return []
        exchanges = recorded_exchanges(
            sides[self._caller_channel], sides[1 - self._caller_channel], length_ms
        )
        turns = [self._turn(name, number, each) for number, each in enumerate(exchanges, start=1)]
        self.count += 1
        self._turn_count += len(turns)
        self._one_sided += not all(sides)
        self._seconds += length_ms / 1000
        self.worst = nlargest(MAX_CALLS, filter(None, [*self.worst, turns]), key=badness)
        return turns

    def summary(self) -> RecordingsSummary:
        shown = (f for f in FIGURES.values() if f.metric.name in self._tallies and f.name[-8:] != "_mean_ms")
        counts = {
            "could not be read, and are left out": self._unreadable,
            "have a silent side": self._one_sided,
        }
        return RecordingsSummary(
            caller_channel=self._caller_channel,
            call_count=self.count,
            turn_count=self._turn_count,
            unreadable_count=self._unreadable,
            audio_seconds=round(self._seconds, 3),
            figures={figure.name: self._tallies[figure.metric.name].estimate(figure) for figure in shown},
            worst_calls=[turns[0].case_id for turns in self.worst],
            warnings=[*(f"recordings that {what}: {n:,}" for what, n in counts.items() if n), *self.problems],
        )

    def _turn(self, name: str, number: int, exchange: Exchange) -> RecordedTurn:
        measured = {key: value for key, value in asdict(measure_turn(exchange)).items() if value is not None}
        for metric, value in measured.items():
            self._tallies[metric].add(self.count, value)
        checked = [flag.name for flag in _FLAGS if flag.name in measured]
        latencies = {metric.name: measured.get(metric.name) for metric in _LATENCIES}
        raised = [flag for flag in checked if measured[flag]]
        return RecordedTurn(name, number, latencies, raised, checked, exchange.speech)
