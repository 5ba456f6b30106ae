"""Writes the shipped suites' audio and fixtures from demo/cases.csv and demo/script.csv. Needs espeak-ng.

Every timing and recognition error in the fixtures is invented here; none describes a vendor.
"""

import math
import random
import subprocess
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
import soundfile
import soxr

from voice_eval_pipeline.audio.decoding import Samples, Sound, decode, read_clip
from voice_eval_pipeline.audio.speech_end import find_speech_end_ms
from voice_eval_pipeline.commands.importing import BEFORE_MS
from voice_eval_pipeline.suite.fixture import (
    FIXTURE_SCHEMA,
    Entries,
    Entry,
    Fixture,
    LlmChunk,
    LlmScript,
    Override,
    ScriptedCall,
    SttEvent,
    TokenUsage,
    TtsChunk,
    TtsScript,
)
from voice_eval_pipeline.suite.loading import load_suite
from voice_eval_pipeline.tables.table import read_table

DEMO = Path(__file__).with_name("demo")
RATE = 16_000
LEAD_SECONDS, TAIL_SECONDS = 0.2, 0.9
# 24 kHz, 16-bit.
REPLY_BYTES_PER_MS = 48
REPLY_MS_PER_CHARACTER = 65


@dataclass(frozen=True, slots=True)
class Turn:
    id: str
    heard: str
    reply: str
    # None for a typed turn.
    speech_end_ms: float | None
    # The call that the model makes first, and what it says meanwhile.
    tool: ScriptedCall | None
    before_tool: str


@dataclass(frozen=True, slots=True)
class Stack:
    """How one variant behaves. Times are medians, in milliseconds."""

    endpointing: float = 480
    first_token: float = 320
    # The share of words that are lost, beyond the script's own errors.
    lost_words: float = 0
    reasoning_tokens: int = 0


# The names are those in matrix.yaml.
STACKS = {
    "patient": Stack(),
    "eager": Stack(endpointing=200, lost_words=0.1),
    "reasoning": Stack(first_token=900, reasoning_tokens=120),
}
WORDS_LOST_ON_LINE = {"clean": 0.0, "noisy-phone": 0.15}


def spoken(text: str, language: str) -> Samples:
    voice = "en-us" if language == "en-IN" else language.removesuffix("-IN")
    command = ["espeak-ng", "-v", voice, "-s", "160", "-z", "--stdout", text]
    return 0.7 * decode(subprocess.run(command, capture_output=True, check=True).stdout).at_rate(RATE).samples


def speak(text: str, language: str, path: Path) -> None:
    padded = Sound(np.pad(spoken(text, language), (int(LEAD_SECONDS * RATE), int(TAIL_SECONDS * RATE))), RATE)
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, padded.samples, RATE, format="OGG", subtype="VORBIS")


def recorded_cases() -> dict[str, list[Turn]]:
    """The script has a row for each of the table's."""
    file = load_suite(DEMO.with_suffix(".yaml"))
    script = iter(read_table(DEMO / "script.csv", ["id", "heard", "reply", "before_tool"]).rows)
    cases: dict[str, list[Turn]] = {case.id: [] for case in file.suite.cases}
    for case in file.suite.cases:
        for turn in case.conversation:
            lines, end = next(script), None
            if lines.get("id") != case.id:
                raise SystemExit(f"script.csv has {lines.get('id')} where cases.csv has {case.id}")
            if turn.audio:
                speak(turn.reference, case.language, path := file.resolve(turn.audio))
                # The detector that a run uses, so that END_SPEECH always follows the end that the run finds.
                if (end := find_speech_end_ms(read_clip(path))) is None:
                    raise SystemExit(f"no speech was found in {path}")
            tool = turn.expect and turn.expect.tool
            call = ScriptedCall(tool.name, tool.arguments) if tool else None
            heard, reply, before_tool = map(lines.get, ("heard", "reply", "before_tool"))
            cases[case.id].append(Turn(case.id, heard, reply, end, call, before_tool))
    return cases


