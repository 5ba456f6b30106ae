"""`voice-eval review`: a stored run's worst turns, with their audio and words. It measures nothing."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from voice_eval_pipeline.agents.registry import agent_of
from voice_eval_pipeline.audio.decoding import ClipFacts, Sound
from voice_eval_pipeline.callers.caller import Utterance
from voice_eval_pipeline.callers.clips import Clips
from voice_eval_pipeline.errors import InvalidInput, VoiceEvalError
from voice_eval_pipeline.faults import Fault
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.records.turn import TurnKey, TurnText
from voice_eval_pipeline.reports.pages.alignment import align
from voice_eval_pipeline.reports.pages.review import (
    ReviewedTurn,
    TurnToReview,
    render_review,
    turns_to_review,
)
from voice_eval_pipeline.scoring.error_rates import count_edits
from voice_eval_pipeline.steps.baselines import LATEST, read_baseline, report_of
from voice_eval_pipeline.store.batches import Batch, SuiteStore
from voice_eval_pipeline.store.capture import Capture
from voice_eval_pipeline.store.files import Location, children, remove, write_atomically
from voice_eval_pipeline.store.retention import expire_private
from voice_eval_pipeline.suite.case import CaseTurn, Clip
from voice_eval_pipeline.suite.config import masked_clip, masked_clips
from voice_eval_pipeline.suite.file import SuiteFile

MAX_TURNS = 100
PLAYBACK_RATE = 16_000


@dataclass(frozen=True, slots=True)
class Review:
    page: Location
    run: str
    turns: int


def worst_cases(batch: Batch) -> list[str]:
    """Their ids, the worst first."""
    report = report_of(batch)
    turns = turns_to_review(report, _baseline(batch.store, report))
    return list(dict.fromkeys(turn.result.case_id for turn in turns))


def review(file: SuiteFile, store: SuiteStore, name: str, case_ids: Collection[str] = ()) -> Review:
    """`name` is a run's id, or `latest`. With `case_ids`, it shows every turn of those cases instead."""
    expire_private(store.workspace, {store.key: file.suite.retention.private_days})
    finished = (each for each in store.batches(subsets=True) if each.outcome_path.exists())
    batch = next((each for each in finished if name in (LATEST, each.id)), None)
    if batch is None:
        wanted = "" if name == LATEST else f" named {name}"
        raise VoiceEvalError(f"{store.key} has no finished run{wanted}; `voice-eval history` lists its runs")
    report = report_of(batch)
    baseline = _baseline(store, report)
    turns = turns_to_review(report, baseline)
    if case_ids:
        turns = _of_cases(report, turns, case_ids)
    remove(batch.review)
    now, before = _StoredText(store, report), _StoredText(store, baseline)
    shown = [
        ReviewedTurn(each, now.spoken(each.result), before.spoken(each.result)) for each in turns[:MAX_TURNS]
    ]
    cases = {case.id: case for case in file.suite.cases}
    replies: dict[TurnKey, str | None] = {}
    for number, each in enumerate(shown, 1):
        result = each.turn.result
        case, key = cases.get(result.case_id), TurnKey.of(result)
        if stated := case and dict(case.placed_turns).get(result.answer or key.turn):
            _add_words(each, stated, file)
            each.caller_audio = _keep(batch, f"{number}-caller.wav", _caller(each, stated, file, report))
        else:
            each.notes.append("The suite no longer has this turn.")
        if result.speech_ms:
            # A call is one recording, kept with its first turn.
            key, each.is_call = replace(key, turn=1 if key.turn else None), True
        if key not in replies:
            replies[key] = _keep(batch, f"{number}-agent.wav", _reply(now.capture(result), key, file))
        each.reply_audio = replies[key]
    notes = [
        note
        for note, holds in (
            ("Some of this run's words have passed their retention.", now.has_expired),
            (
                "The baseline's words have passed their retention, or are stored elsewhere.",
                before.has_expired,
            ),
            ("There is no other run to compare with: promote one as the baseline.", baseline is None),
            (
                "No reply can be played. Set output.retain_audio, or add --retain-audio, to keep them.",
                shown and not any(each.reply_audio for each in shown),
            ),
        )
        if holds
    ]
    page = batch.review / "review.html"
    write_atomically(page, render_review(report, batch.id, shown, len(turns), notes).encode(), private=True)
    return Review(page, batch.id, len(turns))


