"""A reference set word by word over what was heard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from unicodedata import bidirectional

from voice_eval_pipeline.languages import LANGUAGES, iso_code
from voice_eval_pipeline.records.result import EditCounts, Edits, Text
from voice_eval_pipeline.reports.display import clip, counted
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.error_rates import AlignedSpan, align_words, count_edits
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.scoring.pair import align_pair

MAX_ALIGNED_CHARACTERS = 8000
MAX_COLUMNS = 1000
# Past these, the rest is folded away.
FIRST_COLUMNS = 80
MAX_WORD_CHARACTERS = 32
MAX_AGREEING_WORDS = 20
CONTEXT_WORDS = 5
_DIRECTIONS = {"L": "ltr", "R": "rtl", "AL": "rtl"}


@dataclass(frozen=True, slots=True)
class Column:
    # A span's kind, or "skip" for agreeing words that are left out.
    kind: str
    reference: str
    hypothesis: str


@dataclass(frozen=True, slots=True)
class Alignment:
    columns: list[Column]
    # The error rate whose words and counts these are.
    metric: str
    counts: EditCounts
    reference: str
    hypothesis: str
    is_alternative: bool
    is_cut: bool
    direction: str
    html_language: str

    def runs(self, *, folded: bool) -> list[tuple[str, list[Column]]]:
        """Stretches of one direction, so that English inside Urdu reads left to right."""
        runs: list[tuple[str, list[Column]]] = []
        direction = self.direction
        for column in self.columns[FIRST_COLUMNS:] if folded else self.columns[:FIRST_COLUMNS]:
            kinds = map(bidirectional, column.reference + column.hypothesis)
            strong = (_DIRECTIONS[kind] for kind in kinds if kind in _DIRECTIONS)
            direction = self.direction if column.kind == "skip" else next(strong, direction)
            if not runs or runs[-1][0] != direction:
                runs.append((direction, []))
            runs[-1][1].append(column)
        return runs


def align(
    reference: str,
    hypothesis: str,
    language: str,
    edits: Edits,
    alternatives: Sequence[str] = (),
    equivalents: Equivalents = DEFAULT_EQUIVALENTS,
) -> Alignment:
    """The words behind Indic WER, whose errors are real ones; where it has none, behind normalized WER."""
    heard, best = hypothesis[:MAX_ALIGNED_CHARACTERS], reference
    if edits.indic_wer.errors:
        if alternatives:
            best = min(
                (reference, *alternatives),
                key=lambda text: (
                    count_edits(
                        text[:MAX_ALIGNED_CHARACTERS], heard, language, (), equivalents
                    ).indic_wer.rate
                ),
            )
        metric = "indic_wer"
        spans = align_words(
            *map(" ".join, align_pair(best[:MAX_ALIGNED_CHARACTERS], heard, language, equivalents))
        )
    else:
        metric = "normalized_wer"
        spans = align_words(normalize(best[:MAX_ALIGNED_CHARACTERS]), normalize(heard))
    columns = [column for span in spans for column in _columns(span)]
    return Alignment(
        columns=columns[:MAX_COLUMNS],
        metric=metric,
        counts=getattr(edits, metric),
        reference=best,
        hypothesis=hypothesis,
        is_alternative=best != reference,
        is_cut=len(columns) > MAX_COLUMNS or max(len(best), len(hypothesis)) > MAX_ALIGNED_CHARACTERS,
        direction=direction_of(best or hypothesis),
        html_language=(iso_code(language) or "") if language in LANGUAGES else "",
    )


def direction_of(text: str) -> str:
    """The direction of most words. A browser goes by the first, but Urdu may open with "OTP"."""
    kinds = [bidirectional(word[0]) for word in text[:400].split()]
    return "rtl" if kinds.count("AL") + kinds.count("R") > kinds.count("L") else "ltr"


def _columns(span: AlignedSpan) -> Iterator[Column]:
    pairs = list(zip_longest(span.reference, span.hypothesis, fillvalue=""))
    if span.kind != "equal" or len(pairs) <= MAX_AGREEING_WORDS:
        yield from _words(span.kind, pairs)
        return
    yield from _words(span.kind, pairs[:CONTEXT_WORDS])
    yield Column("skip", counted(len(pairs) - 2 * CONTEXT_WORDS, "word"), "agree")
    yield from _words(span.kind, pairs[-CONTEXT_WORDS:])


def _words(kind: str, pairs: Sequence[tuple[str, str]]) -> list[Column]:
    return [
        Column(kind, clip(said, MAX_WORD_CHARACTERS), clip(heard, MAX_WORD_CHARACTERS))
        for said, heard in pairs
    ]


def shown_words(text: Text | None) -> str | None:
    """None where there are none, or where they are redacted."""
    return text.text if text and not text.redacted and isinstance(text.text, str) else None
