"""Moved to stages.py."""

from voice_eval_pipeline.providers.stages import LlmPrice as LlmPrice
from voice_eval_pipeline.providers.stages import StagePrice as StagePrice
from voice_eval_pipeline.providers.stages import SttPrice as SttPrice
from voice_eval_pipeline.providers.stages import TtsPrice as TtsPrice
