"""The judge as a step of a suite."""

from pathlib import Path

from voice_eval_pipeline.judge.endpoints import open_endpoint
from voice_eval_pipeline.judge.intent_entity import RESULTS_FILE, JudgeSummary, judge_meaning
from voice_eval_pipeline.judge.outputs import FAILURES_FILE, LOG_FILE, SUMMARY_FILE
from voice_eval_pipeline.judge.panel import Panel
from voice_eval_pipeline.judge.samples import Columns, read_dataset
from voice_eval_pipeline.store.batches import Batch
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.suite.judge import JudgeSettings

__all__ = ["JUDGE_FILES", "JudgeSummary", "check_ready", "judge_export"]

JUDGE_FILES = (RESULTS_FILE, LOG_FILE, FAILURES_FILE, SUMMARY_FILE)


def check_ready(settings: JudgeSettings, base_folder: Path) -> None:
    """Raise VoiceEvalError if the key or the credentials are missing. Contacts no one."""
    open_endpoint(settings, base_folder)


def judge_export(
    settings: JudgeSettings,
    base_folder: Path,
    export: Path,
    out: Location,
    batch: Batch,
) -> JudgeSummary:
    """Judge a run's llm-intent-entity.jsonl into `out`, under a ledger account of its own.

    Raises BudgetRefused, before any call, if the export needs more than `max_calls` or the budget cannot
    cover one call. Whatever goes wrong later leaves rows unjudged and the summary not `complete`.
    """
    endpoint, store = open_endpoint(settings, base_folder), batch.store
    panel = Panel(endpoint, settings, store.workspace, store.judge_cache, f"{batch.account}/judge")
    return judge_meaning(read_dataset(export, Columns()), panel, out)[1]
