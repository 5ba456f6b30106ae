"""The earlier name of `case_records.py`."""

from voice_eval_pipeline.steps.case_records import begin_scoring

__all__ = ["begin_scoring"]
