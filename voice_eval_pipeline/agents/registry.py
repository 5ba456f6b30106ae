"""Which agent a suite describes."""

from collections.abc import Callable

from voice_eval_pipeline.agents.chat.agent import ChatAgent
from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.agents.phone.agent import PhoneAgent
from voice_eval_pipeline.agents.pipeline.agent import PipelineAgent
from voice_eval_pipeline.suite.agent import PhoneSettings, PluginSettings, installed_agents
from voice_eval_pipeline.suite.chat import ChatSettings
from voice_eval_pipeline.suite.file import SuiteFile
from voice_eval_pipeline.suite.pipeline import Pipeline

_BY_SETTINGS: dict[type, Callable[[SuiteFile], Agent]] = {
    Pipeline: PipelineAgent,
    PhoneSettings: PhoneAgent,
    ChatSettings: ChatAgent,
}


def agent_of(file: SuiteFile) -> Agent:
    settings = next(iter(file.variants.values())).under_test
    if isinstance(settings, PluginSettings):
        agent: Agent = installed_agents()[settings.protocol].load()(file)
        return agent
    return _BY_SETTINGS[type(settings)](file)
