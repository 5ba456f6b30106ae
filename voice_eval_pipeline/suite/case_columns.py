"""Which column of a case table holds each key, and which columns are only someone's notes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import declarations
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.expectations import Expect, Outcome
from voice_eval_pipeline.tables.grid import Wanted, column_key
from voice_eval_pipeline.tables.table import Table, read_columns

SECONDS = ("start_seconds", "end_seconds", "duration_seconds")
# An expectation's name is public, and a column called `name` often holds a customer's.
EXPECT_KEYS = tuple(key for key in Expect.model_fields if key != "name")
KEYS = (
    *(key for key in Case.model_fields if key not in ("turns", "expect")),
    *EXPECT_KEYS,
    *SECONDS,
    *("turn", "answer", "when"),
)
IN_PLACE_OF_AUDIO = frozenset({"text", "dtmf", "silence_ms"})
# Keys whose cells hold JSON, and whether that is a list. An entity may be plain text.
JSON_KEYS = {
    key: field.default == ()
    for key, field in declarations(Case).items()
    if key in KEYS and (field.is_mapping or field.sections) and key != "entities"
}
# As NeMo, Common Voice and Hugging Face name them. The first that a table has is read.
MANIFEST_NAMES = {
    "audio": ("audio_filepath", "file_name", "path"),
    "reference": ("sentence", "transcription", "transcript", "text"),
    "language": ("locale", "lang", "source_lang"),
}
NEMO_NAMES = {"start_seconds": "offset", "duration_seconds": "duration", "channel": "channel_selector"}
# A misspelling of one of these is refused. Of any other key it is only named, as it may be a column of notes.
GUARDED = (
    "alternative_references",
    "language",
    "tts_language",
    "context",
    "tags",
    "entities",
    "speech_end_ms",
    "never_says",
)
NEAR_MISSES = {"entity": "entities", "lang": "language", "language_code": "language", "locale": "language"}
# A column of this name is a note unless one of its cells looks like this.
SHAPES = {
    "channel": (r"\d+(\.0)?$", "no cell is a channel's number, counted from 0"),
    **{
        key: (r"\[\s*[{\]]", "no cell is a JSON list of objects")
        if is_list
        else (r"\{", "no cell is a JSON object")
        for key, is_list in JSON_KEYS.items()
    },
    "answers": (r"(?s)\[\s*\{.*\bwhen\W?\s*:", "no cell is a JSON list of answers, each with a `when`"),
    **dict.fromkeys(
        ("greeting", "outcome"),
        (
            rf"(?s)\{{.*\b({'|'.join(Outcome.model_fields.keys() - {'name'})})\W?\s*:",
            'no cell is a JSON object of expectations, such as {"says": "recorded"}',
        ),
    ),
}
# A cell like this is no one's note: a sentence for the judge, or a function's name. A suite that cannot check
# it is refused, with this fix.
UNMISTAKABLE = {
    "judge": (r"(\S+\s+){3}\S|\S+\s.*[.।]$", "add the suite's judge section"),
    "tool": (r"\{|[a-z]+(_[a-z]|[A-Z])\w*$", "add pipeline.llm.tools"),
}
_EDGES = {"start": ("start_ms", "start_seconds"), "end": ("end_ms", "end_seconds", "duration_seconds")}
_TIME_COLUMN = re.compile(r"(start|begin|offset|end|stop|duration)_?(time)?_?(ms|s|secs?|seconds)?")


@dataclass(frozen=True, slots=True)
class CaseColumns:
    table: Table
    # The column that each key is read from.
    names: dict[str, str]
    # Written for another program, so it may lack ids or repeat them.
    is_manifest: bool
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class _CaseHeader(Wanted):
    chosen: Mapping[str, str | None]
    is_call: bool
    # Asked again for each row of a JSONL file.
    found: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict)

    def names(self, header: Sequence[str]) -> dict[str, str]:
        if (key := tuple(header)) not in self.found:
            self.found[key] = self._match(header)
        return self.found[key]

    def _match(self, header: Sequence[str]) -> dict[str, str]:
        present = set(map(column_key, header))
        names = {key: column_key(name) for key, name in self.chosen.items() if name}
        ignored = [key for key, name in self.chosen.items() if not name]

        def take(key: str, *candidates: str) -> None:
            free = [
                name for name in candidates if name in present and name not in (*names.values(), *ignored)
            ]
            if free and key not in names and key not in self.chosen:
                names[key] = free[0]

        take("audio", "audio")
        take("reference", "reference")
        if not {"id", "audio", "reference"} <= present:
            take("language", "language")
            take("audio", *MANIFEST_NAMES["audio"])
            for key in ("reference", "language") if "audio" in names else ():
                take(key, *MANIFEST_NAMES[key])
        for key in KEYS:
            take(key, key, *([NEMO_NAMES.get(key, key)] if names.get("audio") == "audio_filepath" else []))
        return {key: name for key, name in names.items() if name in present}

    def missing(self, header: Sequence[str], row: Iterable[str] | None = None) -> list[str]:
        present, columns = set(map(column_key, header if row is None else row)), self.names(header)
        names = {key for key, name in columns.items() if name in present}
        if "audio" not in names and names & {*IN_PLACE_OF_AUDIO, "answers", "goal"}:
            needed = ["id"]
        else:
            # A lone cell that says "Audio" is a title.
            needed = ["audio", "id" if self.is_call and "reference" not in names else "reference"]
        return [self.chosen.get(key) or columns.get(key, key) for key in needed if key not in names]


def find_columns(path: Path, chosen: Mapping[str, str | None], suite: Mapping[str, Any]) -> CaseColumns:
    """Reads the table and finds its columns. `chosen` is `cases.columns`, and `suite` the typed document."""
    known = [
        *KEYS,
        *(name for names in MANIFEST_NAMES.values() for name in names),
        *filter(None, chosen.values()),
    ]
    header = _CaseHeader(("id", "reference"), known, chosen, suite.get("agent") is not None)
    table = read_columns(path, header)
    names = header.names(table.columns)
    problems = [
        f"has no column {name}, which cases.columns.{key} names; its columns are {', '.join(table.columns)}"
        for key, name in chosen.items()
        if name and key not in names
    ]
    # By itself, a duration only describes the clip.
    has_start = any(key in names for key in _EDGES["start"])
    if names.get("duration_seconds") == "duration_seconds" and not (
        has_start or "duration_seconds" in chosen
    ):
        del names["duration_seconds"]
    if "reference" not in chosen and path.suffix.lower() != ".parquet" and _text_is_typed(table, names):
        names["text"] = names.pop("reference")
    is_manifest = any(names.get(key, key) != key for key in ("audio", "reference"))
    problems += (
        f"column {names[key]}: holds expectations, but {why}; {fix}, or set {key}: null under cases.columns"
        for keys, why in _of_no_use(suite)
        for key, (shape, fix) in UNMISTAKABLE.items()
        if key in keys
        and key not in chosen
        and any(re.match(shape, cell) for cell in _cells(table, names.get(key)))
    )
    unread = {
        names.pop(key): f"{why}; to say that it holds notes, set {key}: null"
        for key, why in dict(_notes(table, names, suite)).items()
        if key not in chosen
    }
    if "caller_number" in names and "caller_number" not in chosen and _cells(table, names["caller_number"]):
        why = "it may hold real customers' numbers; to call from them, set caller_number: caller_number"
        unread[names.pop("caller_number")] = why
    idle = {names.pop(key) for key in _idle_keys(table, names, is_manifest) if key in names.keys() - chosen}
    for column in table.columns:
        name = column_key(column)
        if name in (*names.values(), *unread, *idle, *chosen) or not _cells(table, name):
            continue
        meant, settled = _nearest_key(name), {*names, *chosen}
        if meant in GUARDED and meant not in settled:
            problems.append(f"column {column}: unknown; did you mean {meant}?")
        elif _is_dropped_time(name, names):
            unread[name] = fix = "if it places the turn, name it as start_ms, end_seconds or the like"
            if _varies_within_a_recording(table, names, name):
                cause = f"differs between rows of one recording; {fix}, and else set {name}: null"
                problems.append(f"column {column}: {cause} under cases.columns")
        elif meant and meant not in (*settled, "duration_seconds"):
            unread[name] = f"if it is {meant}, rename it or say so"
    if problems:
        raise InvalidInput(path, problems)
    warnings = [f"the column {name} is not read: {why} under cases.columns" for name, why in unread.items()]
    if "reference" in names and _cells(table, names.get("audio")) and not _cells(table, names["reference"]):
        warnings.append(f"the column {names['reference']} is blank, so every clip is taken to hold no speech")
    return CaseColumns(table, names, is_manifest, [f"{path.name}: {warning}" for warning in warnings])


def _cells(table: Table, column: str | None) -> list[str]:
    """The column's cells that are not blank."""
    return [cell for row in table.rows if (cell := row.get(column).strip())] if column else []


