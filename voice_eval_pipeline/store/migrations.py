"""Reads what earlier releases stored. Nothing else in the package knows their formats.

Version 1 of the digests, which both 1.0 and 1.1 wrote, has no prefix. A digest cannot be converted, so it is
computed again from the suite in the way that those releases did, and compared.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from voice_eval_pipeline.audio.decoding import ClipFacts
from voice_eval_pipeline.fields import Use, declared_values
from voice_eval_pipeline.providers.settings import StageSettings
from voice_eval_pipeline.providers.stages import StagePrice
from voice_eval_pipeline.records.digests import digest
from voice_eval_pipeline.records.outcome import HistoryRow
from voice_eval_pipeline.store.batches import Manifest
from voice_eval_pipeline.suite.agent import PhoneSettings
from voice_eval_pipeline.suite.case import Case, Clip
from voice_eval_pipeline.suite.expectations import Expect
from voice_eval_pipeline.suite.file import SuiteFile, voice_language
from voice_eval_pipeline.suite.model import Suite, Variant

# Starts every fingerprint and scoring digest. Raise it when a default of a sent field changes.
DIGEST_VERSION = "v2-"

# Version 1 held these even at their defaults.
_STAGE_DEFAULTS: dict[str, dict[str, Any]] = {
    "stt": {"language": "unknown", "mode": "transcribe", "sample_rate": 16000, "chunk_ms": 250}
    | {"realtime_pacing": True},
    "llm": {"temperature": 0.2, "max_tokens": 500},
    "tts": {"pace": 1.0, "temperature": 0.6, "codec": "wav", "sample_rate": 24000},
}
# Before there was a `frame_ms`, Exotel's frames had this length, which is not today's default.
_EXOTEL_FRAME_MS = 100
# Version 1 held these in places of their own.
_PLACED_KEYS = (
    *("id", "language", "tts_language", "context", "history", "turns"),
    *("channel", "start_ms", "end_ms", "speech_end_ms"),
)


def fingerprints_v1(
    file: SuiteFile,
    manifest: Manifest,
    language: str,
    clips: Mapping[Clip, ClipFacts],
    fixture: str | None,
    lacks_text: bool,
) -> Iterator[str]:
    """Each fingerprint under which the batch's release would have sent what the suite sends now."""
    suite = file.suite
    # Deepgram's silence was left out unless the suite stated it. It was then 10 ms in 1.0, and later 500 ms.
    unstated_silence_ms = 10 if manifest.suite_name is None else 500

    def stage(settings: StageSettings, left_out_ms: int | None) -> dict[str, Any]:
        sent = {
            key: getattr(settings, key) for key in ("provider", "system_prompt") if hasattr(settings, key)
        }
        sent |= _STAGE_DEFAULTS[settings.stage] | declared_values(settings, Use.SENT)
        if settings.stage == "stt":
            vad = sent["vad"] = {"high_sensitivity": False, "signals": True} | sent.get("vad", {})
            if settings.provider == "deepgram" and vad.get("silence_ms") == left_out_ms:
                del vad["silence_ms"]
        if "tools" in sent:
            sent |= settings.model_dump(mode="json", include={"tools"}, exclude_none=True)
        stated = {key: value for key, value in sent.items() if value is not None}
        return stated | {"endpoint": settings.endpoint if suite.mode == "live" else None}

    def under_test(variant: Variant, left_out_ms: int | None) -> object:
        if isinstance(agent := variant.agent, PhoneSettings):
            sent = declared_values(agent, Use.SENT, without=() if suite.mode == "live" else ["url"])
            if agent.protocol == "exotel":
                # A fixture's times hold whatever the frames, so only a live call tells them apart.
                is_alike = agent.frame_ms == _EXOTEL_FRAME_MS or suite.mode != "live"
                sent.pop("frame_ms", None)
                sent |= {} if is_alike else {"frame_ms": agent.frame_ms}
            return sent | ({"stt": stage(agent.stt, left_out_ms)} if agent.stt else {})
        own = declared_values(variant.pipeline, Use.SENT, without=_STAGE_DEFAULTS)
        return [*(stage(each, left_out_ms) for each in variant.pipeline.stages), *([own] if own else [])]

    def said(case: Case) -> Iterator[object]:
        languages = [
            (
                file.recognition_language(case, pipeline),
                case.tts_language or (pipeline.tts and pipeline.tts.language) or voice_language(case, None),
            )
            for pipeline in (each.pipeline for each in file.variants.values() if not each.agent)
        ]
        for turn in case.all_turns:
            yield from (clips[turn.clip].sha256 if turn.audio else None, case.context, turn.speech_end_ms)
            yield from (languages or case.tts_language, turn.reference if lacks_text else None)
            yield from filter(None, [declared_values(turn, Use.SENT, without=_PLACED_KEYS)])
        if case.turns:
            # Only keys that version 1 did not have, which must spoil the match.
            yield from filter(None, [declared_values(case, Use.SENT, without=_PLACED_KEYS)])
        if case.history or case.turns:
            yield [message.model_dump() for message in case.history]

    lines = {
        name: declared_values(line, Use.SENT)
        | {key: getattr(line, key) for key in ("noise_snr_db", "gain_db", "telephone", "packet_loss", "seed")}
        | {"noise_file": line.noise_file and clips[Clip(line.noise_file)].sha256}
        for name, line in file.conditions.items()
    }
    cases = {case.id: list(said(case)) for case in file.cases_by_language[language]}
    for left_out_ms in (unstated_silence_ms, None):
        sent: list[object] = [{name: under_test(each, left_out_ms) for name, each in file.variants.items()}]
        if not suite.agent:
            sent.append(suite.intelligibility and stage(suite.intelligibility.stt, left_out_ms))
        yield digest(digest(suite.mode, suite.execution.repetitions, *sent, lines, fixture), cases)


