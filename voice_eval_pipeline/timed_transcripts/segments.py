"""A timed piece of a transcript, and how its spoken words are told from speakers' labels and markup."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

CLOCK = r"(?:(\d{1,3}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,6}))?"

_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_MARKUP = re.compile(
    r"</?(?:[bciuv]|font|span|lang|ruby|rt)\b[^>]*>|<[\d:.]+>|\{\\[^}]*\}|\x1b\[[\d;]*m|[\0\ufeff♪♫]",
    re.IGNORECASE,
)
_DASH = re.compile(r"\s*(?:[-–](?!\d)|>>+)\s*")
_NOT_MADE_OUT = re.compile(r"[\[(<]\s*(inaudible|unintelligible|unclear|crosstalk|unk)\b", re.IGNORECASE)
# "[music]" or "(laughs) yes", but not the "(022)" of a phone number.
_SOUND = re.compile(r"\[[^\]]*\]|^\s*\((?![\d+ ]+\))[^)]*\)", re.MULTILINE)

_NUMBERED = r"(?:speaker|spkr?|channel|ch|participant|guest|वक्ता|स्पीकर)(?:[ _#-]?[\d?]{1,3}|[ _-][a-z])"
_ROLE = r"(?:agent|customer|caller|callee|client|user|bot|assistant|ivr|operator|एजेंट|ग्राहक)(?: ?\d)?"
_PHONE = r"\+?[\d(x*][\d() x*-]{6,18}\d"
_NAME = rf"{_PHONE}|\w[^\s:|\[\]()]{{0,40}}(?: [^\s:|\[\]()]{{1,30}}){{0,2}}"
# These are labels even where a transcript has only one of them.
_SURE_NAME = re.compile(rf"{_NUMBERED}|{_ROLE}|{_PHONE}", re.IGNORECASE)
_LABELS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # "[SPEAKER_00]:", "[Ravi]" or "(speaker 0)", but not the "(022)" of a phone number.
        rf"[\[(](?!\d{{2,5}}\))(?P<name>{_NAME})[\])]\s*[:|]?",
        # "Ravi:" or "Ravi (Support):", but not "at 10:30".
        rf"(?P<name>{_NAME})(?: ?\([^)]*\))? ?[:：](?!\d|//)",
        # "SPEAKER_00|". After Indic words, or at the end of a line, a bar is a danda.
        rf"(?P<name>{_NUMBERED}|{_PHONE}|[a-z][a-z\d_]*) ?\|(?=\s*\S)",
        # "Speaker 1:500", "Speaker 1 - " or "Speaker 1" on a line of its own.
        rf"(?P<name>(?=sp){_NUMBERED})(?:[:|]|\s+[-–]\s|$)",
        rf"(?P<name>{_ROLE}):",
        r"(?P<name>(?:speaker|spk)_\d+)\s",
    )
]
_CHANGE_WITHIN_A_LINE = re.compile(
    rf"\S\s+(?:>>|\[SPEAKER_TURN\]|[\[(]{_NUMBERED}[\])]|{_NUMBERED}[:|])\s*\S", re.IGNORECASE
)
# Hindi words whose visarga is often typed as a colon, as in "छ: सौ".
_ENDS_IN_VISARGA = frozenset(["छ", "अत", "पुन", "प्राय", "प्रात", "स्वत", "दु", "नि", "नम", "क्रमश"])


@dataclass(frozen=True, slots=True)
class Segment:
    # For messages, as in "line 12".
    place: str
    start_ms: float
    # Infinite where the transcript leaves its last segment open.
    end_ms: float
    text: str
    speaker: str | None = None
    # As the transcript numbers them, which may be from 1.
    channel: int | None = None
    # Why its text is not all that one person said, if it is not.
    flaw: str | None = None


@dataclass(frozen=True, slots=True)
class Line:
    text: str
    speaker: str | None = None
    # A dash or ">>" says that someone else speaks, without saying who.
    new_speaker: bool = False
    flaw: str | None = None


@dataclass(frozen=True, slots=True)
class Cue:
    """A segment as it was written, and its lines without their markup and labels."""

    segment: Segment
    lines: list[Line]


@dataclass(frozen=True, slots=True)
class _Label:
    """The start of a line, which has the form of a speaker's label but may be words."""

    name: str
    rest: str
    bracketed: bool

    @property
    def style(self) -> tuple[bool, bool, bool]:
        """What one transcript's labels have in common: brackets, script and capitals."""
        return self.bracketed, self.name.isascii(), any(word[0].islower() for word in self.name.split())


