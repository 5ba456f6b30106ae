"""The two JSONL exports that semantic judges read. Both are empty unless transcripts are included."""

from collections.abc import Iterator

import msgspec

from voice_eval_pipeline.records.config import case_turn
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.records.result import Result
from voice_eval_pipeline.suite.file import SuiteFile

LLM_WER, LLM_INTENT_ENTITY = "llm-wer.jsonl", "llm-intent-entity.jsonl"
# Each export's names for the reference, the transcript, the audio and, where it has one, the context.
_COLUMNS = {
    LLM_WER: ("transcription", "prediction", "audio_filepath"),
    LLM_INTENT_ENTITY: ("ground_truth", "asr_output", "audio_file", "context"),
}


def exported(report: Report, file: SuiteFile, *, main_only: bool = False) -> list[Result]:
    """The turns with a transcript and a reference. `main_only` keeps the first variant on the clean line."""
    main = next(iter(file.variants)), next(iter(file.conditions))
    rows = (row for row in report.results if row.transcript and row.edits) if report.includes_text else ()
    return [row for row in rows if not (main_only and row.variant) or (row.variant, row.condition) == main]


def export_lines(name: str, report: Report, file: SuiteFile, *, main_only: bool = False) -> Iterator[bytes]:
    cases = {case["id"]: case for case in report.config["cases"]}
    for result in exported(report, file, main_only=main_only):
        case = cases[result.case_id]
        said = case_turn(case, result.turn)
        audio = str(file.resolve(said["audio"]).resolve())
        values = said["reference"], result.transcript and result.transcript.text, audio, case["context"]
        row: dict[str, object] = {
            "case_id": result.case_id,
            "language": result.language,
            **dict(zip(_COLUMNS[name], values, strict=False)),
        }
        if result.turn:
            row["turn"] = result.turn
        if result.variant:
            row |= {"variant": result.variant, "condition": result.condition}
        yield msgspec.json.encode(row) + b"\n"
