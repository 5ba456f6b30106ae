"""Cases from a table or a public set's manifest, in the shape that they would have in the suite file.

Each key's column is found by its own name, a manifest's, or the suite's choice.
"""

import json
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from difflib import get_close_matches
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

import msgspec
from pydantic import Field, field_validator

from voice_eval_pipeline.audio.decoding import UnreadableAudio, read_clip
from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.fields import MAX_NAME_CHARACTERS, FilePath, Name, Section, blank_is, declarations
from voice_eval_pipeline.records.digests import last_digits_only
from voice_eval_pipeline.scoring.list_cells import (
    BETWEEN_ENTITIES,
    BETWEEN_SENTENCES,
    lost_its_digits,
    split_cell,
)
from voice_eval_pipeline.suite.case import Case, CaseTurn, Clip
from voice_eval_pipeline.suite.expectations import Expect, Outcome
from voice_eval_pipeline.suite.file import SuiteFile, resolve_path
from voice_eval_pipeline.tables.grid import Wanted, column_key
from voice_eval_pipeline.tables.table import Row, Table, read_columns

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
# A row with one of these may describe its conversation, and have nothing to say itself.
OF_A_CONVERSATION = frozenset({"answers", "goal", "greeting", "outcome"})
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
_EDGES = {"start": ("start_ms", "start_seconds"), "end": ("end_ms", "end_seconds", "duration_seconds")}
_TIME_COLUMN = re.compile(r"(start|begin|offset|end|stop|duration)_?(time)?_?(ms|s|secs?|seconds)?")
SEPARATORS = {
    "tags": r"[|;,\n]",
    **dict.fromkeys(("entities", "says", "never_says", "when"), BETWEEN_ENTITIES),
    **dict.fromkeys(("alternative_references", "judge"), BETWEEN_SENTENCES),
}
AUDIOFOLDER_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

# As a reference, for a clip whose voices, if it has any, are not the caller's.
NO_SPEECH = "[no speech]"
# Each takes a while to find, and a few show the kind.
MAX_UNLABELLED_NAMED = 10

Typed = dict[str, Any]


class _Blank(str):
    """A reference that the table left blank, which may mean silence or may have been forgotten."""


class CaseTable(Section):
    table: FilePath = Field(description="CSV, TSV, XLSX, JSONL or Parquet, or a Hugging Face audiofolder.")
    columns: Annotated[dict[str, Name | None], blank_is({})] = Field(
        {}, description="The column that holds each key; null leaves the column of that name unread."
    )

    @field_validator("columns")
    @classmethod
    def _known_keys(cls, columns: dict[str, str | None]) -> dict[str, str | None]:
        if unknown := [key for key, column in columns.items() if column and key not in KEYS]:
            raise ValueError(f"{unknown[0]} is no key of a case; the key comes first, as in reference: said")
        return {column_key(key): column for key, column in columns.items()}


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


def _find_columns(path: Path, chosen: Mapping[str, str | None], suite: Mapping[str, Any]) -> CaseColumns:
    """`chosen` maps keys to columns, or to None to leave them unread. `suite` is the document as typed."""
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
    """Those that are not blank."""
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
    if cells("silence_ms") and all(any(row.get(name).strip() for name in said) for row in table.rows):
        yield "silence_ms", "every row has something to say"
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
    if not (isinstance(caller := suite.get("caller"), dict) and caller.get("llm") is not None):
        yield ("goal",), "the suite has no caller.llm"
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


@dataclass(frozen=True, slots=True)
class TableCases:
    cases: list[Typed]
    # For messages: where each case's turns, and then its answers, stand in the table.
    places: list[list[str]]
    warnings: tuple[str, ...]

    def unlabelled_speech(self, file: SuiteFile) -> list[str]:
        """A problem for each blank reference beside a clip in which someone speaks. It opens those clips."""
        found = (
            f"{place} ({case.id}) reference: is blank, but the clip holds speech; write what was said, or "
            f"{NO_SPEECH} if it should be heard as silence"
            for typed, case, places in zip(self.cases, file.suite.cases, self.places, strict=True)
            for cells, turn, place in zip(_spoken_rows(typed), case.all_turns, places, strict=False)
            if isinstance(cells.get("reference"), _Blank) and _holds_speech(file, turn.clip)
        )
        return list(islice(found, MAX_UNLABELLED_NAMED))


