import signal
import subprocess
import sys
import threading
import time
from dataclasses import replace

import pytest
from upath import UPath

from voice_eval_pipeline.errors import InvalidInput
from voice_eval_pipeline.judge.client import VerdictCache
from voice_eval_pipeline.judge.rubrics import LLM_WER, SpanVerdict

ROWS = [("a", "fine", "hi", ""), ("a", "half", "hi", ""), ("a", "lost", "hi", "")]
PROGRAM = "import typer; from voice_eval_pipeline.cli.tables import judge; typer.run(judge)"


def test_a_verdict_follows_its_content_not_its_row(judge, server):
    judge([*ROWS, *ROWS, (" a ", "fine", "Hindi", "")])
    assert len(server.requests) == 3
    judge(ROWS[::-1])
    assert (judge.scores, server.requests) == ([(0, 0), (1, 0.5), (1, 1)], [])


@pytest.mark.parametrize(
    ("row", "options"),
    [
        (("b", "fine", "hi", ""), []),
        (("a", "fine", "mr", ""), []),
        (("a", "fine", "hi", "a bank"), []),
        (ROWS[0], ["--model", "second"]),
        (ROWS[0], ["--ignore-cache"]),
    ],
)
def test_what_asks_again(judge, server, row, options):
    judge(ROWS[:1])
    judge([row], *options)
    assert len(server.requests) == 1


def test_object_storage_and_rubric_versions(tmp_path):
    cache = VerdictCache(UPath(f"memory://{tmp_path.name}/cache"), LLM_WER, "first")
    cache.check_writable()
    cache.put("question", SpanVerdict("same sound", True))
    assert cache.get("question") == SpanVerdict("same sound", True)
    assert replace(cache, rubric=replace(LLM_WER, version=0)).get("question") is None


def test_entries_are_private_and_damage_is_a_miss(judge, server, tmp_path):
    judge(ROWS)
    cut, newer, _ = entries = list((tmp_path / "data/private/cache").iterdir())
    assert all(entry.stat().st_mode & 0o077 == 0 for entry in entries)
    cut.write_bytes(cut.read_bytes()[:30])
    newer.write_bytes(newer.read_bytes().replace(b'"format_version":1', b'"format_version":2'))
    assert (judge(ROWS), len(server.requests)) == (0, 2)


def test_nothing_is_paid_for_that_could_not_be_kept(judge, server, tmp_path):
    (tmp_path / "data/private").mkdir(parents=True)
    (tmp_path / "data/private/cache").write_text("a file")
    with pytest.raises(InvalidInput, match="cache cannot be used"):
        judge(ROWS, "--ignore-cache")
    assert server.requests == []


@pytest.mark.parametrize(("ending", "asked_again"), [(signal.SIGKILL, 2), (signal.SIGINT, 1)])
def test_an_ended_run_resumes_and_ctrl_c_keeps_the_call_in_flight(judge, server, ending, asked_again):
    second_call = threading.Event()

    def respond(request):
        if len(server.requests) == 2:
            second_call.set()
            time.sleep(0.5)
        return server.by_marker(request)

    server.respond = respond
    judge.write(ROWS)
    # A test runner that was started in the background passes SIGINT on as ignored.
    program = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler); {PROGRAM}"
    with subprocess.Popen([sys.executable, "-c", program, *judge.arguments("--concurrency", "1")]) as process:
        assert second_call.wait(60)
        process.send_signal(ending)
    server.respond = server.by_marker
    assert process.returncode != 0
    assert (judge(None), len(server.requests)) == (0, asked_again)
