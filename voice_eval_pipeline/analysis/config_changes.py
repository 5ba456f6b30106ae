"""What differs between the configurations of two reports."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from voice_eval_pipeline.audio.decoding import Stretch
from voice_eval_pipeline.fields import Use, declarations
from voice_eval_pipeline.records.comparison import ConfigChange
from voice_eval_pipeline.records.digests import KEY_VARIABLE
from voice_eval_pipeline.records.report import Report
from voice_eval_pipeline.suite.case import Case, Clip
from voice_eval_pipeline.suite.config import (
    JUDGE_MODEL,
    masked_clips,
    redact_case,
    redact_config,
    with_defaults,
)
from voice_eval_pipeline.suite.limits import WAIT_LIMIT, Regression

# They shape no figure.
IGNORED = frozenset({"version", "name", "output"})
CASES = "cases."
# With one of these changed, a case's id names something else that the agent was sent.
SENT = ("audio", *(key for key, field in declarations(Case).items() if field.use is Use.SENT))
MAX_IDS_NAMED = 5


def config_changes(baseline: Report, candidate: Report) -> list[ConfigChange]:
    """Settings, and then the keys of the cases that both share. Text is shown only if both sides show it."""
    shows_text = baseline.includes_text and candidate.includes_text
    configs = [redact_config(side.config, keep_text=shows_text) for side in (baseline, candidate)]
    # A report of the replaced tool lacks the keys that are new here, which is no change.
    both_ours = bool(baseline.provenance and candidate.provenance)

    def differences(before: dict[str, Any], after: dict[str, Any]) -> Iterator[tuple[str, Any, Any]]:
        paths = before.keys() | after.keys() if both_ours else before.keys() & after.keys()
        for path in sorted(paths):
            parent, _, key = path.rpartition(".")
            old, new = before.get(path), after.get(path)
            # Earlier releases did not name their judge.
            unknown = path == JUDGE_MODEL and not (path in before and path in after)
            if key == "sha256" and old and new:
                unknown = before.get(f"{parent}.key_id") != after.get(f"{parent}.key_id")
            if key != "key_id" and not unknown and _differ(old, new):
                yield path, old, new

    settings: Iterator[Any] = (
        {key: each[key] for key in each.keys() - IGNORED - {"cases"}} for each in configs
    )
    settings = map(with_defaults, map(_with_wait_limit, settings)) if both_ours else settings
    changes = [ConfigChange(*each) for each in differences(*(dict(leaves(each)) for each in settings))]
    audio = [
        side.provenance.audio_sha256 if both_ours and side.provenance else {}
        for side in (baseline, candidate)
    ]
    before, after = map(_cases, configs, audio if shows_text else map(masked_clips, audio))
    edits: defaultdict[str, tuple[dict[str, Any], dict[str, Any]]] = defaultdict(lambda: ({}, {}))
    for case_id, case in after.items():
        if before.get(case_id, case) != case:
            for key, old, new in differences(before[case_id], case):
                edits[key][0][case_id], edits[key][1][case_id] = old, new
    return changes + [ConfigChange(CASES + key, *edits[key]) for key in sorted(edits)]


def _with_wait_limit(config: dict[str, Any]) -> dict[str, Any]:
    """States the limit that a call's wait has by default, as release 1.1 did."""
    key, default = WAIT_LIMIT
    limits = config.get("regression")
    if (
        "agent" in config
        and isinstance(limits, dict)
        and limits.get(key) is None
        and key not in _waived(config)
    ):
        return config | {"regression": limits | {key: default}}
    return config


def _waived(config: dict[str, Any]) -> set[str]:
    """The regression limits that the suite set to null."""
    try:
        limits = Regression.from_config(config.get("regression") or {}).limits
    except (ValueError, TypeError):
        return set()
    return {key for key, limit in limits.items() if limit is None}


def edited_cases(changes: list[ConfigChange], keys: Collection[str], every: Collection[str]) -> set[str]:
    """The cases in which one of these keys changed. A section of that name applies to `every` case."""
    if any(change.path.partition(".")[0] in keys for change in changes):
        return set(every)
    paths = {CASES + key for key in keys}
    return {case_id for change in changes if change.path in paths for case_id in change.candidate}


def cases_of_another_caller(baseline: Report, candidate: Report, changes: list[ConfigChange]) -> set[str]:
    """The cases that an LLM or a voice of the simulated caller took part in, if that one has changed."""
    paths = (change.path.split(".") for change in changes)
    changed = {path[1] for path in paths if path[0] == "caller" and path[2:3] != ["price"]}
    return {
        row.case_id
        for row in (*baseline.results, *candidate.results)
        if row.caller
        and (
            ("llm" in changed and row.caller.improvised) or ("tts" in changed and row.caller.synthetic_voice)
        )
    }


def judged_apart(changes: list[ConfigChange], config: dict[str, Any]) -> dict[str | None, set[str]]:
    """Once the judge's model has changed, the cases that it has a say in, by what a metric needs."""
    if all(change.path != JUDGE_MODEL for change in changes):
        return {}

    def asks_judge(case: dict[str, Any]) -> bool:
        parts = config, case, *case.get("turns", ()), *case.get("answers", ())
        return any(
            "judge" in (part.get(key) or ()) for part in parts for key in ("expect", "greeting", "outcome")
        )

    cases = config.get("cases", ())
    return {
        "judge": {case["id"] for case in cases},
        "expectations": {case["id"] for case in cases if asks_judge(case)},
    }


