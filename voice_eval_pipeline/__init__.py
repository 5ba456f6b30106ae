"""Nightly benchmarks for voice agents in Indian languages."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voice_eval_pipeline.api import Score, SuiteRun, load_report, run_suite, score, score_frame
    from voice_eval_pipeline.judge.api import process_dataset_for_intent_entity_evaluation
    from voice_eval_pipeline.records.report import Report

    __version__: str

__all__ = [
    "Report",
    "Score",
    "SuiteRun",
    "__version__",
    "load_report",
    "process_dataset_for_intent_entity_evaluation",
    "run_suite",
    "score",
    "score_frame",
]


def __getattr__(name: str) -> object:
    # Every command imports this package, so nothing is loaded until it is asked for.
    if name == "__version__":
        return import_module("importlib.metadata").version("voice-eval-pipeline")
    if name in __all__:
        module = "judge.api" if name == "process_dataset_for_intent_entity_evaluation" else "api"
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
