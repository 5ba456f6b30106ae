"""`voice-eval review`: a run's worst conversations, with their audio and words. It measures nothing."""

import io
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from msgspec.structs import replace

from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.analysis.config_changes import config_changes, edited_cases
from voice_eval_pipeline.analysis.expectations import conversation_expectations, expectations_of
from voice_eval_pipeline.analysis.outcomes import GREETING, WHOLE_CONVERSATION
from voice_eval_pipeline.analysis.pairing import paired_rows
from voice_eval_pipeline.audio.decoding import ClipFacts, Sound, UnreadableAudio, decode
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import Conversation, Measured, TurnKey
from voice_eval_pipeline.reports.groups import conversation_of
from voice_eval_pipeline.reports.pages.alignment import align
from voice_eval_pipeline.reports.pages.conversation import (
    OtherReply,
    ShownConversation,
    ShownTurn,
    checks_of,
    time_turns,
)
from voice_eval_pipeline.reports.pages.review import render_review, turns_to_review
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.scoring.forbidden import mentions
from voice_eval_pipeline.steps.baselines import LATEST, report_of
from voice_eval_pipeline.steps.comparison import baseline_of
from voice_eval_pipeline.steps.judgments import read_judgments
from voice_eval_pipeline.steps.suite_config import resolved_config
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, children, remove, write_atomically
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.suite.case import Clip
from voice_eval_pipeline.suite.config import masked_clip, masked_clips, redact_config
from voice_eval_pipeline.suite.file import SuiteFile

MAX_CONVERSATIONS = 100
CLIP_RATE, PLAYBACK_RATE = 16_000, 24_000
# The keys of a case that the page quotes from today's suite.
_QUOTED = ("expect", "greeting", "outcome", "answers", "history", "context", "goal", "tool_results")


@dataclass(frozen=True, slots=True)
class Review:
    page: Location
    run: str
    conversations: int
    turns: int


def worst_cases(batch: Batch, report: Report) -> list[str]:
    """The ids of the cases that count against the run, the worst first."""
    turns = turns_to_review(report, baseline_of(batch, report))
    return list(dict.fromkeys(turn.result.case_id for turn in turns if turn.counts_against_the_run))


def review(file: SuiteFile, store: SuiteStore, name: str, case_ids: Collection[str] = ()) -> Review:
    """`name` is a run's id, or `latest`. With `case_ids`, it shows those cases, however they did."""
    expire_private(store.workspace, {store.key: file.suite.retention.private_days})
    finished = (each for each in store.batches(subsets=True) if each.outcome_path.exists())
    batch = next((each for each in finished if name in (LATEST, each.id)), None)
    if batch is None:
        wanted = "" if name == LATEST else f" named {name}"
        raise VoiceEvalError(f"{store.key} has no finished run{wanted}; `voice-eval history` lists its runs")
    report = report_of(batch)
    if unknown := sorted(set(case_ids) - {result.case_id for result in report.results}):
        raise InvalidInput("--case", f"that run has no case {', '.join(unknown)}")
    baseline = baseline_of(batch, report)
    turns = turns_to_review(report, baseline)
    rows = [turn.result for turn in turns]
    if case_ids:
        rows = [row for row in (*rows, *report.results) if row.case_id in case_ids]
    keys = list(dict.fromkeys(map(conversation_of, rows)))

    remove(batch.review)
    reader = _Reader(file, batch, report, baseline)
    shown = [reader.conversation(key, number) for number, key in enumerate(keys[:MAX_CONVERSATIONS], 1)]
    html = render_review(
        report, batch.id, shown, turns, total=len(keys), baseline=baseline, notes=list(reader.notes())
    )
    write_atomically(page := batch.review / "review.html", html.encode(), private=True)
    return Review(page, batch.id, len(keys), len(set(map(TurnKey.of, rows))))


@contextmanager
def local_copy(page: Location) -> Iterator[Path]:
    """A bucket's review page and its audio where a browser can open them. They are removed afterwards."""
    with TemporaryDirectory(prefix="voice-eval-review-") as folder:
        for path in children(page.parent):
            write_atomically(Path(folder, path.name), path.read_bytes(), private=True)
        yield Path(folder, page.name)