def config_warnings(baseline: Report, candidate: Report, changes: list[ConfigChange]) -> Iterator[str]:
    before, after = ({result.case_id for result in side.results} for side in (baseline, candidate))
    if before != after:
        yield (
            f"the case sets differ: {some_cases(before - after)} only in the baseline, "
            f"{some_cases(after - before)} only in the candidate; delta gates cover all cases of "
            "each side, and the evidence only those in common"
        )
    keys = [_digest_keys(side) for side in (baseline, candidate)]
    if all(keys) and keys[0] != keys[1]:
        yield (
            "the two sides' digests have different keys, so an edit to a reference, entity, expectation or "
            "prompt is seen only if it changed the text's length, and may hide a regression; give both "
            f"machines the same {KEY_VARIABLE}, and promote a new baseline"
        )
    changed = {change.path for change in changes}
    for key in sorted(_waived(candidate.config) - _waived(baseline.config)):
        if f"regression.{key}" not in changed:
            yield f"the candidate loosened regression.{key} to no limit"
    for change in changes:
        if change.path.startswith(CASES):
            key = change.path.removeprefix(CASES)
            noun = "expectations" if key == "expect" else key
            verb = "differ" if noun.endswith("s") and not noun.endswith("_ms") else "differs"
            yield f"the {noun} {verb} between the two sides in {some_cases(change.candidate)}"
        elif change.path == JUDGE_MODEL:
            yield f"the judge changed from {change.baseline} to {change.candidate}"
        elif change.path.endswith(".silence_ms"):
            was, now = (
                "the vendor's default" if ms is None else f"{ms} ms"
                for ms in (change.baseline, change.candidate)
            )
            yield (
                f"{change.path} went from {was} to {now}, which moves every latency that counts from the end "
                "of speech; if that is meant, promote a new baseline"
            )
        elif _loosens(change):
            now = "no limit" if change.candidate is None else change.candidate
            yield f"the candidate loosened {change.path} from {change.baseline} to {now}"


def _digest_keys(report: Report) -> set[str]:
    """The ids of the keys of its digests, once those without a key have been given the current one."""

    def keys(value: Any) -> set[str]:
        if isinstance(value, dict) and "sha256" in value:
            return {str(value.get("key_id", ""))}
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        return set().union(*map(keys, items))

    return keys([redact_case(case, keep_text=False) for case in report.config.get("cases", [])[:1]])


def some_cases(case_ids: Collection[str]) -> str:
    named = ", ".join(sorted(case_ids)[:MAX_IDS_NAMED]) + (", …" if len(case_ids) > MAX_IDS_NAMED else "")
    return f"{len(case_ids)} case{'' if len(case_ids) == 1 else 's'}" + (f" ({named})" if case_ids else "")


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting by its dotted path. Items of a list go by their names."""
    if isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        value = {item["name"]: item for item in value}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else key)
    else:
        yield path, value


def _cases(config: dict[str, Any], audio: dict[str, str]) -> dict[str, dict[str, Any]]:
    """By id. A clip goes by its digest, and each key of the turns and answers by a list of their values."""

    def plain(said: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(path := said.get("audio"), str):
            return dict(said)
        clip = Clip(path, Stretch(*(said.get(key) for key in ("channel", "start_ms", "end_ms"))))
        return said | {"audio": audio.get(str(clip), path) if audio else path}

    cases = {}
    for case in map(plain, config.get("cases", ())):
        turns = [plain(turn) for turn in case.pop("turns", None) or () if isinstance(turn, dict)]
        if answers := [plain(answer) for answer in case.pop("answers", None) or ()]:
            turns += answers
            case["answers"] = [answer.pop("id", None) for answer in answers]
        case |= {key: [turn.get(key) for turn in turns] for each in turns for key in each}
        if isinstance(case.get("tags"), list):
            case["tags"] = sorted(map(str, case["tags"]))
        cases[str(case.pop("id", None))] = case
    return cases


def _differ(one: Any, other: Any) -> bool:
    if one == other:
        return False
    if isinstance(one, dict) and isinstance(other, dict):
        # Digests under different keys can be told apart only by their texts' lengths.
        unknown = {"sha256", "key_id"} if one.get("key_id") != other.get("key_id") else set()
        return any(_differ(one.get(key), other.get(key)) for key in (one.keys() | other.keys()) - unknown)
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return any(map(_differ, one, other))
    # A setting that one side's release did not have, and that the other leaves off, is no change.
    return not all(side is None or side is False or side in ("", [], {}) for side in (one, other))


def _loosens(change: ConfigChange) -> bool:
    key, before, after = change.path.rpartition(".")[2], change.baseline, change.candidate
    if key == "gated":
        return before is True and after is False
    if not re.match(r"regression\.|((variants|conditions)\..+\.)?gates\.", change.path):
        return False
    if key == "gate_on":
        return bool(after == "evidence")
    if not isinstance(before, int | float):
        return False
    return not isinstance(after, int | float) or (
        after < before if key.startswith("min_") else after > before
    )