@contextmanager
def local_copy(page: Location) -> Iterator[Path]:
    """A bucket's review page and its audio where a browser can open them. They are removed afterwards."""
    with TemporaryDirectory(prefix="voice-eval-review-") as folder:
        for path in children(page.parent):
            write_atomically(Path(folder, path.name), path.read_bytes(), private=True)
        yield Path(folder, page.name)


def _baseline(store: SuiteStore, report: Report) -> Report | None:
    """One that cannot be read has already failed the run."""
    with suppress(InvalidInput):
        baseline = read_baseline(store, report.mode)
        if baseline and baseline.created_at != report.created_at:
            return baseline
    return None


def _of_cases(report: Report, turns: list[TurnToReview], case_ids: Collection[str]) -> list[TurnToReview]:
    if unknown := sorted(set(case_ids) - {result.case_id for result in report.results}):
        raise InvalidInput("--case", f"that run has no case {', '.join(unknown)}")
    found = {TurnKey.of(turn.result): turn for turn in turns}
    wanted = (result for result in report.results if result.case_id in case_ids)
    return [found.get(TurnKey.of(result)) or TurnToReview(result, []) for result in wanted]


class _StoredText:
    """The private side of a report, each of whose languages may come from another batch."""

    def __init__(self, store: SuiteStore, report: Report | None) -> None:
        self._store, self._report = store, report
        self._by_language: dict[str, dict[TurnKey, TurnText]] = {}
        self.has_expired = False

    def capture(self, result: Result) -> Capture | None:
        provenance = self._report and self._report.provenance
        source = provenance and provenance.captures.get(result.language)
        batch = source and self._store.batch(source.batch)
        return batch.capture(result.language) if batch else None

    def spoken(self, result: Result) -> TurnText | None:
        if result.language not in self._by_language:
            capture = self.capture(result)
            words = self._by_language[result.language] = (
                capture.spoken() if capture and capture.has_text else {}
            )
            self.has_expired |= bool(self._report and not words)
        return self._by_language[result.language].get(TurnKey.of(result))


def _add_words(reviewed: ReviewedTurn, stated: CaseTurn, file: SuiteFile) -> None:
    result, spoken = reviewed.turn.result, reviewed.spoken
    reviewed.said = stated.reference or stated.text or stated.dtmf
    if spoken and result.edits:
        texts = stated.reference, spoken.transcript, result.language
        equivalents = file.suite.scoring.equivalents
        edits = count_edits(*texts, stated.alternative_references, equivalents)
        reviewed.alignment = align(*texts, edits, stated.alternative_references, equivalents)
        if edits.raw_cer != result.edits.raw_cer:
            reviewed.notes.append(
                "The reference has been edited since this run. The alignment is with the new one."
            )
    if result.entities and result.entities.expected == len(stated.entities):
        reviewed.missed_entities = [stated.entities[index].value for index in result.entities.missed]


def _caller(reviewed: ReviewedTurn, stated: CaseTurn, file: SuiteFile, report: Report) -> Sound | None:
    """As the line delivered it, and only if it is still the clip that was sent."""
    if not stated.audio:
        return None
    key, digests = (
        TurnKey.of(reviewed.turn.result),
        masked_clips(report.provenance.audio_sha256) if report.provenance else {},
    )
    line = file.conditions.get(key.condition)
    clips = [stated.clip, *([Clip(line.noise_file)] if line and line.noise_file else [])]
    if line and all(masked_clip(str(clip)) in digests for clip in clips):
        facts = {clip: ClipFacts(digests[masked_clip(str(clip))], 0) for clip in clips}
        with suppress(Fault):
            return Clips(file, facts).on_the_line(
                key, Utterance(stated, reviewed.turn.result.answer or key.turn), PLAYBACK_RATE
            )
    reviewed.notes.append("The caller's clip or its line has changed since this run, so it is not played.")
    return None


def _reply(capture: Capture | None, key: TurnKey, file: SuiteFile) -> bytes | None:
    if capture is None or not (path := capture.audio_path(key)).exists():
        return None
    audio = path.read_bytes()
    return agent_of(file).playable(key.variant, audio) if key.variant in file.variants else audio


def _keep(batch: Batch, name: str, audio: Sound | bytes | None) -> str | None:
    if audio is None:
        return None
    write_atomically(batch.review / name, audio.wav() if isinstance(audio, Sound) else audio, private=True)
    return name
