"""How often a caller chooses the right answer when a real Whisper model hears the agent, and how soon.

An agent on loopback asks one question in each call, at 8 kHz. The questions and phrases are model-written.
"""

import argparse
import base64
import json
import statistics
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import ServerConnection, serve

from benchmarks.scratch import take
from voice_eval_pipeline.audio.decoding import decode
from voice_eval_pipeline.languages import iso_code, language_name
from voice_eval_pipeline.providers.local import ESPEAK_SPEAKER, Espeak, Piper
from voice_eval_pipeline.suite.limits import DEFAULT_LIMITS

RATE = 8000
# For each answer: its `when`, and three ways to ask for it. Each way holds one of the phrases.
QUESTIONS = {
    "en-IN": {
        "born": (
            ["date of birth", "born"],
            [
                "Please tell me your date of birth.",
                "When were you born?",
                "First, what is your date of birth?",
            ],
        ),
        "day": (
            ["which day", "when can you"],
            ["When can you pay?", "Which day suits you?", "Your instalment is due. When can you clear it?"],
        ),
        "amount": (
            ["how much", "amount"],
            ["How much can you pay today?", "What amount will you send?", "Tell me how much you have paid."],
        ),
        "reason": (
            ["reason", "why"],
            ["Why is the payment late?", "May I know the reason for the delay?", "Why did you miss it?"],
        ),
    },
    "hi-IN": {
        "born": (
            ["जन्म तिथि", "जन्म"],
            ["कृपया अपनी जन्म तिथि बताइए।", "आपका जन्म किस साल हुआ था?", "पहले बताइए, आपकी जन्म तिथि क्या है?"],
        ),
        "day": (
            ["किस दिन", "कब"],
            ["आप भुगतान कब करेंगे?", "आपके लिए किस दिन ठीक रहेगा?", "आपकी किस्त बाकी है। आप कब तक भर देंगे?"],
        ),
        "amount": (
            ["कितना", "कितने", "रकम"],
            ["आज आप कितना दे सकते हैं?", "आप कितने रुपये भेजेंगे?", "जमा की हुई रकम बताइए।"],
        ),
        "reason": (
            ["कारण", "वजह", "क्यों"],
            ["भुगतान में देर क्यों हुई?", "देरी का कारण क्या है?", "किस्त न भरने की वजह बताइए।"],
        ),
    },
}
NONE_FITS = "none"


def cases(language: str) -> Iterator[dict[str, Any]]:
    answers = [{"id": name, "when": when, "dtmf": "1"} for name, (when, _) in QUESTIONS[language].items()]
    for name, (_, questions) in QUESTIONS[language].items():
        for number, _ in enumerate(questions):
            yield {
                "id": f"{name}-{number}",
                "language": language,
                "parameters": {"answer": name, "number": str(number)},
                "answers": [*answers, {"id": NONE_FITS, "when": [], "dtmf": "0"}],
                "outcome": {"hangs_up": True},
            }


@contextmanager
def agent(language: str, voice: Piper | Espeak) -> Iterator[str]:
    """Serves an Exotel agent that asks the question that a call names, and hangs up at the first key."""
    spoken = {
        (name, str(number)): decode(b"".join(voice.speak(text, 1, iso_code(language) or ""))).at_rate(RATE)
        for name, (_, questions) in QUESTIONS[language].items()
        for number, text in enumerate(questions)
    }

    def ask(socket: ServerConnection) -> None:
        with suppress(ConnectionClosed):
            for message in map(json.loads, socket):
                if message["event"] == "start":
                    named = message["start"]["custom_parameters"]
                    payload = base64.b64encode(spoken[named["answer"], named["number"]].pcm()).decode()
                    socket.send(json.dumps({"event": "media", "media": {"payload": payload}}))
                elif message["event"] == "dtmf":
                    return

    with serve(ask, "127.0.0.1", 0, max_queue=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def measure(language: str, voice: Piper | Espeak, model: str) -> list[dict[str, Any]]:
    """The report's row for each question."""
    with tempfile.TemporaryDirectory() as folder, agent(language, voice) as url:
        suite = {
            "agent": {
                "protocol": "exotel",
                "url": url,
                "price": "free",
                "quiet_ms": 700,
                "filler_wait_ms": 700,
            }
            | {"stt": {"provider": "local", "model": model}},
            # The agent hangs up where a reply is due, which is not what is measured here.
            "gates": dict.fromkeys(DEFAULT_LIMITS) | {"min_success_rate": 1},
            "execution": {"timeout_seconds": 120},
            "cases": list(cases(language)),
        }
        Path(folder, "answers.yaml").write_text(json.dumps(suite), "utf-8")
        take(Path(folder), "run", "answers.yaml", "--out", "out")
        return list(json.loads(Path(folder, "out/report.json").read_bytes())["results"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-small")
    model = parser.parse_args().model
    voices: list[tuple[str, str, Piper | Espeak]] = [
        ("en-IN", "Piper", Piper("rhasspy/piper-voices", "en_US-ljspeech-medium")),
        ("hi-IN", "espeak-ng", Espeak(ESPEAK_SPEAKER)),
    ]
    print("| Language | Agent's voice | Questions | Right | Wrong | None fitted | Median time | Longest |")
    print("|---" * 8 + "|")
    for language, name, voice in voices:
        rows = measure(language, voice, model)
        right = sum(row["answer"] == row["case_id"].partition("-")[0] for row in rows)
        unanswered = sum(row["answer"] == NONE_FITS for row in rows)
        seconds = [row["caller"]["decision_ms"] / 1000 for row in rows]
        counts = len(rows), right, len(rows) - right - unanswered, unanswered
        times = f"{statistics.median(seconds):.1f} s | {max(seconds):.1f} s"
        print(
            f"| {language_name(language)} | {name} | {' | '.join(map(str, counts))} | {times} |", flush=True
        )


if __name__ == "__main__":
    main()
