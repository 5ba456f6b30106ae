"""What differs between the configurations of two reports."""

from collections.abc import Iterator
from typing import Any

from voice_eval_pipeline.records.comparison import ConfigChange
from voice_eval_pipeline.records.config import redact_config
from voice_eval_pipeline.records.report import Report

SECTIONS = (
    "pipeline",
    "variants",
    "conditions",
    "intelligibility",
    "execution",
    "pricing",
    "gates",
    "regression",
)
MOST_IDS_NAMED = 5


def config_changes(baseline: Report, candidate: Report) -> list[ConfigChange]:
    """Text is shown only if both sides show it."""
    configs = [{name: side.config.get(name) for name in SECTIONS} for side in (baseline, candidate)]
    if not (baseline.includes_text and candidate.includes_text):
        configs = [redact_config(config) for config in configs]
    before, after = (dict(_leaves(config, "")) for config in configs)
    # A report of the replaced tool lacks the keys that are new here, which is no change.
    both_ours = baseline.provenance and candidate.provenance
    paths = before.keys() | after.keys() if both_ours else before.keys() & after.keys()
    changed = (path for path in sorted(paths) if before.get(path) != after.get(path))
    return [ConfigChange(path, before.get(path), after.get(path)) for path in changed]


def config_warnings(baseline: Report, candidate: Report, changes: list[ConfigChange]) -> Iterator[str]:
    before, after = (_references(side) for side in (baseline, candidate))
    if before.keys() != after.keys():
        yield (
            f"the case sets differ: {_some(before.keys() - after.keys())} only in the baseline, "
            f"{_some(after.keys() - before.keys())} only in the candidate; delta gates cover all cases of "
            "each side, and the evidence only those in common"
        )
    if edited := {case for case in before.keys() & after.keys() if before[case] != after[case]}:
        yield f"the reference differs between the two sides in {_some(edited)}"
    for change in changes:
        if _loosens(change):
            now = "no limit" if change.candidate is None else change.candidate
            yield f"the candidate loosened {change.path} from {change.baseline} to {now}"


def _loosens(change: ConfigChange) -> bool:
    key, before, after = change.path.rpartition(".")[2], change.baseline, change.candidate
    if not change.path.startswith(("gates.", "regression.")):
        return False
    if key == "gate_on":
        return bool(after == "evidence")
    if not isinstance(before, int | float):
        return False
    return not isinstance(after, int | float) or (
        after < before if key.startswith("min_") else after > before
    )


def _references(report: Report) -> dict[str, Any]:
    cases = redact_config({"cases": report.config.get("cases", [])})["cases"]
    references = {case.get("id"): case.get("reference") for case in cases}
    return {result.case_id: references.get(result.case_id) for result in report.results}


def _some(case_ids: set[str]) -> str:
    named = ", ".join(sorted(case_ids)[:MOST_IDS_NAMED]) + (", …" if len(case_ids) > MOST_IDS_NAMED else "")
    return f"{len(case_ids)} case{'' if len(case_ids) == 1 else 's'}" + (f" ({named})" if case_ids else "")


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and all(isinstance(item, dict) and "name" in item for item in value):
        value = {item["name"]: item for item in value}
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    else:
        yield path, value
