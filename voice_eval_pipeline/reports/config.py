"""The resolved suite, as a report's `config`."""

from typing import Any

from voice_eval_pipeline.budget.rates import price_snapshot
from voice_eval_pipeline.records.config import redact_config
from voice_eval_pipeline.suite.case import Case
from voice_eval_pipeline.suite.file import SuiteFile, voice_language
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS, VERSION_1_GATES


def resolved_config(file: SuiteFile) -> dict[str, Any]:
    """What shapes the figures. Where files lie and when runs start are left out."""
    suite = file.suite
    shown = (lambda part: part) if suite.output.include_transcripts else redact_config
    optional = {name for name in ("variants", "conditions", "intelligibility") if getattr(suite, name)}
    settings = {
        "version": suite.version,
        "name": suite.name,
        "pipeline": file.pipeline.model_dump(mode="json"),
        **suite.model_dump(mode="json", include=optional),
        "execution": suite.execution.model_dump() | {"max_turns_per_minute": file.turns_per_minute},
        "pricing": price_snapshot(file),
        "gates": {key: DEFAULT_LIMITS[key] for key in VERSION_1_GATES}
        | suite.gates.model_dump(exclude_unset=True),
        "regression": {"max_speech_end_to_audible_p95_increase_ms": None}
        | suite.regression.limits
        | {"gate_on": suite.regression.gate_on},
    }
    return shown(settings) | {"cases": [shown(_case(case, file)) for case in suite.cases]}


def _case(case: Case, file: SuiteFile) -> dict[str, Any]:
    resolved: dict[str, Any] = {
        "id": case.id,
        "audio": case.audio,
        "reference": case.reference,
        "language": case.language,
        "tts_language": voice_language(case, file.pipeline.tts),
        "context": case.context,
        "tags": list(case.tags),
        "entities": [
            entity.value
            if entity.aliases is None
            else {"value": entity.value, "aliases": list(entity.aliases)}
            for entity in case.entities
        ],
    }
    if case.alternative_references:
        resolved["alternative_references"] = list(case.alternative_references)
    if case.speech_end_ms is not None:
        resolved["speech_end_ms"] = case.speech_end_ms
    return resolved
