"""Moved to `yaml_reader`."""

from voice_eval_pipeline.suite.yaml_reader import describe as describe
from voice_eval_pipeline.suite.yaml_reader import dotted as dotted
from voice_eval_pipeline.suite.yaml_reader import place_of as place_of
