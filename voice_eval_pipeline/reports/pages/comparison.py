"""The comparison page: what changed against the baseline, and whether it is more than noise."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from math import inf
from typing import Literal, NamedTuple

from voice_eval_pipeline.analysis.config_changes import CASES, some_cases
from voice_eval_pipeline.metrics.catalog import METRICS
from voice_eval_pipeline.metrics.figures import FIGURES, headline_figures
from voice_eval_pipeline.metrics.metric import Figure, Latency
from voice_eval_pipeline.records.comparison import CaseChange, Changes, Comparison, ConfigChange
from voice_eval_pipeline.records.outcome import Outcome
from voice_eval_pipeline.records.report import Difference
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.reports.display import clip, read, show, show_setting
from voice_eval_pipeline.reports.gate_lines import gate_lines
from voice_eval_pipeline.reports.groups import conversation_of
from voice_eval_pipeline.reports.pages import MAX_ROWS, render
from voice_eval_pipeline.reports.pages.calls import timed_turn
from voice_eval_pipeline.reports.pages.replies import ReplyChanges
from voice_eval_pipeline.reports.pages.timeline import DrawnTimeline, draw_timeline, end_of
from voice_eval_pipeline.reports.reasons import failed_regressions, worsened

MAX_CASES = 10
MAX_SETTINGS = 60
# A longer setting is shown as its edits, each with some words on both sides.
MAX_WHOLE_SETTING = 80
MAX_PIECES, MAX_EDIT_CHARACTERS, CONTEXT_WORDS = 30, 300, 6
# A word, or a part of a very long one, with the space after it.
_WORD = re.compile(r"\S{1,24}\s*|\s+")
_DIGEST = ".sha256"
_WAITS = [metric for metric in METRICS if isinstance(metric, Latency) and metric.headline]


class TurnChange(NamedTuple):
    # Negative for a change for the better. A wait's is in multiples of its metric's `least_change`.
    harm: float
    # None for the greeting and the outcome.
    turn: int | None
    text: str


@dataclass(frozen=True, slots=True)
class ChangedCall:
    """A call, or a chat with a text backend, that went differently from the baseline's."""

    # Each turn's row in the baseline, and in the candidate.
    pairs: list[tuple[Result, Result]]
    # The worst first.
    changes: list[TurnChange]

    @property
    def timelines(self) -> list[DrawnTimeline]:
        """The baseline's and the candidate's, on one scale. Empty for a chat."""
        wrong = {change.turn for change in self.changes if change.harm > 0}
        sides = (
            (timed_turn(old) for old, _ in self.pairs),
            (timed_turn(new, went_wrong=(new.turn or 1) in wrong) for _, new in self.pairs),
        )
        timed = [sorted(filter(None, side), key=lambda turn: turn.number) for side in sides]
        if not all(timed):
            return []
        return [draw_timeline(side, length_ms=max(1000, *map(end_of, timed))) for side in timed]


class Piece(NamedTuple):
    """A stretch of a setting's text."""

    kind: Literal["same", "changed"]
    text: str


def changed_calls(pairs: Iterable[tuple[Result, Result]]) -> list[ChangedCall]:
    """The worst first. A pipeline's turns are listed from the comparison's `cases` instead."""
    by_call: defaultdict[object, list[tuple[Result, Result]]] = defaultdict(list)
    for old, new in pairs:
        by_call[conversation_of(new)].append((old, new))
    calls = []
    for turns in by_call.values():
        if any(row.speech_ms or row.value("reply_time") is not None for pair in turns for row in pair):
            changes = (change for pair in turns for change in _turn_changes(*pair))
            if worst_first := sorted(changes, key=lambda change: -change.harm):
                calls.append(ChangedCall(turns, worst_first))
    return sorted(calls, key=lambda call: [change.harm for change in call.changes], reverse=True)


def _turn_changes(old: Result, new: Result) -> Iterator[TurnChange]:
    number = new.turn or 1
    if old.error or new.error:
        if not (old.error and new.error):
            text = f"now fails: {new.error.message}" if new.error else "no longer fails"
            yield TurnChange(inf if new.error else -inf, number, text)
        return
    for flag in sorted(set(old.flags) ^ set(new.flags)):
        is_new, title = flag in new.flags, flag.replace("_", " ")
        if is_new or flag in (new.flags_checked or ()):
            yield TurnChange(inf if is_new else -inf, number, f"{'now' if is_new else 'no longer'}: {title}")
    for turn, before, after in (
        (number, old.expectations, new.expectations),
        (None, old.conversation, new.conversation),
    ):
        if before and after:
            for place in (place for place in after.failed if place not in before.failed):
                yield TurnChange(inf, turn, f"now misses {after.label(place)}")
            for place in (p for p in before.failed if p not in (*after.failed, *after.unchecked)):
                yield TurnChange(-inf, turn, f"no longer misses {before.label(place)}")
    for metric in _WAITS:
        was, now = old.value(metric.name), new.value(metric.name)
        if was is not None and now is not None and abs(now - was) >= metric.least_change:
            text = f"{metric.title} {show(was, metric.unit)} → {show(now, metric.unit)}"
            yield TurnChange((now - was) / metric.least_change, number, text)


