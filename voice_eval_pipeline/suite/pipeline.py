"""The stack under test: speech to text, then an LLM, then text to speech."""

from typing import Annotated, Any

from pydantic import Field

from voice_eval_pipeline.fields import Public, Section, blank_is
from voice_eval_pipeline.providers.settings import Llm, StageSettings, Stt, Tts


class Pipeline(Section):
    """`llm: null` or `tts: null` switches a stage off. Without an LLM, the TTS speaks the transcript."""

    stt: Annotated[Stt, blank_is({})] = Field(default_factory=Stt)
    llm: Llm | None = Field(default_factory=Llm)
    tts: Tts | None = Field(default_factory=Tts)
    overlap: Public[bool] = Field(False, description="Speak each sentence while the LLM writes the next.")
    max_tool_rounds: Public[int] = Field(3, ge=1, le=20, description="Rounds of tool calls in one turn.")

    @property
    def stages(self) -> list[StageSettings]:
        return [stage for stage in (self.stt, self.llm, self.tts) if stage]


def overridden(pipeline: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """A variant's `pipeline`, as typed, laid over the suite's."""
    merged = dict(pipeline)
    for name, override in overrides.items():
        stage = pipeline.get(name)
        if name == "stt" and override is None:
            # It cannot be switched off, and its defaults would send the audio to another provider.
            continue
        if isinstance(stage, dict) and isinstance(override, dict):
            stage = {key: value for key, value in stage.items() if key not in _outdated_keys(stage, override)}
            if isinstance(stage.get("vad"), dict) and isinstance(vad := override.get("vad") or {}, dict):
                override = override | {"vad": stage["vad"] | vad}
            override = stage | override
        merged[name] = override
    return merged


def _outdated_keys(stage: dict[str, Any], override: dict[str, Any]) -> tuple[str, ...]:
    """A key must not follow a variant to another server, nor a price to another model."""
    current = {"provider": "sarvam"} | stage
    changed = {key for key, value in override.items() if value != current.get(key)}
    if changed & {"provider", "plugin"}:
        of_the_provider = ("plugin", "options", "extra_body", "max_tokens_field")
        return ("model", "base_url", "api_key_env", "price", "speaker", *of_the_provider)
    outdated = ("api_key_env",) if "base_url" in changed else ()
    repriced = changed & {"model", "base_url"} and stage.get("price") != "free"
    return (*outdated, "price") if repriced else outdated
