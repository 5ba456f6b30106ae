"""What the package offers to Python programs. Import it from `voice_eval_pipeline` itself.

Each function loads what it needs when it is called, so scoring one pair starts quickly.
"""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from voice_eval_pipeline.errors import ExitCode, InvalidInput, Unreported, VoiceEvalError
from voice_eval_pipeline.languages import UNKNOWN, names_either_script, resolve_language
from voice_eval_pipeline.records.outcome import Cause
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Edits
from voice_eval_pipeline.scoring.equivalents import Equivalents
from voice_eval_pipeline.scoring.list_cells import alternatives_in, entities_in
from voice_eval_pipeline.scoring.scripts import in_wrong_script
from voice_eval_pipeline.scoring.transcripts import TranscriptPair, score_transcript

if TYPE_CHECKING:
    import pandas as pd

# A string, or a mapping with a `value` and its `aliases`, as in a suite.
Entity = str | Mapping[str, str | Sequence[str]]


@dataclass(frozen=True, slots=True)
class Score:
    raw_wer: float
    raw_cer: float
    normalized_wer: float
    normalized_cer: float
    indic_wer: float
    indic_cer: float
    # None without entities.
    entity_recall: float | None
    missed_entities: tuple[str, ...]
    wrong_script: bool
    # The counts behind each rate, from which a corpus rate can be summed.
    edits: Edits


@dataclass(frozen=True, slots=True)
class SuiteRun:
    """A run that reached its verdict, whether it passed or not."""

    report: Report
    outcome: Cause
    # The exit code of `voice-eval run`.
    exit_code: int

    @property
    def passed(self) -> bool:
        return self.exit_code == ExitCode.PASSED


def score(
    reference: str,
    hypothesis: str,
    *,
    language: str = UNKNOWN,
    entities: Sequence[Entity] = (),
    alternative_references: Sequence[str] = (),
    loanwords: bool = True,
    glossary: Sequence[Sequence[str]] = (),
) -> Score:
    """Score one transcript as a run would. Raises ValueError for an unknown language or a malformed list."""
    if not (isinstance(reference, str) and isinstance(hypothesis, str)):
        raise TypeError("the reference and the hypothesis must be strings; score_frame takes many at once")
    equivalents = _equivalents(loanwords, glossary)
    return _score(reference, hypothesis, language, alternative_references, entities, equivalents)


def score_frame(
    frame: "pd.DataFrame",
    *,
    reference_column: str = "reference",
    hypothesis_column: str = "hypothesis",
    language: str = UNKNOWN,
    loanwords: bool = True,
    glossary: Sequence[Sequence[str]] = (),
) -> "pd.DataFrame":
    """A copy of the frame, with a column for each field of `Score` but `edits`.

    The columns `language`, `entities` and `alternative_references` are read if they are there, and the
    argument `language` stands for rows without one. A missing text counts as an empty one.
    """
    if missing := [name for name in (reference_column, hypothesis_column) if name not in frame.columns]:
        raise ValueError(
            f"the frame has no column {missing[0]}; name it with reference_column or hypothesis_column"
        )
    equivalents = _equivalents(loanwords, glossary)
    names = [reference_column, hypothesis_column, "language", "alternative_references", "entities"]
    cells = frame.reindex(columns=names).astype(object)
    rows = cells.where(cells.notna(), "").itertuples(name=None)
    scores = []
    for label, said, heard, code, alternatives, entities in rows:
        try:
            if not (isinstance(said, str) and isinstance(heard, str)):
                raise ValueError("has a number in place of a text, which loses 007; read it with dtype=str")
            row_language = str(code).strip() or language
            scores.append(_score(said, heard, row_language, alternatives, entities, equivalents))
        except ValueError as error:
            raise ValueError(f"row {label}: {error}") from None
    added = [field.name for field in fields(Score) if field.name != "edits"]
    scored = frame.assign(**{name: [getattr(each, name) for each in scores] for name in added})
    return scored.astype({"entity_recall": float})


def run_suite(
    suite: str | PathLike[str],
    out: str | PathLike[str],
    *,
    mock_events: str | PathLike[str] | None = None,
    include_transcripts: bool = False,
    resume: bool = False,
    cases: Sequence[str] = (),
    tags: Sequence[str] = (),
) -> SuiteRun:
    """`voice-eval run`, in a process of its own, so that the caller's work is never timed as a vendor's.

    A live suite spends money. Raises VoiceEvalError if the run is refused or stops short of its verdict.
    """
    arguments = [f"--out={Path(out)}", *([f"--mock-events={Path(mock_events)}"] if mock_events else [])]
    arguments += ["--include-transcripts"] * include_transcripts + ["--resume"] * resume
    for flag, values in (("case", cases), ("tag", tags)):
        arguments += [f"--{flag}={value}" for value in ([values] if isinstance(values, str) else values)]
    command = [sys.executable, "-P", "-c", "from voice_eval_pipeline.cli import main; main()", "run"]
    command += arguments
    with subprocess.Popen([*command, "--", suite], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            printed, messages = process.communicate()
        except BaseException:
            # SIGTERM lets the run store the turns that it has paid for.
            process.terminate()
            process.communicate()
            raise
    if not printed.strip():
        error = VoiceEvalError if process.returncode == ExitCode.REFUSED else Unreported
        said = messages.decode(errors="replace").strip()
        raise error(said or f"the run ended with code {process.returncode}")
    result = json.loads(printed.splitlines()[-1])
    return SuiteRun(load_report(result["report"]), result["outcome"], process.returncode)


def load_report(path: str | PathLike[str]) -> Report:
    """A run's `report.json`, or the folder that holds it. Raises VoiceEvalError for anything else."""
    from voice_eval_pipeline.reports.documents import MAX_REPORT_BYTES, parse_report
    from voice_eval_pipeline.text_files import read_text

    file = Path(path, "report.json") if Path(path).is_dir() else Path(path)
    return parse_report(read_text(file, MAX_REPORT_BYTES), file)


def _equivalents(loanwords: bool, glossary: Sequence[Sequence[str]]) -> Equivalents:
    if not glossary:
        return Equivalents(loanwords)
    from voice_eval_pipeline.suite.scoring import checked_scoring

    try:
        return checked_scoring({"loanwords": loanwords, "glossary": glossary}, "glossary").equivalents
    except InvalidInput as error:
        raise ValueError(error.problems[0].removeprefix("scoring.")) from None


def _score(
    said: str, heard: str, language: str, alternatives: object, entities: object, equivalents: Equivalents
) -> Score:
    lists = alternatives_in(alternatives), entities_in(entities)
    pair = TranscriptPair(said, heard, resolve_language(language), *lists, equivalents)
    scores = score_transcript(pair)
    return Score(
        **{name: getattr(scores.edits, name).rate for name in Edits.__struct_fields__},
        entity_recall=scores.entities.recall if pair.entities else None,
        missed_entities=tuple(pair.entities[position][0] for position in scores.entities.missed),
        wrong_script=in_wrong_script(heard, pair.language, either_script=names_either_script(language)),
        edits=scores.edits,
    )