def clock_ms(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    return ((int(hours or 0) * 60 + int(minutes)) * 60 + float(f"{seconds}.{fraction or 0}")) * 1000


def plain(text: str) -> str:
    return html.unescape(_MARKUP.sub("", text))


def to_cues(segments: list[Segment]) -> list[Cue]:
    """Split each segment into lines, and take the labels off them."""
    cues = [Cue(segment, list(_lines(segment.text))) for segment in segments]
    names, doubtful = _speakers_names([cue.lines for cue in cues if cue.lines and not cue.segment.speaker])
    return [Cue(cue.segment, list(_unlabelled(cue.lines, names, doubtful))) for cue in cues]


def _lines(text: str) -> Iterator[Line]:
    for written in re.split(r"\n|(?=<v[ .])", text):
        words, voice = plain(written).strip(), _VOICE.search(written)
        dash = _DASH.match(words)
        if words or voice:
            yield Line(words[dash.end() if dash else 0 :], voice[1].strip() if voice else None, bool(dash))


def _label(text: str) -> _Label | None:
    found = next(filter(None, (pattern.match(text) for pattern in _LABELS)), None)
    if not found or _NOT_MADE_OUT.match(text):
        return None
    name = found["name"]
    label = _Label(name, text[found.end() :].strip(), text[0] in "[(" and found[0][-1] not in ":|")
    is_sound = label.bracketed and (name.islower() or not label.rest) and not _SURE_NAME.fullmatch(name)
    return None if is_sound or name in _ENDS_IN_VISARGA else label


def _speakers_names(cues: list[list[Line]]) -> tuple[set[str], set[str]]:
    """Decide which starts of lines name a speaker, and which cannot be told from words.

    "Ravi: yes" and "Note: yes" have one form, so the rest of the transcript decides.
    """
    labels = [label for lines in cues for line in lines if (label := _label(line.text))]
    if not labels:
        return set(), set()
    opening = [_label(lines[0].text) for lines in cues if _SOUND.sub("", "".join(n.text for n in lines))]
    first = opening[0] if opening else None
    sure = [label for label in labels if _SURE_NAME.fullmatch(label.name)]
    style = (first or next(iter(sure or labels))).style
    # Three words in another style are the start of a sentence, as in "my number is:".
    usual = [each.name for each in opening if each and (each.style == style or each.name.count(" ") < 2)]
    if len(usual) > max(1, 0.75 * len(opening)):
        return set(usual), set()

    # A label may be given only when the speaker changes, and then the first cue has one.
    alike = Counter(label.name for label in labels if label.style == style)
    names = {name for name, count in alike.items() if count > 1}
    capitalised = first is not None and first.name.istitle() and not first.bracketed
    if first and (sure or len(alike) > 1 or (capitalised and (names or not first.rest.isascii()))):
        names.add(first.name)
    elif not sure and len(names) < 2:
        return set(), set(alike) if capitalised else set()
    names |= {label.name for label in sure}
    # A call has two sides, so a third name that occurs once is as likely to be a word.
    return (names | set(alike), set()) if len(names) < 2 else (names, set(alike) - names)


def _unlabelled(lines: list[Line], names: set[str], doubtful: set[str]) -> Iterator[Line]:
    above: Line | None = None
    for line in lines:
        label = _label(line.text)
        if label and (label.name in names or _SURE_NAME.fullmatch(label.name)):
            line = replace(line, text=label.rest, speaker=line.speaker or label.name)
        elif label and label.name in doubtful and not label.bracketed:
            line = replace(line, flaw="starts with what may be a speaker's name or a spoken word")
        # whisper.cpp writes "speaker ?" where it cannot tell.
        if line.speaker and line.speaker.endswith("?"):
            line = replace(line, speaker=None, new_speaker=True)
        # A label on a line of its own belongs to the line below.
        if above and not line.speaker:
            line = replace(above, text=line.text, flaw=line.flaw)
        above = None if line.text else line
        if _CHANGE_WITHIN_A_LINE.search(line.text) or any(f" {name}: " in line.text for name in names):
            line = replace(line, flaw="holds two speakers")
        if line.text:
            yield line


def as_spoken(cues: list[Cue]) -> Iterator[Segment]:
    """Give each segment its spoken words, its speaker, and any reason not to trust it as a reference."""
    named = [line.speaker for cue in cues for line in cue.lines if line.speaker]
    # Where labels mark changes of speaker, one holds until the next. Elsewhere no label means unknown.
    labels_hold = sum(one == other for one, other in pairwise(named)) <= len(named) / 4
    speaker: str | None = None
    for cue in cues:
        speaker = speaker if labels_hold else None
        flaw = cue.segment.flaw
        for number, line in enumerate(cue.lines):
            changes = line.speaker != speaker if line.speaker else line.new_speaker
            flaw = flaw or line.flaw or ("holds two speakers" if changes and number else None)
            speaker = line.speaker if changes else speaker
        text = "\n".join(line.text for line in cue.lines)
        if not flaw and _NOT_MADE_OUT.search(text):
            flaw = "holds words that were not made out"
        words = " ".join(_SOUND.sub(" ", text).split())
        yield replace(cue.segment, text=words, speaker=cue.segment.speaker or speaker, flaw=flaw)
