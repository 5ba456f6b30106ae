"""Which agent a suite describes."""

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.phone.agent import PhoneAgent
from voice_eval_pipeline.agents.pipeline.agent import PipelineAgent
from voice_eval_pipeline.suite.file import SuiteFile


def agent_of(file: SuiteFile) -> Agent:
    return PhoneAgent(file) if file.suite.agent else PipelineAgent(file)
