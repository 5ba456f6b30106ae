"""The judge as a step of a suite."""

from pathlib import Path

from voice_eval_pipeline.judge.endpoints import open_endpoint
from voice_eval_pipeline.judge.intent_entity import JudgeSummary, judge_meaning
from voice_eval_pipeline.judge.panel import Panel
from voice_eval_pipeline.judge.samples import Columns, read_dataset
from voice_eval_pipeline.store.files import Location
from voice_eval_pipeline.store.workspace import Workspace
from voice_eval_pipeline.suite.judge import JudgeSettings

__all__ = ["JudgeSummary", "check_ready", "judge_export"]


def check_ready(settings: JudgeSettings, base_folder: Path) -> None:
    """Raise VoiceEvalError if the key or the credentials are missing. Contacts no one."""
    open_endpoint(settings, base_folder)


def judge_export(
    settings: JudgeSettings,
    base_folder: Path,
    export: Path,
    out: Location,
    workspace: Workspace,
    account: str,
) -> JudgeSummary:
    """Judge a run's llm-intent-entity.jsonl into `out`, under the ledger account `account`.

    Raises BudgetRefused, before any call, if the export needs more than `max_calls` or the budget cannot
    cover one call. Whatever goes wrong later leaves rows unjudged and the summary not `complete`.
    """
    panel = Panel(open_endpoint(settings, base_folder), settings, workspace, account)
    return judge_meaning(read_dataset(export, Columns()), panel, out)[1]
