"""What one batch measured in one language.

Each conversation goes to a private file of its own the moment it ends. Sealing gathers those into the
`raw_stage_timings` table, which holds no text, and one private file, which does. Turns that went well never
change. The agent's speech is kept beside them, and so is each transcript that is made of it later.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from voice_eval_pipeline.errors import VoiceEvalError
from voice_eval_pipeline.records.result import Record, Text
from voice_eval_pipeline.records.tables import from_table, to_table
from voice_eval_pipeline.records.turn import (
    BackendAnswer,
    CaptureHeader,
    Conversation,
    Measured,
    SpeechKey,
    Transcript,
    Turn,
    TurnKey,
    TurnText,
)
from voice_eval_pipeline.store.files import Location, children, remove, write_atomically
from voice_eval_pipeline.store.formats import read_record, read_table, write_record, write_table


class _JournalEntry(Measured):
    """A conversation: its first turn, its later turns, and all else about it."""

    later_turns: list[Measured] = []
    conversation: Conversation | None = None


class _TextFile(Record):
    turns: list[TurnText]
    # Without their turns. One that has nothing but turns is left out.
    conversations: list[Conversation] = []


@dataclass(frozen=True)
class Capture:
    language: str
    batch_folder: Location
    private: Location

    @property
    def timings_path(self) -> Location:
        return self.batch_folder / "raw_stage_timings" / f"{self.language}.parquet"

    @property
    def records_path(self) -> Location:
        return self.batch_folder / "case_records" / f"{self.language}.parquet"

    @property
    def is_sealed(self) -> bool:
        return self.timings_path.exists()

    @property
    def is_finished(self) -> bool:
        """Sealed, with no turn that a stopped run left untried, and none that has been measured since."""
        if not self.is_sealed or children(self._journal) or self.is_under_repair:
            return False
        return all(self.timings(["finished"])["finished"].to_pylist())

    @property
    def is_under_repair(self) -> bool:
        return self._repair_mark.exists()

    @property
    def has_text(self) -> bool:
        return self._text_path.exists()

    def header(self) -> CaptureHeader | None:
        return read_record(self._header_path, CaptureHeader)

    def begin(self, header: CaptureHeader) -> None:
        write_record(self._header_path, header)

    def begin_repair(self) -> None:
        """Marks it as under repair until it is next sealed, so that a stopped repair can be resumed."""
        write_atomically(self._repair_mark, b"", private=True)

    def keep(self, conversation: Conversation) -> None:
        first, *later = conversation.turns
        entry = _JournalEntry(first.turn, first.spoken, later, replace(conversation, turns=[]))
        write_record(self._journal / f"{_file_name(first.turn.key)}.json", entry, private=True)

    def audio_path(self, key: TurnKey) -> Location:
        return self.private / "audio" / _file_name(key)

    def keep_audio(self, key: TurnKey, audio: bytes) -> None:
        if audio:
            write_atomically(self.audio_path(key), audio, private=True)

    def speech_path(self, key: SpeechKey) -> Location:
        """Of a reply that is to be transcribed, as a WAV file."""
        return self.private / "speech" / _file_name(key)

    def keep_transcript(self, key: SpeechKey, transcript: Transcript) -> None:
        write_record(self._transcripts / _file_name(key), transcript, private=True)

    def transcript(self, key: SpeechKey) -> Transcript | None:
        return read_record(self._transcripts / _file_name(key), Transcript)

    def keep_backend_answer(self, conversation: Conversation, answer: BackendAnswer) -> None:
        write_record(self._backend / _file_name(conversation.speech_keys[0]), answer, private=True)

    def backend_answer(self, conversation: Conversation) -> BackendAnswer | None:
        return read_record(self._backend / _file_name(conversation.speech_keys[0]), BackendAnswer)

    @property
    def transcripts_version(self) -> str:
        """Changes when any transcript of a reply, or any answer of the backend's, does. Empty without any."""
        paths = [*children(self._transcripts), *children(self._backend)]
        stored = b"".join(path.name.encode() + path.read_bytes() for path in paths)
        return hashlib.sha256(stored).hexdigest()[:32] if stored else ""

    def kept(self) -> dict[TurnKey, Conversation]:
        """Every conversation on disk, sealed or not, as it was measured."""
        kept = {each.key: each for each in self._sealed()} if self.is_sealed else {}
        for entry in filter(None, (read_record(path, _JournalEntry) for path in children(self._journal))):
            key, turns = _conversation_key(entry), [Measured(entry.turn, entry.spoken), *entry.later_turns]
            kept[key] = replace(entry.conversation or Conversation(key), turns=turns)
        return kept

    def seal(self, conversations: Iterable[Conversation]) -> None:
        """Writes the table and the text. The journal is removed last, so that a crash loses nothing."""
        texts = _TextFile([])

        def without_text(conversation: Conversation) -> list[Turn]:
            texts.turns += (measured.spoken for measured in conversation.turns)
            if (rest := replace(conversation, turns=[])) != Conversation(conversation.key):
                texts.conversations.append(rest)
            return [measured.turn for measured in conversation.turns]

        timings = to_table(chain.from_iterable(map(without_text, conversations)), Turn)
        write_record(self._text_path, texts, private=True)
        write_table(self.timings_path, timings)
        remove(self._repair_mark)
        remove(self._journal)

    def timings(self, columns: list[str] | None = None) -> pa.Table:
        return read_table(self.timings_path, columns)

    def conversations(self) -> Iterator[Conversation]:
        """The sealed conversations, with their replies' transcripts and the backend's answers filled in."""
        conversations = self._sealed()
        if children(self._transcripts):
            conversations = (with_transcripts(each, self.transcript) for each in conversations)
        if children(self._backend):
            conversations = (replace(each, backend=self.backend_answer(each)) for each in conversations)
        return conversations

    def sealed_turns(self) -> Iterator[Measured]:
        return chain.from_iterable(each.turns for each in self.conversations())

    def spoken(self) -> dict[TurnKey, TurnText]:
        return {measured.turn.key: measured.spoken for measured in self.sealed_turns()}

    def _sealed(self) -> Iterator[Conversation]:
        stored = read_record(self._text_path, _TextFile)
        if stored is None:
            raise VoiceEvalError(
                f"the {self.language} transcripts of {self.batch_folder.name} have passed their retention, "
                "so they cannot be scored or shown again; measure that language anew"
            )
        texts, rest = {text.key: text for text in stored.turns}, {c.key: c for c in stored.conversations}
        turns = (Measured(turn, texts[turn.key]) for turn in from_table(self.timings(), Turn))
        return (
            replace(rest.get(key) or Conversation(key), turns=list(own))
            for key, own in groupby(turns, _conversation_key)
        )

    @property
    def _backend(self) -> Location:
        return self.private / "backend"

    @property
    def _transcripts(self) -> Location:
        return self.private / "transcripts"

    @property
    def _header_path(self) -> Location:
        return self.batch_folder / "captures" / f"{self.language}.json"

    @property
    def _journal(self) -> Location:
        return self.private / "turns"

    @property
    def _repair_mark(self) -> Location:
        return self.private / "under-repair"

    @property
    def _text_path(self) -> Location:
        return self.private / "spoken.json"


