"""A reference and a hypothesis, word over word, cut to a size that a person will read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from unicodedata import bidirectional

from voice_eval_pipeline.languages import LANGUAGES, iso_code
from voice_eval_pipeline.records.result import EditCounts, Edits
from voice_eval_pipeline.reports.display import clip, counted
from voice_eval_pipeline.scoring.equivalents import DEFAULT_EQUIVALENTS, Equivalents
from voice_eval_pipeline.scoring.error_rates import AlignedSpan, align_words, count_edits
from voice_eval_pipeline.scoring.normalize import normalize
from voice_eval_pipeline.scoring.pair import align_pair

LONGEST_ALIGNED = 8000
MAX_COLUMNS = 1000
# Past these, the rest is folded away.
FIRST_COLUMNS = 80
LONGEST_WORD = 32
LONGEST_AGREEMENT = 20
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
    heard, best = hypothesis[:LONGEST_ALIGNED], reference
    if edits.indic_wer.errors:
        if alternatives:
            best = min(
                (reference, *alternatives),
                key=lambda text: (
                    count_edits(text[:LONGEST_ALIGNED], heard, language, (), equivalents).indic_wer.rate
                ),
            )
        metric = "indic_wer"
        spans = align_words(*map(" ".join, align_pair(best[:LONGEST_ALIGNED], heard, language, equivalents)))
    else:
        metric = "normalized_wer"
        spans = align_words(normalize(best[:LONGEST_ALIGNED]), normalize(heard))
    columns = [column for span in spans for column in _columns(span)]
    return Alignment(
        columns=columns[:MAX_COLUMNS],
        metric=metric,
        counts=getattr(edits, metric),
        reference=best,
        hypothesis=hypothesis,
        is_alternative=best != reference,
        is_cut=len(columns) > MAX_COLUMNS or max(len(best), len(hypothesis)) > LONGEST_ALIGNED,
        direction=direction_of(best or hypothesis),
        html_language=(iso_code(language) or "") if language in LANGUAGES else "",
    )


def direction_of(text: str) -> str:
    """By most words, where a browser goes by the first letter: an Urdu sentence may open with "OTP"."""
    kinds = [bidirectional(word[0]) for word in text[:400].split()]
    return "rtl" if kinds.count("AL") + kinds.count("R") > kinds.count("L") else "ltr"


def _columns(span: AlignedSpan) -> Iterator[Column]:
    pairs = list(zip_longest(span.reference, span.hypothesis, fillvalue=""))
    if span.kind != "equal" or len(pairs) <= LONGEST_AGREEMENT:
        yield from _words(span.kind, pairs)
        return
    yield from _words(span.kind, pairs[:CONTEXT_WORDS])
    yield Column("skip", counted(len(pairs) - 2 * CONTEXT_WORDS, "word"), "agree")
    yield from _words(span.kind, pairs[-CONTEXT_WORDS:])


def _words(kind: str, pairs: Sequence[tuple[str, str]]) -> list[Column]:
    return [Column(kind, clip(said, LONGEST_WORD), clip(heard, LONGEST_WORD)) for said, heard in pairs]
