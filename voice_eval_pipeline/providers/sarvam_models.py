"""Moved to sarvam.py."""

from voice_eval_pipeline.providers.sarvam import VOICED as VOICED
from voice_eval_pipeline.providers.sarvam import Pricing as Pricing