def render_comparison(
    comparison: Comparison,
    replies: ReplyChanges | None = None,
    calls: Sequence[ChangedCall] = (),
    outcome: Outcome | None = None,
    *,
    beside_report: bool = False,
) -> str:
    """`outcome` is the candidate run's, which may have failed for a reason that is no regression."""
    evidence = comparison.evidence
    families = {
        "language": evidence.by_language,
        "tag": evidence.by_tag,
        "combination": evidence.by_combination or {},
    }
    sides = comparison.baseline.summary, comparison.candidate.summary
    figures = headline_figures(*sides)
    others = [FIGURES[name] for name in evidence.suite if name in FIGURES and FIGURES[name] not in figures]
    readings = {figure: [read(figure, side) for side in sides] for figure in (*figures, *others)}
    cases, settings = comparison.cases, _distinct_settings(comparison.config_diff)
    return render(
        "comparison.html",
        mode=comparison.mode,
        comparison=comparison,
        replies=replies,
        calls=calls,
        failed_run=outcome if outcome and outcome.cause != "passed" else None,
        beside_report=beside_report,
        worse=list(worsened(comparison)),
        gates=gate_lines(comparison.gates),
        reasons=list(failed_regressions(comparison)),
        findings=_findings({"suite": {"": evidence.suite}, **families}),
        figures=figures,
        others=[figure for figure in others if any(each.value is not None for each in readings[figure])],
        readings=readings,
        families={kind: (_worst_first(rows), len(rows)) for kind, rows in families.items() if rows},
        settings=list(map(_setting, settings[:MAX_SETTINGS])),
        setting_count=len(settings),
        status_changes=sorted(
            (case for case in cases if case.baseline_status != case.candidate_status),
            key=lambda case: case.candidate_status != "failed",
        ),
        less_accurate=_largest(cases, "normalized_wer_delta"),
        slower=_largest(cases, "eos_to_first_audio_delta_ms"),
        most_cases=MAX_CASES,
    )


def _findings(families: Mapping[str, Mapping[str, Changes]]) -> list[tuple[str, str, Figure, Difference]]:
    """Each "worse" and then each "better": the kind of cohort, the cohort, the figure and the change."""
    return [
        (kind, cohort, FIGURES[name], change)
        for verdict in ("worse", "better")
        for kind, cohorts in families.items()
        for cohort, changes in cohorts.items()
        for name, change in changes.items()
        if change.verdict == verdict and name in FIGURES
    ]


def _worst_first(cohorts: Mapping[str, Changes]) -> dict[str, Changes]:
    """In their own order while all fit."""

    def harm(name: str) -> tuple[int, float]:
        wer = cohorts[name].get("normalized_wer")
        return sum(change.verdict == "worse" for change in cohorts[name].values()), (wer and wer.delta) or 0

    names = sorted(cohorts, key=harm, reverse=True) if len(cohorts) > MAX_ROWS else list(cohorts)
    return {name: cohorts[name] for name in names[:MAX_ROWS]}


def _largest(cases: Sequence[CaseChange], delta: str) -> list[CaseChange]:
    grown = [case for case in cases if (getattr(case, delta) or 0) > 0]
    return sorted(grown, key=lambda case: -getattr(case, delta))


def _distinct_settings(changes: Sequence[ConfigChange]) -> list[ConfigChange]:
    """Leaves out a private text's length beside its digest, and a variant's copy of the suite's change."""
    values = {change.path: (change.baseline, change.candidate) for change in changes}

    def is_repeated(path: str) -> bool:
        if path.endswith(".characters") and path.removesuffix(".characters") + _DIGEST in values:
            return True
        return path.startswith("variants.") and values.get(path.split(".", 2)[-1]) == values[path]

    return [change for change in changes if not is_repeated(change.path)]


def _setting(change: ConfigChange) -> tuple[str, list[Piece], list[Piece]]:
    if change.path.startswith(CASES) and isinstance(change.candidate, dict):
        return change.path, [], [Piece("same", f"changed in {some_cases(change.candidate)}")]
    if change.path.endswith(_DIGEST) and change.baseline and change.candidate:
        return change.path.removesuffix(_DIGEST), [], [Piece("same", "changed; its text is private")]
    sides = change.baseline, change.candidate
    texts = [
        each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str) for each in sides
    ]
    shown = [show_setting(each) for each in sides]
    if max(map(len, texts)) <= MAX_WHOLE_SETTING and shown[0].split() != shown[1].split():
        return change.path, [Piece("same", shown[0])], [Piece("same", shown[1])]
    return change.path, *_edits(*texts)


def _edits(before: str, after: str) -> tuple[list[Piece], list[Piece]]:
    """Each text's side of the words that differ, among the words around them."""
    tokens = _WORD.findall(before), _WORD.findall(after)
    groups = SequenceMatcher(None, *tokens).get_grouped_opcodes(CONTEXT_WORDS)
    steps = [step for group in groups for step in group][:MAX_PIECES]
    sides: tuple[list[Piece], list[Piece]] = [], []
    for side, (pieces, words) in enumerate(zip(sides, tokens, strict=True)):
        shown_until = 0
        for kind, old_start, old_end, new_start, new_end in steps:
            start, end = (new_start, new_end) if side else (old_start, old_end)
            if start > shown_until:
                pieces.append(Piece("same", " … "))
            text, shown_until = "".join(words[start:end]), end
            if kind == "equal":
                pieces.append(Piece("same", text))
            elif text:
                # A change of spaces or of line breaks alone would not be seen.
                visible = re.sub(r"[ \t]{2,}", lambda gap: "␣" * len(gap[0]), text).replace("\n", "↵")
                pieces.append(Piece("changed", clip(visible, MAX_EDIT_CHARACTERS)))
        if shown_until < len(words):
            pieces.append(Piece("same", " …"))
    return sides