def scoring_digest_v1(file: SuiteFile, language: str) -> str:
    """Lets records that have outlived their text, and so cannot be scored again, still fit the suite."""
    shared = _expected_v1(file.suite.expect, "suite.")

    def scored(case: Case) -> Iterator[object]:
        for turn in case.all_turns:
            yield from (turn.reference if turn.has_reference else None, turn.alternative_references)
            yield from (case.tags, [entity.spellings for entity in turn.entities])
            yield from _expected_v1(turn.expect, "").items()
            own = turn.expect or Expect()
            replaced = ["suite.tool", "suite.no_tool"] if own.tool or own.no_tool is not None else []
            replaced += ["suite.hangs_up"] if own.hangs_up is not None else []
            if turn.backchannel_after_ms is None:
                yield from (each for each in shared.items() if each[0] not in replaced)

    rates = {name: _rates_v1(file.suite, variant) for name, variant in file.variants.items()}
    return digest((1, 1, rates), {case.id: list(scored(case)) for case in file.cases_by_language[language]})


def _expected_v1(expect: Expect | None, prefix: str) -> dict[str, object]:
    stated = expect.model_dump() if expect else {}
    stated["judge"] = [each["value"] for each in stated.get("judge", ())]
    words = ("says", "never_says", "judge")
    places = {f"{key}[{number}]": item for key in words for number, item in enumerate(stated.get(key, ()))}
    places |= {"tool": stated.get("tool"), "no_tool": stated.get("no_tool") or None}
    places |= {"hangs_up": stated.get("hangs_up")}
    kept = ("value", "aliases", "arguments")
    return {
        prefix + place: {k: v for k, v in item.items() if v or k in kept} if isinstance(item, dict) else item
        for place, item in places.items()
        if item is not None
    }


def _rates_v1(suite: Suite, variant: Variant) -> object:
    pricing = suite.pricing

    def rupees(price: StagePrice, amount: float) -> float:
        return amount if price.currency == "INR" else amount * pricing.exchange_rates[price.currency].inr

    def rate(stage: StageSettings | None, name: str) -> float:
        """`name` is a key of the suite's `pricing`."""
        kind, unit = name.replace("inr_", "").split("_", 1)
        if stage and (price := stage.price):
            amount = getattr(price, unit)
            return rupees(price, getattr(price, unit.removeprefix("cached_")) if amount is None else amount)
        if stage and stage.facts.vendor.prices == "free":
            return 0.0
        is_stated = any(key.startswith(kind) for key in pricing.model_fields_set)
        return float(getattr(pricing.for_model(stage.model) if stage and not is_stated else pricing, name))

    agent = variant.agent if isinstance(variant.agent, PhoneSettings) else None
    listener = agent or suite.intelligibility
    listening = rate(listener.stt, "stt_inr_per_hour") if listener and listener.stt else 0.0
    if agent:
        return rupees(agent.price, agent.price.per_minute), agent.increment_seconds, listening
    names = (name for name in type(pricing).model_fields if "_inr_per_" in name)
    rates = {name: rate(getattr(variant.pipeline, name[:3]), name) for name in names}
    return rates | {"listener_inr_per_hour": listening}


