"""`voice-eval recordings`: the turn-taking of real calls, from their two-channel recordings alone."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from voice_eval_pipeline.analysis.statistics import Tally
from voice_eval_pipeline.audio.decoding import UnreadableAudio
from voice_eval_pipeline.audio.speech_spans import Span, power_of
from voice_eval_pipeline.audio.voice import Tape, find_voice, read_tapes
from voice_eval_pipeline.audio.voice_quality import VoiceQuality
from voice_eval_pipeline.errors import MAX_PROBLEMS_SHOWN, InvalidInput
from voice_eval_pipeline.metrics.figures import FIGURES, FLAGS, LATENCIES
from voice_eval_pipeline.metrics.turn_taking import (
    Exchange,
    TurnTaking,
    measure_recorded_turn,
    recorded_exchanges,
)
from voice_eval_pipeline.records.recordings import RECORDINGS_SCHEMA, RecordedTurn, RecordingsSummary
from voice_eval_pipeline.reports.display import clip
from voice_eval_pipeline.reports.pages.recordings import (
    CALLS_CSV,
    CallRow,
    WorstRecordings,
    render_recordings,
)
from voice_eval_pipeline.reports.spreadsheets import Cell, csv_writer
from voice_eval_pipeline.store.files import atomic_writer, write_atomically
from voice_eval_pipeline.store.outputs import REPORT_HTML, REPORT_JSON, OwnFiles

# From a folder come the files with these names, and any other that holds audio.
AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".aif", ".aiff"),
    *(".m4a", ".mp4", ".3gp", ".aac", ".webm", ".mka", ".amr", ".wma"),
)
# These need the script or the line's messages, which a recording lacks.
_NEVER_KNOWN = ("idle_prompt", "reply_cut_off")
_LATENCIES, _FLAGS = (
    [metric for metric in kind if metric.name in TurnTaking.__dataclass_fields__.keys() - _NEVER_KNOWN]
    for kind in (LATENCIES, FLAGS)
)
_FLAG_NAMES = [flag.name for flag in _FLAGS]
# An agent tends to talk this many times as long as its caller, and its silence to be this much cleaner.
TALKS_LONGER, CLEANER_DB = 1.3, 10


def report_recordings(paths: Sequence[Path], caller_channel: int, out: Path) -> RecordingsSummary:
    """Measures the calls, one in memory at a time, and writes the report. Raises if none can be read."""
    if missing := [f"{path} does not exist; correct the path" for path in paths if not path.exists()]:
        raise InvalidInput("recordings", missing)
    own = OwnFiles(out, "recordings")
    own.require([REPORT_JSON, REPORT_HTML, CALLS_CSV])
    calls = _Calls(caller_channel)
    turns = chain.from_iterable(map(calls.measure, _recordings(paths)))
    first = next(turns, None)
    if first is None:
        nothing = (
            "the caller speaks in none of them; check --caller-channel" if calls.count else "none was found"
        )
        raise InvalidInput("recordings", calls.problems or nothing)
    with (
        own.writing(REPORT_JSON, REPORT_HTML, CALLS_CSV),
        atomic_writer(out / REPORT_JSON) as file,
        csv_writer(out / CALLS_CSV, CallRow.header(_FLAG_NAMES)) as write_rows,
    ):
        file.write(b'{"schema_version":"%s","results":[\n' % RECORDINGS_SCHEMA.encode())
        file.write(msgspec.json.encode(first))
        for turn in turns:
            file.write(b",\n" + msgspec.json.encode(turn))
            write_rows(calls.take_rows())
        write_rows(calls.take_rows())
        summary = calls.summary()
        file.write(b'\n],"summary":%s}\n' % msgspec.json.format(msgspec.json.encode(summary)))
        write_atomically(out / REPORT_HTML, render_recordings(summary, calls.worst).encode())
    return summary


def _recordings(paths: Sequence[Path]) -> Iterator[Path]:
    """Each file once, however many paths or links lead to it."""
    seen: set[int] = set()
    for file in chain.from_iterable(_audio_in(path) if path.is_dir() else [path] for path in paths):
        if (identity := hash(os.path.realpath(file))) not in seen:
            seen.add(identity)
            yield file


def _audio_in(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InvalidInput(error.filename, f"cannot be listed: {error.strerror}")

    for folder, subfolders, names in os.walk(top, onerror=refuse):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        yield from filter(
            _is_audio, (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        )


def _is_audio(path: Path) -> bool:
    if path.suffix.lower() in AUDIO_SUFFIXES:
        return True
    try:
        return path.is_file() and bool(soundfile.info(os.fsencode(path)))
    except soundfile.SoundFileError:
        return False


def _signs_of_a_swap(caller: Tape, agent: Tape, said: Sequence[Span], heard: Sequence[Span]) -> int:
    """From -3 to 3. An agent tends to speak first, to talk longer, and to have no room behind its voice."""
    if not (said and heard):
        return 0

    def sign(callers: float, agents: float, factor: float) -> int:
        return int(callers > agents * factor) - int(agents > callers * factor)

    talk = [sum(span.length_ms for span in side) for side in (said, heard)]
    floors = [float(np.quantile(tape.levels.power, 0.1)) + power_of(-80) for tape in (caller, agent)]
    return (
        sign(heard[0].start_ms, said[0].start_ms, 1)
        + sign(talk[0], talk[1], TALKS_LONGER)
        + sign(floors[1], floors[0], power_of(CLEANER_DB))
    )


class _Calls:
    def __init__(self, caller_channel: int) -> None:
        self._caller_channel = caller_channel
        self.count = self._turn_count = self._unreadable = self._one_sided = self._look_swapped = 0
        self._seconds = 0.0
        self._tallies = {metric.name: Tally(metric) for metric in (*_LATENCIES, *_FLAGS)}
        self._unknown: Counter[str] = Counter()
        self._unwritten: list[CallRow] = []
        self.worst = WorstRecordings()
        self.problems: list[str] = []

    def measure(self, path: Path) -> list[RecordedTurn]:
        name = clip(path.as_posix(), 4096)
        try:
            tapes = read_tapes(path)
            if len(tapes) != 2:
                raise UnreadableAudio(f"needs a channel for each side, and has {len(tapes)}")
            caller, agent = tapes[self._caller_channel], tapes[1 - self._caller_channel]
            said = find_voice(caller, agent)
            edges = pairwise([*said, Span(caller.length_ms, caller.length_ms)])
            heard = find_voice(agent, caller, [Span(one.end_ms, then.start_ms) for one, then in edges])
            if said and said == heard:
                raise UnreadableAudio("has the same speech on both channels; export the sides apart")
        except UnreadableAudio as error:
            self._unreadable += 1
            self.problems = [*self.problems, f"{name} {error}"][:MAX_PROBLEMS_SHOWN]
            return []
        exchanges = recorded_exchanges(said, heard, caller.length_ms, VoiceQuality.of(agent, heard))
        turns = [self._turn(name, number, each) for number, each in enumerate(exchanges, start=1)]
        self.count += 1
        self._turn_count += len(turns)
        self._one_sided += not (said and heard)
        self._look_swapped += _signs_of_a_swap(caller, agent, said, heard) >= 2
        self._seconds += caller.length_ms / 1000
        self._unwritten.append(row := CallRow.of(name, caller.length_ms / 1000, turns))
        self.worst.add(row, turns)
        return turns

    def take_rows(self) -> list[list[Cell]]:
        """The table's rows for the calls that were measured since it was last asked."""
        rows, self._unwritten = self._unwritten, []
        return [row.cells(_FLAG_NAMES) for row in rows]

    def summary(self) -> RecordingsSummary:
        shown = (f for f in FIGURES.values() if f.metric.name in self._tallies and f.name[-8:] != "_mean_ms")
        counts = {
            "could not be read, and are left out": self._unreadable,
            "have a silent side": self._one_sided,
        }
        warnings = [f"recordings that {what}: {n:,}" for what, n in counts.items() if n]
        if self._look_swapped * 2 >= self.count:
            warnings.append(
                f"channel {self._caller_channel} looks like the agent's in {self._look_swapped:,} of "
                f"{self.count:,} calls; if it is, pass --caller-channel {1 - self._caller_channel}"
            )
        return RecordingsSummary(
            caller_channel=self._caller_channel,
            call_count=self.count,
            turn_count=self._turn_count,
            unreadable_count=self._unreadable,
            audio_seconds=round(self._seconds, 3),
            figures={figure.name: self._tallies[figure.metric.name].estimate(figure) for figure in shown},
            worst_calls=[turns[0].case_id for turns in self.worst.calls],
            warnings=[*warnings, *self.problems],
            unknown_counts=dict(self._unknown),
        )

    def _turn(self, name: str, number: int, exchange: Exchange) -> RecordedTurn:
        taken, unknown = measure_recorded_turn(exchange)
        self._unknown.update(unknown)
        values = {metric.name: getattr(taken, metric.name) for metric in (*_LATENCIES, *_FLAGS)}
        measured = {name: value for name, value in values.items() if value is not None}
        for metric, value in measured.items():
            self._tallies[metric].add(self.count, value)
        checked = [flag.name for flag in _FLAGS if flag.name in measured]
        latencies = {metric.name: measured.get(metric.name) for metric in _LATENCIES}
        raised = [flag for flag in checked if measured[flag]]
        return RecordedTurn(name, number, latencies, raised, checked, exchange.speech, unknown)