@dataclass(frozen=True)
class StoredVoices:
    """The caller's typed turns as spoken audio, kept for later nights."""

    folder: Location

    def read(self, name: str) -> bytes | None:
        if not (path := self.folder / f"voice-{name}.wav").exists():
            return None
        # Written again, so that it expires only once no run has used it for a while.
        self.write(name, wav := path.read_bytes())
        return wav

    def write(self, name: str, wav: bytes) -> None:
        write_atomically(self.folder / f"voice-{name}.wav", wav, private=True)


def with_transcripts(
    conversation: Conversation, transcript_of: Callable[[SpeechKey], Transcript | None]
) -> Conversation:
    """Fills in the words of its greeting and replies, what they cost, and why any are still unknown."""
    for earlier in conversation.earlier:
        with_transcripts(earlier, transcript_of)
    for key in conversation.speech_keys:
        if (transcript := transcript_of(key)) is None:
            continue
        measured, text = conversation.turns[max(0, key.turn - 1)], transcript.text
        turn, usage = measured.turn, measured.turn.usage or {}
        seconds = usage.get("reply_audio_seconds", 0) + transcript.billed_seconds
        turn.usage = usage | {"reply_audio_seconds": seconds}
        if transcript.problem:
            turn.notes = [*turn.notes, transcript.problem.message]
            measured.spoken.untranscribed = True
        if not key.turn:
            conversation.greeting = text
        elif turn.sound:
            measured.spoken.heard_response = text
        elif text is not None:
            measured.spoken.response, turn.response = text, Text.digest(text)
    return conversation


def _conversation_key(measured: Measured) -> TurnKey:
    return replace(measured.turn.key, turn=None)


def _file_name(key: TurnKey | SpeechKey) -> str:
    """A digest of the key, since a case's id may be any text and so cannot be a file's name."""
    return hashlib.sha256(msgspec.json.encode(key)).hexdigest()[:32]
