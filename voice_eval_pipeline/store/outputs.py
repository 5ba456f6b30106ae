"""The files that commands write into a user's folder, each known by how it starts.

A command replaces or removes only what it wrote itself. A file's own content says so, which also holds for
a folder that an earlier release wrote, or that a CI system has copied.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.store.files import Location

START_BYTES = 65_536
PAGE = "report.html"

_PAGE = r"\A<!doctype html>.*?Content-Security-Policy\" content=\"default-src 'none'"
_EXPORT = r'\A(\Z|\{"case_id":.*?"language":)'
_COMPARISON = r'"schema_version": ?"sarvam\.voice-compare/'
_JUDGE_LOG = r'\A[^\n]*"rubric"'
FIXTURE = r'"schema_version": ?"sarvam\.voice-mock/'
JSON_SCHEMA = r'"\$schema": ?"https://json-schema\.org/'

# By command and file name. Several commands write a page, so the first file of each tells whose it is.
SIGNATURES: dict[str, dict[str, str]] = {
    "run": {
        "report.json": r'\A\{\s*"schema_version": ?"sarvam\.voice-eval/',
        PAGE: _PAGE,
        "summary.md": r"\A#.*· exit code \d+$",
        "junit.xml": r'<testsuite [^>]*>\s*<properties>\s*<property name="mode"',
        "llm-wer.jsonl": _EXPORT,
        "llm-intent-entity.jsonl": _EXPORT,
        "comparison.json": _COMPARISON,
        "comparison.html": _PAGE,
    },
    "compare": {"report.json": _COMPARISON, PAGE: _PAGE},
    "recordings": {"report.json": r'\A\{"schema_version":"voice-eval\.recordings/', PAGE: _PAGE},
    "score": {
        "summary.json": r'"wrong_script_count":',
        "scores.csv": r'"normalized_wer_substitutions"',
        PAGE: _PAGE,
    },
    "judge": {
        "summary.json": r'"valid_samples":',
        "llm_intent_entity.csv": r'"intent_explanation"',
        "llm_wer.csv": r'"corrected_prediction"',
        "llm_logs.csv": _JUDGE_LOG,
        "llm_failed_requests.csv": _JUDGE_LOG,
    },
}


def has_signature(path: Location, signature: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.search(signature.encode(), file.read(START_BYTES), re.DOTALL | re.MULTILINE))


def own_files(folder: Location, command: str) -> list[str]:
    """The names of what the command has written there."""
    own = [name for name, start in SIGNATURES[command].items() if has_signature(folder / name, start)]
    others = (files for other, files in SIGNATURES.items() if other != command and PAGE in files)
    if any(has_signature(folder / name, start) for name, start in (next(iter(f.items())) for f in others)):
        return [name for name in own if name != PAGE]
    return own


def require_own_folder(folder: Path, command: str) -> None:
    own = own_files(folder, command)
    _refuse(command, (folder / name for name in SIGNATURES[command] if name not in own))


def require_own_file(path: Path, command: str, signature: str) -> None:
    _refuse(command, [] if has_signature(path, signature) else [path])


def _refuse(command: str, paths: Iterable[Path]) -> None:
    # An empty file, such as one from mktemp, holds nothing to lose.
    if taken := [path for path in paths if path.is_dir() or (path.exists() and path.stat().st_size)]:
        names = ", ".join(path.name for path in taken)
        raise InvalidInput(
            "--out",
            f"would overwrite {names} in {taken[0].parent}, which `voice-eval {command}` did not write; "
            "choose another place",
        )
