"""A first draft of a caller's answers, from both sides of a recorded call."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from voice_eval_pipeline.scoring.entities import holds
from voice_eval_pipeline.timed_transcripts.segments import Segment

# A longer phrase is less likely to be said and heard in the same way again.
MAX_PHRASE_WORDS = 3
# A phrase with fewer letters than this is often part of some other sentence.
ENOUGH_LETTERS = 8
MAX_PHRASES_TRIED = 40
# Between the words of a phrase stand only spaces. Numbers differ from call to call, and may be private.
_PHRASE_BREAK = re.compile(r"""\S*\d\S*|[,;:|"“”()\[\]{}…–—=+@]|\s-+|(?<!\S)['-]""")


@dataclass(frozen=True, slots=True)
class DraftAnswer:
    when: str
    turn: Segment


@dataclass(frozen=True, slots=True)
class Draft:
    # What the caller said before the agent spoke.
    opening: list[Segment]
    # In the order in which to try them.
    answers: list[DraftAnswer]
    # A phrase of the agent's last words.
    closing: str | None
    # Each turn that is in neither list, and why.
    left_out: list[tuple[Segment, str]]


def draft_answers(turns: Sequence[Segment], agent: Sequence[Segment], language: str) -> Draft:
    """Make each of the caller's turns the answer to a phrase that the agent said before it."""
    opening: list[Segment] = []
    left_out: list[tuple[Segment, str]] = []
    exchanges: list[tuple[str, Segment]] = []
    unanswered = sorted(agent, key=lambda said: said.start_ms)
    for turn in turns:
        middle_ms = (turn.start_ms + turn.end_ms) / 2
        asked = [said for said in unanswered if said.start_ms < middle_ms]
        if asked and asked[-1].end_ms > turn.end_ms:
            left_out.append((turn, "was said while the agent spoke on"))
        elif asked:
            exchanges.append((" ".join(said.text for said in asked), turn))
            del unanswered[: len(asked)]
        elif exchanges:
            # The caller went on after a pause.
            reply, last = exchanges.pop()
            exchanges.append((reply, replace(last, end_ms=turn.end_ms, text=f"{last.text} {turn.text}")))
        else:
            opening.append(turn)

    replies = [reply for reply, _ in exchanges]
    replies += [" ".join(said.text for said in unanswered)] if unanswered else []
    phrases = [_best_phrase(number, replies, language) for number in range(len(replies))]
    answers: list[DraftAnswer] = []
    # The first answer that fits is said, so one whose phrase is in other replies too goes last.
    for (reply, turn), (_, phrase) in sorted(zip(exchanges, phrases, strict=False), key=lambda x: x[1][0]):
        if not phrase:
            left_out.append((turn, "follows no words of the agent's"))
        elif any(holds([answer.when], reply, language) for answer in answers):
            left_out.append((turn, "replies to words that another answer fits"))
        else:
            answers.append(DraftAnswer(phrase, turn))
    closing = next((phrase for _, phrase in reversed(phrases) if phrase), None)
    return Draft(opening, answers, closing, left_out)


def _best_phrase(number: int, replies: Sequence[str], language: str) -> tuple[int, str]:
    """The phrase of one reply that the fewest others hold, after how many do. It is "" without any."""
    reply, others = replies[number], [*replies[:number], *replies[number + 1 :]]
    best = len(replies), ""
    for phrase in islice(_phrases(reply), MAX_PHRASES_TRIED):
        if holds([phrase], reply, language):
            shared = sum(holds([phrase], other, language) for other in others)
            best = min(best, (shared, phrase), key=lambda each: each[0])
            if not shared:
                break
    return best


def _phrases(reply: str) -> Iterator[str]:
    """Runs of words from the last question, and then from the sentences before it.

    Within a sentence, a run that has enough letters in the fewest words comes first.
    """
    sentences = re.findall(r"[^.?!।॥۔؟]+[?؟]?", reply)[::-1]
    for sentence in sorted(sentences, key=lambda each: each[-1] not in "?؟"):
        clauses = [clause.split() for clause in _PHRASE_BREAK.split(sentence.rstrip("?؟"))]
        runs = [
            words[start : start + length]
            for words in clauses
            for length in range(1, MAX_PHRASE_WORDS + 1)
            for start in range(len(words) - length + 1)
        ]
        yield from map(" ".join, sorted(runs, key=_rank))


def _rank(words: Sequence[str]) -> tuple[int, int, int]:
    letters = sum(map(len, words))
    return -min(letters, ENOUGH_LETTERS), len(words), -letters
