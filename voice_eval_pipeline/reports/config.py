"""The resolved suite, as a report's `config`."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any

from voice_eval_pipeline.agents.interface import Agent
from voice_eval_pipeline.records.config import JUDGE_MODEL, redact_config
from voice_eval_pipeline.suite.case import Case, CaseTurn
from voice_eval_pipeline.suite.expectations import Entity, Expect
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS, VERSION_1_GATES

_STATED_ONLY = (
    *("text", "dtmf", "alternative_references", "channel", "start_ms", "end_ms"),
    *("speech_start_ms", "speech_end_ms", "interrupt_after_ms", "backchannel_after_ms"),
)


def resolved_config(agent: Agent) -> dict[str, Any]:
    """What shapes the figures. Where files lie and when runs start are left out."""
    suite = agent.file.suite
    shown = partial(redact_config, keep_text=suite.output.include_transcripts)
    optional = {name for name in ("variants", "conditions", "intelligibility") if getattr(suite, name)}
    unused = {"pipeline" if suite.agent else "agent"}
    settings = {
        "version": suite.version,
        "name": suite.name,
        **agent.config(),
        **suite.model_dump(mode="json", include=optional, exclude={"variants": {"__all__": unused}}),
        **_expect(suite.expect),
        **suite.scoring.config(),
        **({JUDGE_MODEL: suite.judge.model_name} if suite.judge else {}),
        "execution": suite.execution.model_dump() | {"max_turns_per_minute": agent.turns_per_minute},
        "pricing": agent.price_snapshot(),
        "gates": {key: DEFAULT_LIMITS[key] for key in VERSION_1_GATES}
        | suite.gates.model_dump(exclude_unset=True),
        "regression": {"max_speech_end_to_audible_p95_increase_ms": None}
        | suite.regression.limits
        | {"gate_on": suite.regression.gate_on},
    }
    return shown(settings) | {"cases": [shown(_case(case, agent)) for case in suite.cases]}


def _case(case: Case, agent: Agent) -> dict[str, Any]:
    resolved = {
        "id": case.id,
        **({"turns": list(map(_turn, case.turns))} if case.turns else _turn(case)),
        "language": case.language,
        "tts_language": agent.languages(next(iter(agent.file.variants)), case).voice,
        "context": case.context,
        "tags": list(case.tags),
    }
    return resolved | (
        {"history": [message.model_dump() for message in case.history]} if case.history else {}
    )


def _turn(turn: CaseTurn) -> dict[str, Any]:
    resolved: dict[str, Any] = {
        "audio": turn.audio,
        "reference": turn.reference,
        "entities": _entities(turn.entities),
    }
    for key in filter(turn.model_fields_set.__contains__, _STATED_ONLY):
        if (value := getattr(turn, key)) not in (None, ()):
            resolved[key] = list(value) if isinstance(value, tuple) else value
    if turn.tool_results:
        resolved["tool_results"] = json.dumps(turn.tool_results, ensure_ascii=False)
    return resolved | _expect(turn.expect)


def _expect(expect: Expect | None) -> dict[str, Any]:
    if expect is None:
        return {}
    resolved = expect.model_dump(mode="json", exclude_defaults=True)
    resolved |= {key: _entities(getattr(expect, key)) for key in resolved.keys() & {"says", "never_says"}}
    if expect.tool and expect.tool.arguments:
        resolved["tool"]["arguments"] = json.dumps(expect.tool.arguments, ensure_ascii=False, sort_keys=True)
    return {"expect": resolved}


def _entities(entities: Iterable[Entity]) -> list[object]:
    return [
        entity.value if entity.aliases is None else {"value": entity.value, "aliases": list(entity.aliases)}
        for entity in entities
    ]