def _spoken_rows(case: Typed) -> list[Typed]:
    return [*case.get("turns", ()), *case.get("answers", ())] or [case]


def _holds_speech(file: SuiteFile, clip: Clip) -> bool:
    # The detector's model takes a while to import, and few tables need it.
    from voice_eval_pipeline.audio.speech_end import find_speech_end_ms

    try:
        return find_speech_end_ms(read_clip(file.resolve(clip.path), clip.stretch)) is not None
    except UnreadableAudio:
        return False


def read_cases(source: CaseTable, suite_folder: Path, suite: Mapping[str, Any]) -> TableCases:
    """`suite` is the document as typed."""
    path = resolve_path(suite_folder, source.table)
    path = next((path / name for name in AUDIOFOLDER_TABLES if os.path.isfile(path / name)), path)  # noqa: PTH113
    if os.path.isdir(path):  # noqa: PTH112
        raise InvalidInput(
            str(path), "has no metadata.csv; name a table, or one split's folder, such as test/"
        )
    columns = _find_columns(path, source.columns, suite)
    rows, problems = [], []
    for row in columns.table.rows:
        try:
            rows.append((row.line, _typed(row, columns.names)))
        except ValueError as error:
            problems.append(f"line {row.line}, {error}")
    if problems:
        raise InvalidInput(path, problems)

    for _, typed in rows if columns.is_manifest else ():
        if "language" in typed:
            # A set names the region too, as in ne-NP.
            typed["language"] = re.split("[-_]", typed["language"])[0]
    _give_ids(rows, columns, path)
    rows += _listed_answers(rows, problems)
    _locate_audio(rows, columns, path, suite_folder)
    parted = list(_parted_conversations(rows, path))
    if parted and "answer" in columns.names:
        # Each part would lack the other's outcome or answers, and be refused for that.
        raise InvalidInput(path, parted)
    warnings = (*columns.warnings, *parted)
    groups = _conversations(rows)
    cases = [_case(group, problems) for group in groups]
    if problems:
        raise InvalidInput(path, problems)
    places = [[f"{path.name} line {line}" for line, _ in group] for group in groups]
    return TableCases(cases, places, warnings)


def _typed(row: Row, names: Mapping[str, str]) -> Typed:
    """Raises ValueError."""
    cells = {key: row.get(name) for key, name in names.items()}
    typed = {key: _value(key, cell, names[key]) for key, cell in cells.items() if cell.strip()}
    if "audio" in typed or not (typed.keys() & IN_PLACE_OF_AUDIO or _only_describes(typed)):
        # Here a blank says something: no speech under `reference`, and a mistake under the others.
        typed |= {key: cells[key] for key in ("audio", "reference") if key in cells}
        if "reference" in typed and not typed["reference"].strip():
            typed["reference"] = _Blank()
    if typed.get("reference", "").lower().split() == NO_SPEECH.split():
        typed["reference"] = ""
    if "id" in cells:
        typed["id"] = cells["id"].strip()
    start, end, duration = (typed.pop(key, None) for key in SECONDS)
    if duration and end is None and "end_ms" not in typed:
        end = (start or 0) + duration
    for key, seconds in (("start_ms", start), ("end_ms", end)):
        if seconds is not None:
            typed.setdefault(key, float(seconds * 1000))
    if expect := {key: typed.pop(key) for key in EXPECT_KEYS if key in typed}:
        typed["expect"] = expect
    return typed


def _only_describes(typed: Typed) -> bool:
    """Whether a row is about its conversation, and is neither a turn nor an answer."""
    own = {*CaseTurn.model_fields, *EXPECT_KEYS, "turn", "answer", "when"}
    return bool(typed.keys() & OF_A_CONVERSATION) and not typed.keys() & own