def entry(turn: Turn, stack: Stack, lost_on_line: float, seed: str) -> Entry:
    chance = random.Random(f"{seed}/{turn.id}")

    def about(median: float, spread: float = 0.2) -> int:
        return round(median * chance.lognormvariate(0, spread))

    heard = [word for word in turn.heard.split() if chance.random() >= stack.lost_words + lost_on_line]
    speech_end = (turn.speech_end_ms or 0) + about(stack.endpointing, 0.1)
    first_token, first_audio, connection = about(stack.first_token), about(240), about(80)
    stt = [
        SttEvent(about(350, 0.1), "events", "START_SPEECH"),
        SttEvent(speech_end, "events", "END_SPEECH"),
        SttEvent(speech_end + about(150), "data", transcript=" ".join(heard) or turn.heard),
    ]

    def writes(reply: str, *calls: ScriptedCall) -> LlmScript:
        chunks = [
            LlmChunk(first_token + 60 * third, "".join(f"{word} " for word in part))
            for third, part in enumerate(np.array_split(reply.split(), 3))
        ]
        usage = TokenUsage(45 + 3 * len(heard), math.ceil(len(reply) / 3) + stack.reasoning_tokens)
        return LlmScript(chunks, usage, tool_calls=list(calls))

    third_of_reply = len(turn.reply) * REPLY_MS_PER_CHARACTER // 3 * REPLY_BYTES_PER_MS
    return Entry(
        connection_ms=connection,
        stt=[] if turn.speech_end_ms is None else stt,
        llm=[writes(turn.before_tool, turn.tool), writes(turn.reply)] if turn.tool else writes(turn.reply),
        tts=TtsScript(
            [TtsChunk(first_audio + 120 * third, third_of_reply) for third in range(3)],
            lead_silence_ms=about(60),
        ),
    )


def write(name: str, fixture: Fixture) -> None:
    """One case to a line, so that a change reads well in a diff."""
    text = msgspec.json.encode(fixture).decode()
    for case_id in fixture.cases:
        text = text.replace(f'"{case_id}":', f'\n"{case_id}":')
    (DEMO / name).write_text(text + "\n", "utf-8")


def write_tutorial() -> None:
    """The demo's Hindi cases as one two-channel call with subtitles, and a good and a bad night for it."""
    cases = {case.id: case for case in load_suite(DEMO.with_suffix(".yaml")).suite.cases}
    script = [row for row in read_table(DEMO / "script.csv", ["id"]).rows if row.get("id").startswith("hi-")]
    pieces, cues, turns = [np.zeros((RATE, 2))], [], []
    for number, row in enumerate(script, 1):
        for channel, text in enumerate((cases[row.get("id")].reference, row.get("reply"))):
            voice, start = spoken(text, "hi-IN"), sum(map(len, pieces))
            pieces += np.outer(voice, np.eye(2)[channel]), np.zeros((RATE, 2))
            times = (f"00:00:{at / RATE:06.3f}".replace(".", ",") for at in (start, start + len(voice)))
            cues.append(f"{len(cues) + 1}\n{' --> '.join(times)}\n{text}\n")
        speech_end_ms = round(BEFORE_MS + len(pieces[-4]) * 1000 / RATE)
        turns.append(Turn(f"call-{number:03}", row.get("heard"), row.get("reply"), speech_end_ms, None, ""))
    (folder := DEMO / "tutorial").mkdir(exist_ok=True)
    soundfile.write(folder / "call.ogg", soxr.resample(np.concatenate(pieces), RATE, 8000), 8000)
    (folder / "call.srt").write_text("\n".join(cues), "utf-8")
    # On the bad night, the recogniser wakes late and misses each turn's first two words.
    late = [replace(turn, heard=" ".join(turn.heard.split()[2:])) for turn in turns]
    for night, heard in (("monday", turns), ("tuesday", late)):
        entries = {turn.id: entry(turn, Stack(), 0, "tutorial") for turn in heard}
        write(f"tutorial/{night}.json", Fixture(FIXTURE_SCHEMA, entries))


def main() -> None:
    cases = recorded_cases()

    def entries(variant: str, line: str) -> Entries:
        lost = WORDS_LOST_ON_LINE[line]
        # Stacks that listen alike share a seed, and so hear the same words.
        seed = f"{STACKS[variant].endpointing}/{line}"
        scripts = {id_: [entry(turn, STACKS[variant], lost, seed) for turn in cases[id_]] for id_ in cases}
        return {id_: Entry(turns=turns) if turns[1:] else turns[0] for id_, turns in scripts.items()}

    first, *others = (Override(entries(*pair), *pair) for pair in product(STACKS, WORDS_LOST_ON_LINE))
    write("events.json", Fixture(FIXTURE_SCHEMA, first.cases))
    write("matrix-events.json", Fixture(FIXTURE_SCHEMA, first.cases, others))
    write_tutorial()


if __name__ == "__main__":
    main()
