"""`llm_wer_export` and `llm_intent_entity_export`: a report's transcripts as JSONL, for other judges.

Both are empty unless the report includes transcripts.
"""

import msgspec

from voice_eval_pipeline.steps.report import INTENT_ENTITY_COLUMNS, stored_report, transcript_rows
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.store.files import Location


def llm_wer_export(run: Run) -> Location:
    return _export(run, "llm-wer.jsonl", ("transcription", "prediction", "audio_filepath"))


def llm_intent_entity_export(run: Run) -> Location:
    return _export(run, "llm-intent-entity.jsonl", INTENT_ENTITY_COLUMNS)


def _export(run: Run, name: str, columns: tuple[str, ...]) -> Location:
    made = stored_report(run)
    rows = transcript_rows(run, made.results if made.includes_text else [], columns)
    return run.artifacts.write(name, (msgspec.json.encode(row) + b"\n" for row in rows))
