"""The tutorial and the README's first call, block by block: each command is run, and its output compared."""

import html
import re
import shlex
import socket
import sys

import pytest

from voice_eval_pipeline.suite.loading import load_suite
from voice_eval_pipeline_tests.orchestration.conftest import receiving_alerts
from voice_eval_pipeline_tests.project import CHECKOUT

DOCUMENTED_PORT = "8770"


class Reader:
    """Does what a page says, with the practice agent on a free port."""

    def __init__(self, project, alerts):
        self.project, self.alerts, self.agent = project, alerts, None
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])

    def follow(self, page):
        """Returns how many lines of output the page shows, all of which appeared."""
        said, lines_found = [], 0
        # A `console` block starts the daemon, which has tests of its own.
        for kind, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
            if kind == "yaml":
                path = self.project.folder / block.splitlines()[0].removeprefix("# ")
                with path.open("a", encoding="utf-8") as file:
                    file.write(self.on_own_port(block))
            elif kind == "sh":
                self.alerts.clear()
                said = [self.run(line) for line in block.splitlines()]
            elif kind == "text":
                sent = [f"{alert['title']} {alert['message']}" for alert in self.alerts]
                seen = " ".join(" ".join([*said, *sent, *self.files_to_open()]).split())
                for line in filter(None, block.splitlines()):
                    pattern = ".*?".join(map(re.escape, " ".join(line.split()).split("…")))
                    assert re.search(pattern, seen), line
                    lines_found += 1
        return lines_found

    def on_own_port(self, suite):
        return suite.replace(DOCUMENTED_PORT, self.port)

    def run(self, line):
        program, *arguments = shlex.split(line, comments=True)
        if program == "python":
            self.stop_agent()
            arguments = [word for word in arguments if word != "&"]
            self.agent = self.project.start(*arguments, "--port", self.port, command=sys.executable)
            assert self.port in self.agent.stdout.readline()
            return ""
        done = self.project.cli(*arguments)
        assert (program, done.returncode) == ("voice-eval", int("exits with 1" in line)), done.stderr
        return done.stderr

    def stop_agent(self):
        if self.agent:
            self.agent.kill()
            self.agent.communicate()

    def files_to_open(self):
        paths = [*self.project.suites.glob("support.csv"), *self.project.data.glob("private/**/review.html")]
        return [html.unescape(re.sub(r"<[^>]+>", " ", path.read_text("utf-8"))) for path in paths]


@pytest.fixture
def reader(project, monkeypatch):
    with receiving_alerts(monkeypatch) as alerts:
        reader = Reader(project, alerts)
        yield reader
        reader.stop_agent()


@pytest.mark.slow
def test_the_tutorial_shows_what_its_commands_give(reader, project):
    assert reader.follow((CHECKOUT / "docs/tutorial.md").read_text("utf-8")) > 15
    assert load_suite(project.suites / "support.yaml").suite.automation.schedule


@pytest.mark.slow
def test_the_readmes_call_fails_as_it_shows(reader, project):
    section = (CHECKOUT / "README.md").read_text("utf-8").split("\n## Hear a fault\n")[1].split("\n## ")[0]
    reader.run("voice-eval init")
    suite = project.suites / "demo/agent.yaml"
    suite.write_text(reader.on_own_port(suite.read_text("utf-8")), "utf-8")
    assert reader.follow(section) >= 2
