"""Writes the two suites behind docs/open-models.md for a folder of human recordings.

The folder's manifest.csv has the columns file, language and reference.
"""

import argparse
from pathlib import Path
from typing import Any

import yaml

from voice_eval_pipeline.languages import resolve_language
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS
from voice_eval_pipeline.tables.table import read_table

# These runs find out what the models score, so only a failed turn fails them.
SHARED = {
    "gates": dict.fromkeys(DEFAULT_LIMITS) | {"min_success_rate": 1},
    "execution": {"timeout_seconds": 900},
    "output": {"include_transcripts": True},
}


def cases_in(recordings: Path, languages: set[str]) -> list[dict[str, str]]:
    return [
        {
            "id": Path(row.get("file")).stem,
            "audio": str(recordings.absolute() / row.get("file")),
            "language": language,
            "reference": row.get("reference"),
        }
        for row in read_table(recordings / "manifest.csv", ["file", "language", "reference"]).rows
        if (language := resolve_language(row.get("language"))) in languages
    ]


def three_languages(recordings: Path) -> dict[str, Any]:
    return SHARED | {
        "pipeline": {
            "stt": {"provider": "local", "model": "openai/whisper-small"},
            "llm": {"provider": "local", "temperature": 0, "max_tokens": 30},
            "tts": {"provider": "local"},
        },
        "cases": cases_in(recordings, {"en-IN", "hi-IN", "ta-IN"}),
    }


def phone_line(recordings: Path) -> dict[str, Any]:
    return SHARED | {
        "pipeline": {"stt": {"provider": "local", "realtime_pacing": False}, "llm": None, "tts": None},
        "variants": [
            {"name": f"whisper-{size}", "pipeline": {"stt": {"model": f"openai/whisper-{size}"}}}
            for size in ("small", "tiny")
        ],
        "conditions": [{"name": "noisy-phone", "telephone": True, "noise_snr_db": 5}],
        "cases": cases_in(recordings, {"en-IN"}),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("out", type=Path, help="a scratch folder for the suites")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in (three_languages, phone_line):
        path = arguments.out / f"{suite.__name__}.yaml"
        text = yaml.safe_dump(suite(arguments.recordings), allow_unicode=True, sort_keys=False)
        path.write_text(text, "utf-8")
        print(path)


if __name__ == "__main__":
    main()
