"""The fixture: what a vendor says and when, for replay and for the simulator.

Each `at_ms` counts from its own stage's start; the STT stage's counts from the open connection.
"""

import base64
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.records.result import EndedBy, Record
from voice_eval_pipeline.records.turn import ToolCall, TurnKey
from voice_eval_pipeline.text_files import read_text

FIXTURE_SCHEMA = "sarvam.voice-mock/v1"
TURN_HEADER = "x-simulated-turn"
MAX_BYTES = 500_000_000

Milliseconds = Annotated[float, Meta(ge=0, le=3_600_000)]
Quantity = Annotated[int, Meta(ge=0, le=64 * 2**20)]


class FixtureRecord(Record, omit_defaults=True):
    """Written without its defaults, so that a recorded fixture is short enough to edit."""


class ScriptedError(FixtureRecord):
    message: str = ""
    status_code: int | None = None
    code: str | None = None
    retry_after_seconds: Annotated[int, Meta(ge=0)] | None = None


class SttEvent(FixtureRecord):
    at_ms: Milliseconds
    type: Literal["events", "data", "partial", "error"]
    signal_type: Literal["START_SPEECH", "END_SPEECH"] | None = None
    transcript: str = ""
    # A recording without text: the case's reference stands in for the transcript.
    redacted: bool = False
    message: str = ""
    status_code: int | None = None


class LlmChunk(FixtureRecord):
    at_ms: Milliseconds
    content: str | None = None
    reasoning_content: str | None = None
    finish_reason: str | None = None


class TokenDetails(FixtureRecord):
    cached_tokens: Quantity | None = None


class TokenUsage(FixtureRecord):
    prompt_tokens: Quantity = 0
    completion_tokens: Quantity = 0
    prompt_tokens_details: TokenDetails | None = None


class ScriptedCall(FixtureRecord):
    name: str
    # An object, or the very text that the model writes.
    arguments: dict[str, Any] | str = {}


class LlmScript(FixtureRecord):
    chunks: list[LlmChunk] = []
    usage: TokenUsage | None = None
    error: ScriptedError | None = None
    # They come with the last chunk.
    tool_calls: list[ScriptedCall] = []

    def calls(self, request: int) -> list[ToolCall]:
        return [
            ToolCall(f"call_{request}_{place}", call.name, _as_written(call.arguments))
            for place, call in enumerate(self.tool_calls)
        ]


def _as_written(arguments: dict[str, Any] | str) -> str:
    return arguments if isinstance(arguments, str) else msgspec.json.encode(arguments).decode()


class TtsChunk(FixtureRecord):
    at_ms: Milliseconds
    bytes: Quantity = 0
    # How long the chunk plays; by default, as long as that many bytes of the suite's codec.
    audio_ms: Milliseconds | None = None


class TtsScript(FixtureRecord):
    chunks: list[TtsChunk] = []
    lead_silence_ms: Milliseconds = 0
    # What a listener makes of the reply; by default, the reply itself.
    heard: str | None = None
    error: ScriptedError | None = None


class ScriptedSpeech(FixtureRecord):
    at_ms: Annotated[float, Meta(ge=-3_600_000, le=3_600_000)]
    for_ms: Annotated[float, Meta(ge=0, le=300_000)]


class PhoneScript(FixtureRecord):
    """What a phone agent does about one turn of the caller's."""

    # From the start of the call; read in the first turn only.
    greeting: list[ScriptedSpeech] = []
    # From the caller's last word. Speech that starts before it cuts in.
    reply: list[ScriptedSpeech] = []
    # From the caller's first word, to when it clears what it was saying. Null talks on.
    stops_after_ms: Milliseconds | None = None
    # What `agent.stt` makes of the reply. Null leaves it unknown.
    text: str | None = None
    # The same of the greeting; read in the first turn only.
    greeting_text: str | None = ""
    hangs_up: bool = False
    crashes: bool = False


class Entry(FixtureRecord):
    connection_ms: Milliseconds = 0
    stt: list[SttEvent] = []
    # A list gives each of the turn's requests its own script, and the last repeats.
    llm: LlmScript | Annotated[list[LlmScript], Meta(min_length=1)] | None = None
    tts: TtsScript | Annotated[list[TtsScript], Meta(min_length=1)] | None = None
    agent: PhoneScript | None = None
    error: str | ScriptedError | None = None
    status_code: int | None = None
    # For a conversation, in place of the rest. Without it, every turn plays this entry.
    turns: list["Entry"] = []
    # Beside `turns`: the JSON that `outcome.backend` answers, and how an adaptive caller ended.
    backend: Any = msgspec.UNSET
    ended_by: EndedBy | None = None
    # In a turn of an adaptive caller's: what it improvised, or the id of the answer that it chose.
    caller_text: str | None = None
    answer: str | None = None

    def llm_script(self, request: int) -> LlmScript:
        scripts = self.llm if isinstance(self.llm, list) else [self.llm or LlmScript()]
        return scripts[min(request, len(scripts) - 1)]

    def tts_script(self, request: int) -> TtsScript:
        scripts = self.tts if isinstance(self.tts, list) else [self.tts or TtsScript()]
        return scripts[min(request, len(scripts) - 1)]

    @property
    def fault(self) -> ScriptedError | None:
        """What refuses the connection, if anything does."""
        if isinstance(self.error, str):
            return ScriptedError(self.error, self.status_code)
        return self.error

    @property
    def transcript(self) -> str:
        return " ".join(event.transcript for event in self.stt if event.type == "data" and event.transcript)

    @property
    def heard_reply(self) -> str:
        if self.agent:
            return self.agent.text or ""
        if (heard := self.tts_script(0).heard) is not None:
            return heard
        scripts = self.llm if isinstance(self.llm, list) else [self.llm] if self.llm else []
        texts = ("".join(chunk.content or "" for chunk in script.chunks) for script in scripts)
        return " ".join(filter(None, texts)) if scripts else self.transcript

    def with_text(self, reference: str) -> "Entry":
        """With its events in order, and the reference in place of a transcript that was not recorded."""
        events = sorted(self.stt, key=lambda event: event.at_ms)
        events = [replace(event, transcript=reference) if event.redacted else event for event in events]
        return replace(self, stt=events)


