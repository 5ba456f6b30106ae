"""The judge as one Python call, with the arguments of the `llm_intent_entity` tool."""

import warnings
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from voice_eval_pipeline.judge.client import Judge
from voice_eval_pipeline.judge.endpoints import open_endpoint
from voice_eval_pipeline.judge.intent_entity import judge_meaning
from voice_eval_pipeline.judge.sheets import SheetUpload, UploadFailed
from voice_eval_pipeline.judge.tables import FAILURES_FILE, Columns, read_dataset
from voice_eval_pipeline.judge.terminal import shown_progress
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.judge import settings_from


def process_dataset_for_intent_entity_evaluation(
    dataset_path: str | Path,
    reference_col_name: str = "ground_truth",
    predicted_col_name: str = "asr_output",
    audio_filepath_col_name: str = "audio_file",
    creds_path: str | Path | None = None,
    language_col_name: str = "language",
    context_col_name: str | None = "context",
    output_sheet_name: str | None = None,
    output_worksheet_name: str = "Results",
    ignore_cache: bool = False,
    gemini_location: str = "",
    *,
    output_dir: str | Path | None = None,
    sheets_creds_path: str | Path | None = None,
    **settings: object,
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Judge a table, and return its rows with their scores, and the contents of `summary.json`.

    `creds_path` selects Vertex AI. Further keywords are those of a suite's `judge` section, such as
    `base_url` and `model`. The files go to `output_dir`, by default `<name>_judged` beside the dataset. No
    audio is read, so `audio_filepath_col_name` is carried along like any other column. Unjudged rows and a
    failed upload are warnings; bad input raises VoiceEvalError before any call.
    """
    path = Path(dataset_path).expanduser()
    out = Path(output_dir).expanduser() if output_dir else path.with_name(f"{path.stem}_judged")
    chosen = settings_from(**{"credentials": creds_path or None, "location": gemini_location, **settings})
    # Under their usual names, these two columns may be absent.
    language = None if language_col_name == "language" else language_col_name
    context = None if context_col_name == "context" else context_col_name
    dataset = read_dataset(path, Columns(reference_col_name, predicted_col_name, language, context))
    endpoint = open_endpoint(chosen, Path(), keyless_loopback=True)
    upload = None
    if output_sheet_name:
        key_file = sheets_creds_path or chosen.credentials
        upload = SheetUpload(Path(key_file) if key_file else None, output_sheet_name, output_worksheet_name)

    judge = Judge(endpoint, chosen, Workspace.from_environment(), ignore_cache=ignore_cache)
    with shown_progress(judge) as watched:
        results, summary = judge_meaning(dataset, watched, out)
    metrics: dict[str, Any] = msgspec.to_builtins(summary)
    problems = list(summary.warnings)
    if unjudged := summary.total_samples - summary.valid_samples:
        problems.append(f"{unjudged} of {summary.total_samples} rows are unjudged; see {out / FAILURES_FILE}")
    if upload:
        try:
            metrics["sheet"] = upload.send(results)
        except UploadFailed as error:
            metrics["sheet_error"] = str(error)
            problems.append(f"the results are in {out}, but were not uploaded: {error}")
    for problem in problems:
        warnings.warn(problem, stacklevel=2)
    return pd.DataFrame(results.rows, columns=results.header), metrics
