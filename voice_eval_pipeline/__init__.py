"""Nightly benchmarks for voice agents in Indian languages."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from voice_eval_pipeline.judge.dataset import process_dataset_for_intent_entity_evaluation

    __version__: str

__all__ = ["__version__", "process_dataset_for_intent_entity_evaluation"]


def __getattr__(name: str) -> object:
    # Every command imports this package, so nothing is loaded until it is asked for.
    if name == "__version__":
        from importlib.metadata import version

        return version("voice-eval-pipeline")
    if name == "process_dataset_for_intent_entity_evaluation":
        from voice_eval_pipeline.judge.dataset import process_dataset_for_intent_entity_evaluation

        return process_dataset_for_intent_entity_evaluation
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