def _text_is_typed(table: Table, names: Mapping[str, str]) -> bool:
    """A manifest's `text` is the reference of its audio. In rows without audio, it is a typed turn."""
    if (names.get("audio"), names.get("reference")) != ("audio", "text"):
        return False
    return not any(row.get("text").strip() and row.get("audio").strip() for row in table.rows) and bool(
        _cells(table, "text")
    )


def _is_dropped_time(column: str, names: Mapping[str, str]) -> bool:
    if not (time := _TIME_COLUMN.fullmatch(column)):
        return False
    has_start, has_end = (any(key in names for key in _EDGES[edge]) for edge in ("start", "end"))
    if time[1] == "duration":
        return has_start and not has_end
    return not (has_end if time[1] in ("end", "stop") else has_start)


def _notes(table: Table, names: Mapping[str, str], suite: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """The keys whose columns can only be someone's notes, and why."""

    def cells(key: str) -> list[str]:
        return _cells(table, names.get(key))

    for key, (shape, why) in SHAPES.items():
        if cells(key) and not any(re.match(shape, cell) for cell in cells(key)):
            yield key, why
    for key in sorted(IN_PLACE_OF_AUDIO):
        if cells(key) and len(cells("audio")) == len(table.rows):
            yield key, "every row has audio"
    said = [names[key] for key in ("audio", "text", "dtmf") if key in names]
    each_speaks = all(any(row.get(name).strip() for name in said) for row in table.rows)
    if cells("silence_ms") and each_speaks:
        yield "silence_ms", "every row has something to say"
    improvises = isinstance(caller := suite.get("caller"), dict) and caller.get("llm") is not None
    # A row that has nothing but a goal is refused for the lack of caller.llm, which names the cause.
    if cells("goal") and not improvises and (each_speaks or not cells("outcome")):
        yield "goal", "the suite has no caller.llm"
    for keys, why in _of_no_use(suite):
        yield from ((key, why) for key in keys if cells(key))


def _idle_keys(table: Table, names: Mapping[str, str], is_manifest: bool) -> list[str]:
    """An adaptive caller's keys, where the table has no such caller. They are common names for notes."""
    keys = ("id", "turn", "answer", "when", "outcome")
    rows = [
        {key: row.get(names[key]).strip() if key in names else "" for key in keys}
        for row in (table.rows if "answer" in names else ())
    ]
    ids = Counter(row["id"] for row in rows)
    # A row without a turn number can share its id only if it is an answer.
    has_answers = any(
        (row["outcome"] and row["when"]) or (ids[row["id"]] > 1 and not is_manifest)
        for row in rows
        if row["answer"] and not row["turn"]
    )
    has_goal = bool(_cells(table, names.get("goal")))
    return [
        *(() if has_answers else ("answer", "when")),
        *(() if has_goal else ("facts", "persona")),
        *(() if has_answers or has_goal else ("max_turns",)),
    ]


def _of_no_use(suite: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
    if suite.get("judge") is None:
        yield ("judge",), "the suite has no judge"
    if suite.get("agent") is not None:
        return
    yield ("hangs_up", "interrupt_after_ms", "backchannel_after_ms", "silence_ms"), "the suite calls no agent"
    yield ("parameters", "caller_number"), "the suite calls no agent"
    variants = suite["variants"] if isinstance(suite.get("variants"), list) else []
    pipelines = [suite.get("pipeline") or {}, *(v.get("pipeline") for v in variants if isinstance(v, dict))]
    own, *others = (pipeline.get("llm", {}) if isinstance(pipeline, dict) else None for pipeline in pipelines)
    if not any(isinstance(llm, dict) and llm.get("tools") for llm in (own, *others)):
        yield ("tool", "no_tool", "tool_results"), "the LLM has no tools"
    if own is None and not any(others):
        yield ("says", "never_says", "history"), "the LLM is off"


def _nearest_key(name: str) -> str | None:
    close = get_close_matches(name, [*KEYS, *NEAR_MISSES], n=1, cutoff=0.85)
    return NEAR_MISSES.get(close[0], close[0]) if close else None


def _varies_within_a_recording(table: Table, names: Mapping[str, str], column: str) -> bool:
    pairs = {(row.get(names.get("audio", "audio")).strip(), row.get(column).strip()) for row in table.rows}
    recordings = [audio for audio, _ in pairs if audio]
    return len(set(recordings)) < len(recordings)