@dataclass
class _PrivateSide:
    """What is stored of a report's conversations. Each of its languages may come from another batch."""

    store: SuiteStore
    report: Report | None
    has_expired: bool = False
    _conversations: dict[str, dict[TurnKey, Conversation]] = field(default_factory=dict)
    _reasonings: dict[str, dict[TurnKey, dict[str, str]]] = field(default_factory=dict)

    def capture(self, row: Result) -> Capture | None:
        provenance = self.report and self.report.provenance
        source = provenance and provenance.captures.get(row.language)
        batch = source and self.store.batch(source.batch)
        return batch.capture(row.language) if batch else None

    def conversation(self, row: Result) -> Conversation | None:
        if row.language not in self._conversations:
            capture = self.capture(row)
            stored = capture.conversations() if capture and capture.has_text else ()
            self._conversations[row.language] = {each.key: each for each in stored}
            self.has_expired |= not self._conversations[row.language]
        return self._conversations[row.language].get(conversation_of(row))

    def measured(self, row: Result) -> Measured | None:
        conversation, key = self.conversation(row), TurnKey.of(row)
        return next((m for m in conversation.turns if m.turn.key == key), None) if conversation else None

    def reasonings(self, row: Result, turn: int | None) -> dict[str, str]:
        """The judge's, by statement, about that turn of the row's conversation."""
        if row.language not in self._reasonings:
            capture, found = self.capture(row), self._reasonings.setdefault(row.language, {})
            for key, statement, judgment in read_judgments(capture).replies if capture else ():
                found.setdefault(key, {})[statement] = judgment.reasoning
        return self._reasonings[row.language].get(replace(TurnKey.of(row), turn=turn), {})