# A list gives each repetition its own entry, and starts again when it runs out.
CaseEntries = Entry | Annotated[list[Entry], Meta(min_length=1)]
Entries = dict[str, CaseEntries]


class Override(FixtureRecord):
    """Entries for one variant, one condition, or both. The last that fits a turn wins."""

    cases: Entries
    variant: str | None = None
    condition: str | None = None


class RecordedClip(FixtureRecord):
    sha256: str
    length_ms: int


class RecordedCase(FixtureRecord):
    """What the agent was sent in one case."""

    # Of all but the audio.
    digest: str
    clips: list[RecordedClip] = []


class Fixture(FixtureRecord):
    schema_version: str
    cases: Entries
    overrides: list[Override] = []
    # Recorded without words: its replies are fillers, and its tool calls have no arguments.
    redacted: bool = False
    # By variant, a digest of the settings that it was recorded under. Empty in one that was written by hand.
    recorded_under: dict[str, str] = {}
    # Likewise for each condition. None where they are not known.
    recorded_on: dict[str, str] | None = None
    # Likewise by case.
    recorded_with: dict[str, RecordedCase] = {}

    def entry(self, turn: TurnKey) -> Entry:
        """Of one turn. Past a conversation's last, the agent does nothing."""
        entry, place = self.conversation(turn), (turn.turn or 1) - 1
        return entry if not entry.turns else entry.turns[place] if place < len(entry.turns) else Entry()

    def conversation(self, turn: TurnKey) -> Entry:
        found = self.cases[turn.case_id]
        for override in self.overrides:
            if override.variant in (None, turn.variant) and override.condition in (None, turn.condition):
                found = override.cases.get(turn.case_id, found)
        return found[(turn.repetition - 1) % len(found)] if isinstance(found, list) else found

    def entries(self) -> Iterator[tuple[str, Entry]]:
        """Every one, after its case's id."""
        for cases in (self.cases, *(override.cases for override in self.overrides)):
            for case_id, each in cases.items():
                yield from ((case_id, entry) for entry in (each if isinstance(each, list) else [each]))

    @property
    def lacks_text(self) -> bool:
        turns = (turn for _, entry in self.entries() for turn in entry.turns or [entry])
        return self.redacted or any(event.redacted for turn in turns for event in turn.stt)


class Simulation(Record):
    """What the simulator's process is started with."""

    fixture: str
    # By case, for each turn. They stand in for the transcripts of a recording that was made without text.
    references: dict[str, list[str]]


class SimulatedTurn(Record):
    """Tells the simulator which entry to play. No vendor is ever sent this."""

    key: TurnKey
    # True when the audio is the agent's reply in that turn or, in turn 0, its greeting.
    checks_reply: bool = False
    # Which of the turn's requests to this stage, from 0.
    request: int = 0

    def header(self) -> dict[str, str]:
        return {TURN_HEADER: base64.b64encode(msgspec.json.encode(self)).decode()}


def read_turn_header(value: str) -> SimulatedTurn:
    return msgspec.json.decode(base64.b64decode(value), type=SimulatedTurn)


def load_fixture(path: Path, turn_counts: Mapping[str, int | None] = {}) -> Fixture:
    """Raises InvalidInput unless the fixture is well formed and covers every turn of these cases.

    A case whose count is None may have any number of turns.
    """
    # As UTF-8, which is what msgspec parses, so that the text is not held twice meanwhile.
    text = read_text(path, MAX_BYTES).encode()
    try:
        fixture = msgspec.json.decode(text, type=Fixture, strict=False)
    except (msgspec.DecodeError, RecursionError) as error:
        problems = list(_faulty_entries(text)) or f"is not a {FIXTURE_SCHEMA} fixture: {error}"
        raise InvalidInput(path, problems) from None
    if fixture.schema_version != FIXTURE_SCHEMA:
        raise InvalidInput(path, f"schema_version: must be {FIXTURE_SCHEMA}")
    if missing := [case_id for case_id in turn_counts if case_id not in fixture.cases]:
        raise InvalidInput(path, [f"cases: has no entry for {case_id}; add one" for case_id in missing])
    if uneven := {
        f"cases.{case_id}: has {len(entry.turns)} turns, and the suite's case {turn_counts[case_id]}"
        for case_id, entry in fixture.entries()
        if entry.turns and turn_counts.get(case_id) not in (None, len(entry.turns))
    }:
        raise InvalidInput(path, sorted(uneven))
    return fixture


class _Outline(FixtureRecord):
    cases: dict[str, msgspec.Raw] = {}
    overrides: list["_Outline"] = []


def _faulty_entries(text: bytes) -> Iterator[str]:
    """Msgspec stops at the first fault, and leaves the case's id out of its place."""
    try:
        outline = msgspec.json.decode(text, type=_Outline)
    except (msgspec.DecodeError, RecursionError):
        return
    groups = {"cases": outline} | {f"overrides[{n}].cases": each for n, each in enumerate(outline.overrides)}
    for place, group in groups.items():
        for case_id, entries in group.cases.items():
            try:
                msgspec.json.decode(entries, type=CaseEntries, strict=False)
            except (msgspec.DecodeError, RecursionError) as error:
                yield f"{place}.{case_id}: {error}"


def fixture_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
