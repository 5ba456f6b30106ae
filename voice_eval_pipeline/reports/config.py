"""The resolved suite, as a report's `config`."""

from typing import Any

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.config import JUDGE_MODEL, redact_case, redact_config
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS, VERSION_1_GATES

# Where files lie and when runs start shape no figure. The others are written in a form of their own.
_NOT_DUMPED = {"mode", "mock_events", "output", "automation", "retention", "judge"} | {
    *("expect", "scoring", "pricing", "gates", "regression", "cases")
}


def resolved_config(agent: Agent) -> dict[str, Any]:
    """All of the suite that shapes the figures."""
    suite, keep_text = agent.file.suite, agent.file.suite.output.include_transcripts
    first = next(iter(agent.file.variants.values()))
    tested, unused = ("agent", "pipeline") if suite.agent else ("pipeline", "agent")
    left_out = dict.fromkeys([*_NOT_DUMPED, unused], True) | {"variants": {"__all__": {unused}}}
    dumped = suite.model_dump(mode="json", exclude=left_out)
    settings = {
        **{key: value for key, value in dumped.items() if value},
        **first.model_dump(mode="json", include={tested}),
        **suite.model_dump(mode="json", include={"expect"}, exclude_defaults=True),
        **suite.scoring.config(),
        **({JUDGE_MODEL: suite.judge.model_name} if suite.judge else {}),
        "execution": dumped["execution"] | {"max_turns_per_minute": agent.turns_per_minute},
        "pricing": agent.price_snapshot(),
        "gates": {key: DEFAULT_LIMITS[key] for key in VERSION_1_GATES}
        | suite.gates.model_dump(exclude_unset=True),
        "regression": suite.regression.config(),
    }
    cases = [redact_case(_case(case, agent, first.name), keep_text=keep_text) for case in suite.cases]
    return redact_config(settings, keep_text=keep_text) | {"cases": cases}


def _case(case: Case, agent: Agent, variant: str) -> dict[str, Any]:
    """Version 1's keys are always there, and the others where the case sets them."""
    stated = case.model_dump(mode="json", exclude_defaults=True)
    said = {"audio": "", "reference": "", "entities": []}
    if case.turns:
        stated["turns"], said = [said | turn for turn in stated["turns"]], {}
    voice = agent.languages(variant, case).voice
    always = {"id": case.id, **said, "language": case.language, "context": "", "tags": []}
    return always | stated | {"tts_language": voice}
