"""The tutorial, followed block by block: each command is run, and each line that it shows must appear."""

import html
import re
import shlex
import shutil

import pytest

from voice_eval_pipeline.suite.loading import load_suite
from voice_eval_pipeline_tests.orchestration.conftest import receiving_alerts
from voice_eval_pipeline_tests.project import CHECKOUT


def run(project, line):
    program, *arguments = shlex.split(line, comments=True)
    if program == "cp":
        shutil.copy(*arguments)
        return ""
    done = project.cli(*arguments)
    assert (program, done.returncode) == ("voice-eval", int("exits with 1" in line)), done.stderr
    return done.stderr


def files_to_open(project):
    paths = [*project.suites.glob("support.csv"), *project.data.glob("private/**/review.html")]
    return [html.unescape(re.sub(r"<[^>]+>", " ", path.read_text("utf-8"))) for path in paths]


@pytest.mark.slow
def test_the_tutorial_shows_what_its_commands_give(project, monkeypatch):
    page, suite = (CHECKOUT / "docs/tutorial.md").read_text("utf-8"), project.suites / "support.yaml"
    said, lines_found = [], 0
    with receiving_alerts(monkeypatch) as alerts:
        # The `console` block starts the daemon, which has tests of its own.
        for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            if kind == "yaml":
                with suite.open("a", encoding="utf-8") as file:
                    file.write(block)
            elif kind == "sh":
                alerts.clear()
                said = [run(project, line) for line in block.splitlines()]
            elif kind == "text":
                sent = [f"{alert['title']} {alert['message']}" for alert in alerts]
                seen = " ".join(" ".join([*said, *sent, *files_to_open(project)]).split())
                for line in filter(None, block.splitlines()):
                    assert re.search(".+?".join(map(re.escape, " ".join(line.split()).split("…"))), seen), (
                        line
                    )
                    lines_found += 1
    assert lines_found > 20
    assert load_suite(suite).suite.automation.schedule