def _value(key: str, cell: str, column: str) -> Any:
    text = cell.strip()
    if key in SECONDS:
        if not re.fullmatch(r"\d+(\.\d*)?([eE][-+]?\d{1,2})?|\.\d+", text):
            raise ValueError(f"{column}: must be a plain number of seconds, such as 2.5")
        return Decimal(text)
    if key in JSON_KEYS or (key == "tool" and text.startswith("{")):
        try:
            decoded = msgspec.json.decode(text)
            return _numbers_as_text(decoded) if key in (*OF_A_CONVERSATION, "parameters") else decoded
        except (ValueError, RecursionError):
            raise ValueError(f"{column}: is not valid JSON; put double quotes around keys and text") from None
    items = split_cell(text, SEPARATORS[key]) if key in SEPARATORS else [text]
    if key not in ("id", "tags") and any(map(lost_its_digits, items)):
        raise ValueError(f"{column}: has a long number that a spreadsheet rounded; format the column as text")
    if key not in SEPARATORS:
        return cell if key in ("context", "text") else text
    if not text.startswith(("[", "{")):
        return items
    try:
        return json.loads(text, parse_int=str, parse_float=str)
    except (ValueError, RecursionError):
        # Not a list, so the model refuses it and names its line.
        return {}


def _numbers_as_text(value: Any) -> Any:
    """`{"says": 4500}` means the text 4500, as it does in YAML. The user's own JSON keeps its numbers."""
    if isinstance(value, dict):
        kept = ("returns", "arguments", "tool_results")
        return {key: item if key in kept else _numbers_as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_numbers_as_text, value))
    return str(value) if type(value) is int else value


def _file_name(cell: str) -> str:
    """Hugging Face keeps a file's name in an object, beside its bytes."""
    try:
        return str(json.loads(cell).get("path") or "") if cell.startswith('{"') else cell.strip()
    except (ValueError, RecursionError):
        return cell


def _give_ids(rows: list[tuple[int, Typed]], columns: CaseColumns, table: Path) -> None:
    """From the audio's name and stretch, which stay the same when rows are added or sorted.

    An id is public, and a recording is often named after the caller's number, so that is left out.
    """
    ids = {typed.get("id") for _, typed in rows}
    # Some sets number the sentence, which several speakers read.
    repeated = columns.is_manifest and len(ids) < len(rows) and not columns.names.keys() & {"turn", "answer"}
    if "id" in columns.names and not repeated:
        return
    files = [PurePosixPath(_file_name(typed.get("audio", "")).replace("\\", "/")) for _, typed in rows]
    namesakes = Counter(file.stem for file in set(files))
    used: Counter[str] = Counter()
    for file, (line, typed) in zip(files, rows, strict=True):
        name = file.stem if namesakes[file.stem] == 1 else file.as_posix().lstrip("/")
        stretch = [f"{typed[key]}".removesuffix(".0") for key in ("channel", "start_ms") if key in typed]
        name = "-".join([last_digits_only(name) or f"{table.stem}-{line}", *stretch])[
            10 - MAX_NAME_CHARACTERS :
        ]
        used[name] += 1
        typed["id"] = name if used[name] == 1 else f"{name} ({used[name]})"


def _listed_answers(rows: list[tuple[int, Typed]], problems: list[str]) -> list[tuple[int, Typed]]:
    """A row for each answer that an `answers` cell lists."""
    added = []
    for line, typed in rows:
        listed = typed.get("answers", [])
        for answer in listed if isinstance(listed, list) else [listed]:
            match answer:
                case {"id": str(name)} if isinstance(answer.get("audio", ""), str):
                    added.append((line, answer | {"id": typed["id"], "answer": name}))
                case _:
                    problems.append(f"line {line}, answers: must be a list of answers, each with an id")
    return added


