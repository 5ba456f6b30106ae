"""Moved to chat.py."""

from voice_eval_pipeline.providers.chat import SpokenText as SpokenText