class _Reader:
    """Gathers a conversation from the report, the private store and today's suite, and writes its audio."""

    def __init__(self, file: SuiteFile, batch: Batch, report: Report, baseline: Report | None) -> None:
        self._file, self._batch, self._report, self._agent = file, batch, report, agent_of(file)
        self._now, self._before = _PrivateSide(batch.store, report), _PrivateSide(batch.store, baseline)
        self._cases = {case.id: case for case in file.suite.cases}
        self._earlier = (
            {TurnKey.of(new): old for old, new in paired_rows(baseline, report)} if baseline else {}
        )
        self._rows: defaultdict[TurnKey, list[Result]] = defaultdict(list)
        for row in report.results:
            self._rows[conversation_of(row)].append(row)
        self._variants = list(dict.fromkeys(key.variant for key in self._rows))
        self._digests = masked_clips(report.provenance.audio_sha256) if report.provenance else {}
        then, today = (
            replace(report, config=redact_config(config), results=[])
            for config in (report.config, resolved_config(self._agent))
        )
        self._edited = edited_cases(config_changes(then, today), _QUOTED, self._cases)
        self._lacks_audio = False

    def notes(self) -> Iterator[str]:
        """About the conversations that have been read."""
        if self._now.has_expired:
            yield "Some of this run's words have passed their retention."
        if self._before.has_expired:
            yield "The baseline's words have passed their retention, or are stored elsewhere."
        if self._before.report is None:
            yield "This run was compared with no baseline, or with one that is no longer stored."
        if self._lacks_audio and not self._now.has_expired:
            yield "No reply can be played. To keep it, set output.retain_audio or add --retain-audio."

    def conversation(self, key: TurnKey, number: int) -> ShownConversation:
        """`number` names its audio files."""
        rows, is_current = self._rows[key], key.case_id not in self._edited
        first, case = rows[0], self._cases.get(key.case_id) if is_current else None
        expected = conversation_expectations(case) if case else []
        reasonings = self._now.reasonings(first, GREETING) | self._now.reasonings(first, WHOLE_CONVERSATION)
        shown = ShownConversation(
            [self._turn(row) for row in rows],
            self._now.conversation(first),
            case,
            checks_of(first.conversation, expected, reasonings),
        )
        if case is None:
            shown.notes.append("The case has changed since this run, so what it expects is not quoted.")
        for turn in shown.turns:
            self._add_alignment(turn, shown)
        self._find_broken_prohibitions(shown)
        if any(row.speech_ms for row in rows):
            self._add_call(shown, f"{number}.wav")
        else:
            self._add_recording(shown, number)
        shown.notes = list(dict.fromkeys(shown.notes))
        return shown

    def _turn(self, row: Result) -> ShownTurn:
        case, number = self._cases.get(row.case_id), row.turn or None
        stated = dict(case.placed_turns).get(row.answer or number) if case else None
        expected = []
        if case and row.case_id not in self._edited and (stated or case.goal):
            expected = expectations_of(case.turn(number, row.answer), self._file.suite)
        checks = checks_of(row.expectations, expected, self._now.reasonings(row, number))
        return ShownTurn(row, self._now.measured(row), stated, checks, list(self._others(row)))

    def _others(self, row: Result) -> Iterator[OtherReply]:
        if old := self._earlier.get(TurnKey.of(row)):
            yield OtherReply("The baseline", old, self._before.measured(old))
        if row.caller and row.caller.improvised:
            return
        key = conversation_of(row)
        for variant in (each for each in self._variants if each != key.variant):
            rows = self._rows.get(replace(key, variant=variant), ())
            # An answer goes by its id, since another agent may ask in another order.
            twins = (r for r in rows if (r.answer or r.turn) == (row.answer or row.turn))
            if twin := next(twins, None):
                yield OtherReply(f"Variant {variant}", twin, self._now.measured(twin))

    def _add_alignment(self, turn: ShownTurn, shown: ShownConversation) -> None:
        row, stated = turn.row, turn.stated
        if stated and turn.measured and row.edits:
            texts = stated.reference, turn.measured.spoken.transcript, row.language
            equivalents = self._file.suite.scoring.equivalents
            edits = count_edits(*texts, stated.alternative_references, equivalents)
            turn.alignment = align(*texts, edits, stated.alternative_references, equivalents)
            if edits.raw_cer != row.edits.raw_cer:
                shown.notes.append("A reference has been edited since this run, and the new one is aligned.")
        if stated and row.entities and row.entities.expected == len(stated.entities):
            turn.missed_entities = [stated.entities[index].value for index in row.entities.missed]

    def _find_broken_prohibitions(self, shown: ShownConversation) -> None:
        if not (shown.case and shown.stored):
            return
        replies = [shown.stored.greeting, *(each.spoken.response for each in shown.stored.turns)]
        language, equivalents = (
            shown.case.tts_language or shown.case.language,
            self._file.suite.scoring.equivalents,
        )
        for check in shown.checks:
            if check.status == "failed" and (spellings := check.forbidden):
                said = (
                    n
                    for n, text in enumerate(replies)
                    if text and mentions(spellings, text, language, equivalents)
                )
                if (number := next(said, None)) is not None:
                    shown.broken_in[check.place] = number

    def _add_call(self, shown: ShownConversation, name: str) -> None:
        """A call is one recording, kept with its first turn."""
        time_turns(shown.turns, [None] * len(shown.turns))
        if recording := self._agents_audio(shown.first):
            shown.audio = self._keep(name, recording)
            shown.length_ms = soundfile.info(io.BytesIO(recording)).duration * 1000
        self._lacks_audio |= not recording

    def _add_recording(self, shown: ShownConversation, number: int) -> None:
        """Puts the callers' clips and the replies together, each at its place on the timeline."""
        clips = [self._clip(turn, shown) for turn in shown.turns]
        time_turns(shown.turns, [clip.seconds * 1000 if clip else None for clip in clips])
        pieces: list[tuple[float, Sound]] = []
        for turn, clip in zip(shown.turns, clips, strict=True):
            if clip and turn.timing:
                pieces.append((turn.timing.caller.start_ms, clip))
            audio, sound = self._agents_audio(turn.row), turn.measured and turn.measured.turn.sound
            self._lacks_audio |= bool(sound and not audio)
            if audio and sound and turn.reply:
                with suppress(UnreadableAudio):
                    pieces.append((turn.reply[0].start_ms - (sound.lead_silence_ms or 0), decode(audio)))
                    continue
            if audio:
                turn.reply_audio = self._keep(f"{number}-{turn.row.turn or 1}.wav", audio)
        if pieces:
            recording = _mixed(pieces, shown.end_ms)
            shown.audio, shown.length_ms = (
                self._keep(f"{number}.wav", recording.wav()),
                recording.seconds * 1000,
            )

    def _clip(self, turn: ShownTurn, shown: ShownConversation) -> Sound | None:
        """As the line delivered it, and only if it is still the clip that was sent."""
        if not (turn.stated and turn.stated.audio):
            return None
        key = TurnKey.of(turn.row)
        line = self._file.conditions.get(key.condition)
        clips = [turn.stated.clip, *([Clip(line.noise_file)] if line and line.noise_file else [])]
        if line and all(masked_clip(str(clip)) in self._digests for clip in clips):
            facts = {clip: ClipFacts(self._digests[masked_clip(str(clip))], 0) for clip in clips}
            said = Utterance(turn.stated, turn.row.answer or key.turn)
            with suppress(Fault):
                return Clips(self._file, facts).on_the_line(key, said, CLIP_RATE)
        shown.notes.append("A caller's clip or its line has changed since this run, so it is not played.")
        return None

    def _agents_audio(self, row: Result) -> bytes | None:
        capture, key = self._now.capture(row), TurnKey.of(row)
        if capture is None or not (path := capture.audio_path(key)).exists():
            return None
        audio = path.read_bytes()
        return self._agent.playable(key.variant, audio) if key.variant in self._file.variants else audio

    def _keep(self, name: str, audio: bytes) -> str:
        write_atomically(self._batch.review / name, audio, private=True)
        return name


def _mixed(pieces: Sequence[tuple[float, Sound]], least_ms: float) -> Sound:
    """Each sound from its time in milliseconds, over silence that lasts at least `least_ms`."""
    placed = [
        (round(max(0, ms) * PLAYBACK_RATE / 1000), sound.at_rate(PLAYBACK_RATE)) for ms, sound in pieces
    ]
    ends = (start + len(sound.samples) for start, sound in placed)
    samples = np.zeros(max(round(least_ms * PLAYBACK_RATE / 1000), *ends), np.float32)
    for start, sound in placed:
        samples[start : start + len(sound.samples)] += sound.samples
    return Sound(samples, PLAYBACK_RATE)