def upgraded_history(rows: Sequence[HistoryRow]) -> list[HistoryRow]:
    """One cohort's rows, oldest first, in which a new version of the digests shows as no change."""
    old = [row.configuration for row in rows if not row.configuration.startswith(DIGEST_VERSION)]
    new = [row.configuration for row in rows if row.configuration.startswith(DIGEST_VERSION)]
    renamed = dict(zip(old[-1:], new, strict=False))
    return [replace(row, configuration=renamed.get(row.configuration, row.configuration)) for row in rows]


def upgraded_config(config: dict[str, Any]) -> dict[str, Any]:
    """A report's `config`, as this release would have written it."""
    config = _with_frames(config)
    if variants := config.get("variants"):
        config = config | {"variants": list(map(_with_frames, variants))}
    if isinstance(scoring := config.get("scoring"), dict) and scoring.get("loanwords") == "off":
        return config | {"scoring": scoring | {"loanwords": False}}
    return config


def _with_frames(section: dict[str, Any]) -> dict[str, Any]:
    if isinstance(agent := section.get("agent"), dict) and agent.get("protocol") == "exotel":
        return section | {"agent": {"frame_ms": _EXOTEL_FRAME_MS} | agent}
    return section


_PAGE = r"\A<!doctype html>.*?Content-Security-Policy\" content=\"default-src 'none'"
_EXPORT = r'\A(\Z|\{"case_id":.*?"language":)'
_COMPARISON = r'"schema_version": ?"sarvam\.voice-compare/'
_JUDGE_LOG = r'\A[^\n]*"rubric"'
# How each file starts, by command. The first file of each tells whose folder it is.
_STARTS = {
    "run": {
        "report.json": r'\A\{\s*"schema_version": ?"sarvam\.voice-eval/',
        "report.html": _PAGE,
        "summary.md": r"\A#.*· exit code \d+$",
        "junit.xml": r'<testsuite [^>]*>\s*<properties>\s*<property name="mode"',
        "llm-wer.jsonl": _EXPORT,
        "llm-intent-entity.jsonl": _EXPORT,
        "comparison.json": _COMPARISON,
        "comparison.html": _PAGE,
    },
    "compare": {"report.json": _COMPARISON, "report.html": _PAGE},
    "recordings": {"report.json": r'\A\{"schema_version":"voice-eval\.recordings/', "report.html": _PAGE},
    "score": {
        "summary.json": r'"wrong_script_count":',
        "scores.csv": r'"normalized_wer_substitutions"',
        "report.html": _PAGE,
    },
    "judge": {
        "summary.json": r'"valid_samples":',
        "llm_intent_entity.csv": r'"intent_explanation"',
        "llm_wer.csv": r'"corrected_prediction"',
        "llm_logs.csv": _JUDGE_LOG,
        "llm_failed_requests.csv": _JUDGE_LOG,
    },
}


def outputs_without_manifest(folder: Path, command: str) -> list[str]:
    """The files that the command wrote into a folder before there were manifests, known by how they start."""
    names = [name for name, start in _STARTS.get(command, {}).items() if _starts(folder / name, start)]
    if names == ["report.html"]:
        # Several commands write a page, so a page alone proves nothing.
        return []
    if command == "run" and "report.json" in names:
        audio = re.findall(
            rb'"retained_audio": ?"(audio(?:/\w[\w.-]*)+)"', (folder / "report.json").read_bytes()
        )
        names += (name.decode() for name in audio)
        if _starts(folder / "judge/llm_intent_entity.csv", r'\A[^"]*"case_id","language"'):
            names += (f"judge/{name}" for name in outputs_without_manifest(folder / "judge", "judge"))
    return names


def _starts(path: Path, pattern: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(pattern.encode(), file.read(65_536), re.DOTALL | re.MULTILINE))
