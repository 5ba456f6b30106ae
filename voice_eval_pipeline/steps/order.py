"""The order of the steps. `voice-eval run` follows it, and Dagster's assets take their parents from it."""

from collections.abc import Callable

from voice_eval_pipeline.steps.aggregates import aggregates
from voice_eval_pipeline.steps.budget_projection import budget_projection
from voice_eval_pipeline.steps.case_records import case_records
from voice_eval_pipeline.steps.comparison import comparison
from voice_eval_pipeline.steps.exports import llm_intent_entity_export, llm_wer_export
from voice_eval_pipeline.steps.history import history
from voice_eval_pipeline.steps.judgments import judgments
from voice_eval_pipeline.steps.raw_stage_timings import raw_stage_timings
from voice_eval_pipeline.steps.reply_transcripts import reply_transcripts
from voice_eval_pipeline.steps.report import report
from voice_eval_pipeline.steps.run import Run
from voice_eval_pipeline.steps.suite_config import suite_config
from voice_eval_pipeline.steps.verdict import verdict

Step = Callable[..., object]

# Each step comes after its parents.
PARENTS: dict[Step, list[Step]] = {
    suite_config: [],
    budget_projection: [suite_config],
    raw_stage_timings: [budget_projection],
    reply_transcripts: [raw_stage_timings],
    judgments: [raw_stage_timings, reply_transcripts],
    case_records: [raw_stage_timings, reply_transcripts, judgments],
    aggregates: [case_records],
    report: [aggregates],
    llm_wer_export: [report],
    llm_intent_entity_export: [report],
    comparison: [report],
    history: [report],
    verdict: [llm_wer_export, llm_intent_entity_export, comparison, history],
}
# These also take the languages to work on, and are Dagster's partitioned assets.
PER_LANGUAGE: list[Step] = [raw_stage_timings, reply_transcripts, judgments, case_records]


def derive(run: Run) -> None:
    """Runs every step that follows the capture."""
    steps = list(PARENTS)
    for step in steps[steps.index(raw_stage_timings) + 1 :]:
        if step in PER_LANGUAGE:
            step(run, run.file.languages)
        else:
            step(run)