def _locate_audio(
    rows: list[tuple[int, Typed]], columns: CaseColumns, table: Path, suite_folder: Path
) -> None:
    folder, column = Path(os.path.relpath(table.parent, suite_folder)), columns.names.get("audio")
    # Common Voice's layout.
    clips = table.parent / "clips" if column == "path" else None
    for line, typed in rows:
        cell = typed.get("audio", "").strip()
        if table.suffix.lower() == ".parquet" and column and (not cell or cell.startswith('{"')):
            if not (typed.keys() & IN_PLACE_OF_AUDIO or _only_describes(typed)):
                typed["audio"] = (folder / f"{table.name}#{column}={line}").as_posix()
        elif name := _file_name(cell):
            in_clips = clips and os.path.isfile(clips / name)  # noqa: PTH113
            typed["audio"] = (folder / "clips" / name if in_clips else folder / name).as_posix()


def _parted_conversations(rows: list[tuple[int, Typed]], table: Path) -> Iterator[str]:
    """A spreadsheet capitalises an id as it is typed, and that turn would be played without the others."""
    first: dict[str, tuple[int, str]] = {}
    for line, typed in rows:
        if typed.keys() & {"turn", "answer"}:
            loosely = unicodedata.normalize("NFKC", typed["id"]).casefold().rstrip(".,")
            earlier_line, earlier_id = first.setdefault(loosely, (line, typed["id"]))
            if typed["id"] != earlier_id:
                yield (
                    f"{table.name}: the ids on lines {earlier_line} and {line} differ only in how they are "
                    "typed, so they are two cases; for one conversation, type them alike"
                )


def _conversations(rows: list[tuple[int, Typed]]) -> list[list[tuple[int, Typed]]]:
    """The rows of each case: its turns in order, then its answers, then any that only describe it.

    Where no id is shared, `turn` is only a note of where a clip came from.
    """
    shared = len({typed["id"] for _, typed in rows}) < len(rows)
    adaptive = {typed["id"] for _, typed in rows if typed.keys() & {"answer", "goal"}}
    groups = defaultdict(list)
    for line, typed in rows:
        if not shared:
            typed.pop("turn", None)
        if typed["id"] in adaptive and "answer" not in typed and not _only_describes(typed):
            # What such a caller opens with needs no number.
            typed.setdefault("turn", "1")
        is_part = typed.keys() & {"turn", "answer"} or _only_describes(typed)
        groups[typed["id"] if is_part else line].append((line, typed))
    for group in groups.values():
        group.sort(key=lambda row: ("turn" not in row[1], "answer" not in row[1], _turn_number(row[1]) or 0))
    return list(groups.values())


def _turn_number(typed: Typed) -> int | None:
    number = re.fullmatch(r"(\d{1,9})(\.0)?", typed.get("turn", ""))
    return int(number[1]) if number else None


def _case(group: list[tuple[int, Typed]], problems: list[str]) -> Typed:
    case: Typed = {}
    turns: dict[int | None, Typed] = {}
    answers: list[Typed] = []
    for line, typed in group:
        said = {key: value for key, value in typed.items() if key in CaseTurn.model_fields}
        if "answer" in typed:
            answers.append(said | {"id": typed["answer"], "when": typed.get("when")})
            if "turn" in typed:
                problems.append(f"line {line}: is both a turn and an answer; leave one of the two blank")
        elif "when" in typed:
            problems.append(f"line {line}, answer: is blank beside a `when`; give the answer an id")
        elif "turn" in typed:
            if (number := _turn_number(typed)) is None:
                problems.append(f"line {line}, turn: must be a whole number")
            elif number in turns:
                problems.append(
                    f"line {line}, turn: another row of this id is turn {number}; number each once"
                )
            turns[number] = said
        else:
            case |= said
        problems += (
            f"line {line}, {key}: differs from an earlier turn's, but belongs to the whole conversation"
            for key, value in typed.items()
            if key not in (*said, "turn", "answer", "answers", "when")
            and case.setdefault(key, value) != value
        )
    return case | {key: rows for key, rows in (("turns", [*turns.values()]), ("answers", answers)) if rows}
